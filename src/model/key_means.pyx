# Absorbing a key: one pass finds each key's means, and later ones take them off its rows.
cimport cython
from libc.math cimport fabs, frexp, ldexp
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset

from ..arith.double_double cimport DD, dd, dd_add, dd_div, dd_times
from ..read.blocks cimport (
    BlockReader, Segment, carve_reader, inspect_views, load_block, whole_rows,
)
from ..read.columns cimport ColumnView, check_sources, views_of
from ..read.keys cimport KEY_DOUBLES, LOOK_AHEAD, KeyBlock
from ..read.numbering cimport MOST_BLOCK_ROWS, Numbering
from ..read.rows cimport BLOCK_ROWS
from ..runtime.jobs cimport Job
from ..runtime.scratch cimport Arena, carve_doubles
from ..simd.kernels cimport Block, fr_prefetch, simd

# A mean's low half is the rounding of its sums if it is this small, so constants stay exact.
cdef double SUMS_NOISE = 2.0 ** -90

KEY_MEANS_START = KEY_MEANS


cdef inline void prefetch_key(const double* row, Py_ssize_t width) noexcept nogil:
    fr_prefetch(row)
    fr_prefetch(row + width // 2)
    fr_prefetch(row + width - 1)


@cython.final
cdef class KeyMeans:
    def __cinit__(self, Numbering numbering not None, double[:, ::1] table not None):
        if table.shape[0] != numbering.ranks.count:
            raise ValueError("the table needs a row for each key")
        self.numbering, self.table = numbering, table

    cdef int expect(self, Py_ssize_t rows, Py_ssize_t variables) except -1:
        if self.numbering.keys.n != rows or self.table.shape[1] != KEY_MEANS + 2 * variables:
            raise ValueError("the keys' means do not match the columns")
        return 0

    cdef void take_off(self, BlockReader* reader, const Segment* rows, Py_ssize_t start,
                       int64_t* keys) noexcept nogil:
        """Of the block that was just loaded from there. It also gives each row's key."""
        cdef Py_ssize_t[MOST_BLOCK_ROWS] places
        cdef Py_ssize_t width = self.table.shape[1], i
        self.numbering.number(rows, start, reader.rows, keys)
        if self.table.shape[0] == 0:
            return
        for i in range(reader.block.n):
            places[i] = max(keys[i], 0) * width if i < reader.rows else 0
        for i in range(min(reader.rows, <Py_ssize_t>LOOK_AHEAD)):
            prefetch_key(&self.table[0, 0] + places[i], width)
        simd.take_means(&reader.block, &self.table[0, KEY_MEANS], places)


cdef inline double add_weight(double* key, double w) noexcept nogil:
    """Returns it in a unit of the key's own, so that no product with it leaves float64's range."""
    cdef DD* weight = <DD*>(key + KEY_WEIGHT)
    cdef int exponent = 0
    if key[KEY_ROWS] == 0:
        frexp(w, &exponent)
        key[KEY_WEIGHT_UNIT] = ldexp(1, min(1 - exponent, 1000))
    weight[0] = dd_add(weight[0], dd(w * key[KEY_WEIGHT_UNIT], 0))
    return w * key[KEY_WEIGHT_UNIT]


cdef inline void add_row(double* key, const Block* block, Py_ssize_t i, double w) noexcept nogil:
    cdef DD* sums = <DD*>(key + KEY_MEANS)
    cdef Py_ssize_t j, at
    cdef DD value
    key[KEY_ROWS] += 1
    for j in range(1, block.columns):
        at = j * block.pitch + i
        value = dd(block.hi[at], block.lo[at] if block.has_lo[j] else -0.0)
        sums[j - 1] = dd_add(sums[j - 1], value if w == 1 else dd_times(value, w))


cdef inline void divide_sums(double* key, Py_ssize_t variables) noexcept nogil:
    cdef DD* means = <DD*>(key + KEY_MEANS)
    cdef Py_ssize_t j
    if key[KEY_WEIGHT_UNIT] == 0:  # it has no weights
        key[KEY_WEIGHT], key[KEY_WEIGHT_UNIT] = key[KEY_ROWS], 1
    for j in range(variables):
        means[j] = dd_div(means[j], (<DD*>(key + KEY_WEIGHT))[0])
        means[j].lo *= fabs(means[j].lo) > SUMS_NOISE * fabs(means[j].hi)
    key[KEY_WEIGHT] /= key[KEY_WEIGHT_UNIT]


cdef struct Lists:
    BlockReader reader
    double* scratch
    int32_t* rows
    int64_t* keys
    int64_t* order


@cython.final
cdef class KeyMeansJob(Job):
    """Fills a table of zeros. Each thread owns a range of the keys, and takes only their rows."""

    cdef KeyMeans means
    cdef list sources
    cdef uint8_t[:, ::1] views
    cdef Py_ssize_t rows, predictors

    def __cinit__(self, sources, KeyMeans means not None, Py_ssize_t threads):
        """Takes the weights or None, each predictor, and y."""
        cdef Arena arena = Arena(NULL, 0, False)
        cdef Lists lists
        self.sources, self.means, self.predictors = list(sources), means, len(sources) - 2
        check_sources(self.sources, len(self.sources))
        self.views, self.rows = views_of(self.sources), sources[1].rows
        means.expect(self.rows, self.predictors + 1)
        self.tasks, self.cost = min(threads, means.table.shape[0]), 16 * self.rows
        self.carve_lists(&lists, &arena)
        self.scratch_doubles = arena.used // sizeof(double)

    cdef void carve_lists(self, Lists* lists, Arena* arena) noexcept nogil:
        carve_reader(&lists.reader, arena, self.predictors, self.predictors, self.rows)
        lists.scratch = carve_doubles(arena, KEY_DOUBLES)
        lists.rows = <int32_t*>carve_doubles(arena, BLOCK_ROWS)
        lists.keys = <int64_t*>carve_doubles(arena, BLOCK_ROWS + LOOK_AHEAD)
        lists.order = <int64_t*>carve_doubles(arena, BLOCK_ROWS)

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        cdef Arena arena = Arena(<char*>memset(scratch, 0, 8 * self.scratch_doubles), 0, True)
        cdef Py_ssize_t first = self.means.table.shape[0] * task // self.tasks
        cdef Py_ssize_t stop = self.means.table.shape[0] * (task + 1) // self.tasks
        cdef Py_ssize_t start = 0, n, count, k
        cdef KeyBlock block
        cdef Lists lists
        self.carve_lists(&lists, &arena)
        lists.reader.views = <ColumnView*>&self.views[0, 0]
        inspect_views(&lists.reader)
        while start < self.rows and not self.is_stopped():
            n = min(self.rows - start, <Py_ssize_t>BLOCK_ROWS)
            block = self.means.numbering.keys.read(start, n, lists.scratch)
            count = self.means.numbering.ranks.select(
                &block, n, first, stop, lists.rows, lists.keys)
            for k in range(count):
                lists.order[k] = start + lists.rows[k]
            for k in range(count, count + LOOK_AHEAD):
                lists.keys[k] = first
            self.add_rows(&lists, count)
            start += n
        for k in range(first, stop):
            if self.means.table[k, KEY_ROWS]:
                divide_sums(&self.means.table[k, 0], self.predictors + 1)
        return lists.reader.saw

    cdef void add_rows(self, Lists* lists, Py_ssize_t count) noexcept nogil:
        cdef Segment chosen = whole_rows(self.rows)
        cdef double* table = &self.means.table[0, 0]
        cdef Py_ssize_t width = self.means.table.shape[1], done = 0, i
        cdef const int64_t* keys
        cdef bint is_weighted = lists.reader.views[0].data != NULL
        cdef double* key
        cdef Block block
        chosen.long_order = lists.order
        while done < count:
            load_block(&lists.reader, &chosen, done, count)
            block, keys = lists.reader.block, lists.keys + done
            for i in range(lists.reader.rows):
                prefetch_key(table + keys[i + LOOK_AHEAD] * width, width)
                key = table + keys[i] * width
                if block.w == NULL or block.w[i] > 0:
                    add_row(key, &block, i, add_weight(key, block.w[i]) if is_weighted else 1)
            done += lists.reader.rows
