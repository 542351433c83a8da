# The pass over the rows that gives the clustered errors of lines by group.
#
# The rows are visited a group at a time. So only the clusters of the current group need sums, and
# the pairs of a group and a cluster, which may be nearly as many as the rows, are never listed.
cimport cython
from libc.math cimport NAN
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memset

from ..arith.integers cimport ceil_div
from ..modes.segments cimport Segments
from ..read.blocks cimport BlockReader, Segment, alloc_reader, inspect_views, load_block
from ..read.columns cimport ColumnView, Source, check_sources, views_of
from ..read.key_indexer cimport MAX_BLOCK_ROWS, KeyIndexer, segment_holding
from ..runtime.jobs cimport MIN_TASKS, Job
from ..runtime.scratch cimport Arena, arena_alloc
from .line_scores cimport LineErrors, LineMeat, add_scores


# The sums of the two scores and of the weights, over the rows that a group has in one cluster.
cdef struct LineCluster:
    int64_t index
    double mean, of_slope, weight


# One thread's memory, and what it has found of the current group.
cdef struct GroupClusters:
    BlockReader reader
    LineMeat line
    int64_t rows  # those that the line used, or -1 if it was not solved
    LineCluster* clusters
    size_t count
    # For each cluster of the whole input, its place in `clusters`. An entry is believed only if the
    # sums there name that cluster, so the entries never have to be cleared.
    size_t* places


@cython.final
cdef class GroupClusterMeatJob(Job):
    """Scores each group's line, with its rows clustered by one key. A task takes whole groups."""

    cdef list sources
    cdef uint8_t[:, ::1] views
    cdef Segments segments
    cdef KeyIndexer indexer
    cdef LineErrors errors
    cdef int64_t[::1] counts
    cdef Py_ssize_t rows_per_task, reader_bytes

    def __cinit__(self, list sources not None, Segments segments not None,
                  KeyIndexer indexer not None, LineErrors errors not None,
                  int64_t[::1] counts not None):
        """Take the weights or None, x and y; each group's rows; and each row's cluster.

        The job fills in the `errors`, and `counts` with each group's number of clusters.
        """
        cdef Arena arena = Arena(NULL, 0, False)
        cdef GroupClusters work
        if not (check_sources(sources, 3) == 1
                and (<Source>sources[2]).values.shape[0] == segments.rows == indexer.keys.n
                and errors.store.size == segments.count == counts.shape[0] > 0):
            raise ValueError("each group needs a line, and each row a cluster")
        self.sources, self.views, self.segments = list(sources), views_of(sources), segments
        self.indexer, self.errors, self.counts = indexer, errors, counts
        self.rows_per_task = MAX_BLOCK_ROWS + min(segments.rows // (2 * MIN_TASKS), 1 << 16)
        self.tasks = ceil_div(segments.bounds[segments.count] + 1, self.rows_per_task)
        self.cost = 8 * segments.rows
        self.reader_bytes = self.alloc_work(&work, &arena)
        self.scratch_doubles = arena.used // 8

    cdef size_t alloc_work(self, GroupClusters* work, Arena* arena) noexcept nogil:
        """Allocate a thread's arrays, and return how many of the first bytes must be zero."""
        cdef Py_ssize_t count = self.indexer.ranks.count
        alloc_reader(&work.reader, arena, 1, 1, MAX_BLOCK_ROWS)
        cdef size_t reader_bytes = arena.used
        work.places = <size_t*>arena_alloc(arena, count * sizeof(size_t))
        work.clusters = <LineCluster*>arena_alloc(
            arena, min(count, self.segments.longest) * sizeof(LineCluster))
        return reader_bytes

    cdef Py_ssize_t first_group(self, Py_ssize_t task) noexcept nogil:
        """Return the first group that starts in a task's share of the rows, or after it."""
        if task == 0:
            return 0
        return 1 + segment_holding(&self.segments.bounds[0], self.segments.count,
                                   task * self.rows_per_task - 1)

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        """Score a range of groups. A block of rows may hold several of them."""
        cdef Py_ssize_t group = self.first_group(task), stop = self.first_group(task + 1)
        cdef const int64_t* bounds = &self.segments.bounds[0]
        cdef Py_ssize_t row = bounds[group], first = row, end = row, n
        cdef Arena arena = Arena(<char*>scratch, 0, True)
        cdef Segment rows = self.segments.whole
        cdef int64_t[MAX_BLOCK_ROWS] clusters
        cdef GroupClusters work
        memset(scratch, 0, self.reader_bytes)
        self.alloc_work(&work, &arena)
        work.reader.views = <ColumnView*>&self.views[0, 0]
        inspect_views(&work.reader)
        while group < stop:
            work.rows, work.count = self.errors.start_line(group, &work.line, NULL), 0
            while row < bounds[group + 1]:
                if row == end:
                    if self.is_stopped():
                        return 0
                    load_block(&work.reader, &rows, row, bounds[stop])
                    first, end = row, row + work.reader.rows
                    self.indexer.index_rows(&rows, first, end - first, clusters)
                n = min(end, bounds[group + 1]) - row
                add_to_line_clusters(&work, clusters, row - first, n)
                row += n
            self.finish_group(&work, group)
            group += 1
        return 0

    cdef void finish_group(self, GroupClusters* work, Py_ssize_t group) noexcept nogil:
        """Sum the products of a group's clusters, and finish its line."""
        cdef double count = work.count, n = work.rows, heaviest = 0
        # With the correction n / (n - K) of `finish_line`, this is G / (G - 1) (n - 1) / (n - K).
        # NaN leaves a line of too few clusters to the general pass, which gives it its status.
        cdef double factor = count / (count - 1) * (n - 1) / n if count > 1 else NAN
        cdef LineMeat* line = &work.line
        cdef size_t k
        for k in range(work.count):
            add_scores(line, NULL, work.clusters[k].mean, work.clusters[k].of_slope)
            heaviest = max(heaviest, work.clusters[k].weight)
        line.mean *= factor
        line.cross *= factor
        line.of_slope *= factor
        self.counts[group] = work.count if work.rows >= 0 else 0
        self.errors.finish_line(group, line, NULL, heaviest)


cdef void add_to_line_clusters(GroupClusters* work, const int64_t* indices, Py_ssize_t start,
                               Py_ssize_t n) noexcept nogil:
    """Add the scores of n rows of the block, from `start` on, to the clusters at their indices."""
    cdef const double* x = work.reader.block.hi + work.reader.block.pitch
    cdef const double* y = x + work.reader.block.pitch
    cdef const double* weights = work.reader.block.w
    cdef LineMeat line = work.line
    cdef LineCluster* cluster
    cdef double weight, dx, score
    cdef Py_ssize_t i
    cdef size_t place
    for i in range(start, start + n):
        weight = weights[i] if weights != NULL else 1
        if weight == 0 or indices[i] < 0:
            continue
        place = work.places[indices[i]]
        if place >= work.count or work.clusters[place].index != indices[i]:
            place = work.places[indices[i]] = work.count
            work.clusters[place] = LineCluster(indices[i], 0, 0, 0)
            work.count += 1
        dx = x[i] - line.x
        score = weight * ((y[i] - line.y) - line.slope * dx)
        cluster = work.clusters + place
        cluster.mean += score
        cluster.of_slope += score * dx
        cluster.weight += weight
