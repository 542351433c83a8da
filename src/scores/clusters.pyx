# The sums of the scores within clusters, from which a clustered covariance is formed.
#
# Two-way clustering also needs the products of the sums within each cell, which is the rows that
# share both keys. Cells may be nearly as many as rows. So if the rows come in the order of the
# first key, only the cells of its current cluster are kept, and their products are summed at its
# end.
cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memset

from ..model.fixed_effects cimport MAX_KEYS, Key, index_levels
from ..read.blocks cimport BlockReader
from ..read.key_indexer cimport MAX_BLOCK_ROWS, KeyIndexer, index_by_bounds, segment_holding
from ..read.keys cimport LOOK_AHEAD
from ..runtime.scratch cimport Arena, alloc_doubles, arena_alloc
from ..simd.kernels cimport Block, fr_prefetch, simd
from .meat cimport MAX_CLUSTERINGS, ScoresJob, Work, copy_products

from numpy import full, zeros


cdef enum:
    # What `nesting` holds for a level of a fixed effect that has no rows, or has rows in several
    # clusters.
    NO_CLUSTER = -1
    NOT_NESTED = -2
    CELL_ROWS = 128  # the finished cells whose products are summed at once


# One way of clustering the rows.
cdef struct Clustering:
    void* indexer
    double* sums  # of shape (parts, clusters, series, size + 1)
    Py_ssize_t count, part_step  # that step is 0 if no two parts have rows of one cluster
    int64_t* groups


# One thread's cells of the first key's current cluster.
cdef struct Cells:
    int64_t cluster
    int64_t* slots  # for each cluster of the second key: 0, or 1 + the index of its open cell
    int64_t* owners  # the second key's cluster of each open cell
    double* sums  # `size` scores for each open cell
    Py_ssize_t count
    Block finished  # the sums of cells whose products are still to be added, from column 1 on
    Py_ssize_t finished_count


@cython.final
cdef class ClusterScoresJob(ScoresJob):
    """Sums the scores within each cluster, for one or several ways of clustering the rows.

    No cluster may have rows in two segments. The job also finds whether the levels of some fixed
    effects are each nested in one cluster.
    """

    cdef list indexers, sums, groups, nestings
    cdef Clustering[MAX_CLUSTERINGS] clusterings
    cdef Py_ssize_t clustering_count
    cdef const int64_t[::1] bounds
    cdef int64_t* nesting[MAX_CLUSTERINGS][MAX_KEYS]  # NULL for a pair that is not watched
    cdef double[:, :, ::1] cell_products
    cdef bint has_cells

    def __cinit__(self, model, sources, segments, rows, which, effect_means, parts, indexers,
                  const int64_t[::1] bounds, watched):
        """Take a KeyIndexer for each clustering.

        Given `bounds`, there is one fit, whose rows are in the order of the first clustering.
        Cluster k has those from bounds[k] up to bounds[k + 1]. `watched` lists the pairs of a
        clustering and a fixed effect whose nesting is wanted.
        """
        cdef Py_ssize_t k, key
        cdef int64_t[:, ::1] nesting
        cdef double[:, :, :, ::1] sums
        cdef int64_t[::1] groups
        cdef KeyIndexer indexer
        cdef bint is_shared
        self.indexers, self.sums, self.groups, self.bounds = list(indexers), [], [], bounds
        self.clustering_count = len(self.indexers)
        if not 0 < self.clustering_count <= MAX_CLUSTERINGS - (bounds is not None):
            raise ValueError("there must be a few clusterings")
        if bounds is not None and not (
                which.shape[0] == self.series == 1 and bounds.shape[0] == indexers[0].count + 1
                and bounds[0] == 0 and bounds[bounds.shape[0] - 1] == self.segments.longest):
            raise ValueError("the bounds are not those of the rows")
        for k, indexer in enumerate(self.indexers):
            if indexer is None or indexer.keys.n != self.rows:
                raise ValueError("each row needs a cluster")
            is_shared = k == 0 and bounds is not None
            sums = zeros((1 if is_shared else parts, indexer.count, self.series, self.size + 1))
            groups = zeros(indexer.count, "i8")
            self.sums.append(sums.base)
            self.groups.append(groups.base)
            self.clusterings[k] = Clustering(<void*>indexer, NULL, indexer.count,
                                             0 if is_shared else sums.strides[0] // 8, NULL)
            if indexer.count and self.series:
                self.clusterings[k].sums, self.clusterings[k].groups = &sums[0, 0, 0, 0], &groups[0]
        self.has_cells = bounds is not None and self.clustering_count == 2
        self.cell_products = zeros((parts if self.has_cells else 0, self.size, self.size))
        self.nestings, self.sums_scores = [], True
        for k, key in watched:
            if effect_means is None or not (0 <= k < self.clustering_count
                                            and 0 <= key < self.effect_means.count):
                raise IndexError((k, key))
            nesting = full((parts, self.effect_means.keys[key].levels), NO_CLUSTER, "i8")
            self.nestings.append(nesting.base)
            if nesting.shape[1]:
                self.nesting[k][key] = &nesting[0, 0]

    def cluster_sums(self):
        """Return each clustering's sums and groups, the nesting, and the products of the cells.

        The sums have shape (parts or 1, clusters, series, size + 1), and their last entry counts
        the rows. The groups have shape (clusters,), and say which each cluster belongs to.

        The nesting of each watched pair has shape (parts, levels). For each level of the fixed
        effect, it holds the one cluster that has its rows, or NO_CLUSTER or NOT_NESTED. With a
        single model, one level that is not nested settles the matter, so others may be missed.

        The products have shape (parts, size, size), if there are bounds and two clusterings.
        """
        return self.sums, self.groups, self.nestings, self.cell_products.base

    cdef void alloc_work(self, Work* work, Arena* arena) noexcept nogil:
        cdef Py_ssize_t seconds = self.clusterings[1].count
        cdef Cells cells
        ScoresJob.alloc_work(self, work, arena)
        if not self.has_cells:
            return
        memset(&cells, 0, sizeof(Cells))
        cells.slots = <int64_t*>alloc_doubles(arena, seconds)
        cells.owners = <int64_t*>alloc_doubles(arena, seconds)
        cells.sums = alloc_doubles(arena, seconds * self.size)
        cells.finished.n, cells.finished.pitch = CELL_ROWS, CELL_ROWS + 8
        cells.finished.columns = self.size + 1
        cells.finished.hi = alloc_doubles(arena, work.scorer.reader.padded * cells.finished.pitch)
        cells.finished.upcoming = <size_t*>arena_alloc(arena, sizeof(size_t))
        work.own = arena_alloc(arena, sizeof(Cells))
        if work.own != NULL:
            cells.finished.upcoming[0] = <size_t>cells.finished.hi
            (<Cells*>work.own)[0] = cells

    cdef Py_ssize_t part_start(self, const Work* work, Py_ssize_t part) noexcept nogil:
        """Return a part's first row, which with `bounds` is the first of a cluster."""
        cdef Py_ssize_t start = ScoresJob.part_start(self, work, part)
        if self.bounds is None or start >= work.rows.count:
            return start
        return self.bounds[segment_holding(&self.bounds[0], self.clusterings[0].count, start)]

    cdef void add(self, Work* work, Py_ssize_t start) noexcept nogil:
        """Add the block's scores to its clusters in each clustering, and update the nesting."""
        cdef int64_t[MAX_CLUSTERINGS][MAX_BLOCK_ROWS] clusters
        cdef Py_ssize_t n = work.scorer.reader.rows, k, key
        for k in range(self.clustering_count):
            if k == 0 and self.bounds is not None:
                index_by_bounds(&self.bounds[0], self.clusterings[0].count, start, n, clusters[k])
            else:
                (<KeyIndexer>self.clusterings[k].indexer).index_rows(&work.rows, start, n,
                                                                     clusters[k])
            if self.clusterings[k].count:
                self.add_to_clusters(work, clusters[k], &self.clusterings[k])
            for key in range(MAX_KEYS):
                if self.nesting[k][key] != NULL and not work.not_nested[k] >> key & 1:
                    self.update_nesting(work, start, clusters[k], k, key)
        if self.has_cells:
            self.add_to_cells(work, clusters[0], clusters[1])

    cdef void update_nesting(self, Work* work, Py_ssize_t start, const int64_t* clusters,
                             Py_ssize_t k, Py_ssize_t key) noexcept nogil:
        """Note the cluster of each row's level of a fixed effect, or NOT_NESTED at its second."""
        cdef const BlockReader* reader = &work.scorer.reader
        cdef const Key* effect = &self.effect_means.keys[key]
        cdef int64_t* nesting = self.nesting[k][key] + work.part * effect.levels
        cdef int64_t* levels = work.scorer.keys
        cdef Py_ssize_t i
        index_levels(effect, &work.rows, start, reader.rows, levels)
        for i in range(reader.rows):
            if reader.block.w[i] == 0 or levels[i] < 0 or nesting[levels[i]] == clusters[i]:
                continue
            if nesting[levels[i]] == NO_CLUSTER:
                nesting[levels[i]] = clusters[i]
            else:
                nesting[levels[i]] = NOT_NESTED
                work.not_nested[k] |= (self.solved.shape[0] == 1) << key

    cdef void begin(self, Work* work) noexcept nogil:
        memset(work.not_nested, 0, sizeof(work.not_nested))

    cdef void add_to_clusters(self, Work* work, const int64_t* clusters,
                              const Clustering* clustering) noexcept nogil:
        """Add each row's scores to its cluster, a run of rows at a time.

        Those of a row that is not usable are 0.
        """
        cdef Block block = work.scorer.reader.block
        cdef Py_ssize_t n = work.scorer.reader.rows, size = self.size, i = 0, stop, j
        cdef Py_ssize_t step = self.series * (size + 1), group = work.row // self.series
        cdef double* table = (clustering.sums + work.part * clustering.part_step
                              + work.row % self.series * (size + 1))
        cdef double* cluster_sum
        cdef double used
        while i < n:
            cluster_sum = table + max(clusters[min(i + 2 * LOOK_AHEAD, n - 1)], 0) * step
            fr_prefetch(cluster_sum)
            fr_prefetch(cluster_sum + size)
            stop, used = i + 1, block.w[i] != 0
            while stop < n and clusters[stop] == clusters[i]:
                stop, used = stop + 1, used + (block.w[stop] != 0)
            if used and clusters[i] >= 0:
                cluster_sum = table + clusters[i] * step
                if stop == i + 1:
                    for j in range(size):
                        cluster_sum[j] += block.hi[(j + 1) * block.pitch + i]
                else:
                    for j in range(size):
                        cluster_sum[j] += total_of(block.hi + (j + 1) * block.pitch + i, stop - i)
                cluster_sum[size] += used
                if group:
                    clustering.groups[clusters[i]] = group
            i = stop

    cdef void add_to_cells(self, Work* work, const int64_t* firsts,
                           const int64_t* seconds) noexcept nogil:
        """Add each usable row's scores to its cell, after closing those of earlier clusters."""
        cdef Block block = work.scorer.reader.block
        cdef Cells* cells = <Cells*>work.own
        cdef Py_ssize_t size = self.size, i, j
        cdef double* cell
        for i in range(work.scorer.reader.rows):
            if block.w[i] == 0 or seconds[i] < 0:
                continue
            if firsts[i] != cells.cluster:
                self.close_cells(work)
                cells.cluster = firsts[i]
            if cells.slots[seconds[i]] == 0:
                cells.owners[cells.count] = seconds[i]
                cells.count = cells.slots[seconds[i]] = cells.count + 1
            cell = cells.sums + (cells.slots[seconds[i]] - 1) * size
            for j in range(size):
                cell[j] += block.hi[(j + 1) * block.pitch + i]

    cdef void close_cells(self, Work* work) noexcept nogil:
        """Move the open cells to the finished ones, and sum those once there are enough."""
        cdef Cells* cells = <Cells*>work.own
        cdef Py_ssize_t size = self.size, pitch = cells.finished.pitch, k, j
        for k in range(cells.count):
            cells.slots[cells.owners[k]] = 0
            for j in range(size):
                cells.finished.hi[(j + 1) * pitch + cells.finished_count] = cells.sums[k * size + j]
            cells.finished_count += 1
            if cells.finished_count == CELL_ROWS:
                add_finished_cells(work)
        memset(cells.sums, 0, cells.count * size * sizeof(double))
        cells.count = 0

    cdef void end(self, Work* work) noexcept nogil:
        if self.has_cells:
            self.close_cells(work)
            add_finished_cells(work)
            copy_products(work, self.size, &self.cell_products[work.part, 0, 0])


cdef void add_finished_cells(Work* work) noexcept nogil:
    """Add the products of the finished cells' sums to the part's, and forget those cells."""
    cdef Cells* cells = <Cells*>work.own
    simd.cross(&cells.finished, NULL, work.sums.hi, work.sums.lo, work.scorer.reader.padded)
    memset(cells.finished.hi, 0, cells.finished.columns * cells.finished.pitch * sizeof(double))
    cells.finished_count = 0


cdef inline double total_of(const double* values, Py_ssize_t n) noexcept nogil:
    """Return the sum of n values, in four partial sums that need not wait for each other."""
    cdef double[4] sums = [0, 0, 0, 0]
    cdef Py_ssize_t i, k
    for i in range(n // 4):
        for k in range(4):
            sums[k] += values[4 * i + k]
    for i in range(n - n % 4, n):
        sums[0] += values[i]
    return (sums[0] + sums[2]) + (sums[1] + sums[3])
