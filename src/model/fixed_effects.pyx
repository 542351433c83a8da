# Absorbing a fixed effect by demeaning, which is also called the within transformation.
#
# One pass finds the means of every variable for each level of the fixed effect, in double-double.
# Later passes subtract them from each row as it is read, so no demeaned copy is ever stored.
cimport cython
from libc.math cimport fabs, frexp, ldexp
from libc.stdint cimport int64_t
from libc.string cimport memset

from ..arith.double_double cimport DD, dd, dd_add, dd_div, dd_times
from ..read.blocks cimport BlockReader, Segment, alloc_reader, load_block
from ..read.group_scan cimport GroupScanJob, ScanCursor, bind_to_rows
from ..read.key_indexer cimport MAX_BLOCK_ROWS, KeyIndexer
from ..read.keys cimport LOOK_AHEAD
from ..runtime.scratch cimport Arena
from ..simd.kernels cimport Block, fr_prefetch, simd

# A mean's low half that is this small is only the rounding of its sums. It is dropped, so that a
# variable that is constant within a level demeans to exactly 0.
cdef double SUMS_NOISE = 2.0 ** -90

FIXED_EFFECT_MEANS_START = EFFECT_MEANS


cdef inline void prefetch_key(const double* row, Py_ssize_t width) noexcept nogil:
    """Prefetch one level's row of the table."""
    fr_prefetch(row)
    fr_prefetch(row + width // 2)
    fr_prefetch(row + width - 1)


@cython.final
cdef class FixedEffectMeans:
    """The means of each level of a fixed effect, and the level of each row.

    `table` has shape (levels, EFFECT_MEANS + 2 * variables), as `FixedEffectMeansJob` fills it.
    """

    def __cinit__(self, KeyIndexer indexer not None, double[:, ::1] table not None):
        if table.shape[0] != indexer.ranks.count:
            raise ValueError("the table needs a row for each key")
        self.indexer, self.table = indexer, table

    cdef int check_size(self, Py_ssize_t rows, Py_ssize_t variables) except -1:
        """Raise ValueError unless the means are for so many rows and variables."""
        if self.indexer.keys.n != rows or self.table.shape[1] != EFFECT_MEANS + 2 * variables:
            raise ValueError("the keys' means do not match the columns")
        return 0

    cdef void demean(self, BlockReader* reader, const Segment* rows, Py_ssize_t start,
                     int64_t* keys) noexcept nogil:
        """Subtract each row's means from the block that was just loaded from `start` in `rows`.

        Each row's level is written to `keys`.
        """
        cdef Py_ssize_t[MAX_BLOCK_ROWS] offsets
        cdef Py_ssize_t width = self.table.shape[1], i
        self.indexer.index_rows(rows, start, reader.rows, keys)
        if self.table.shape[0] == 0:
            return
        for i in range(reader.block.n):
            offsets[i] = max(keys[i], 0) * width if i < reader.rows else 0
        for i in range(min(reader.rows, <Py_ssize_t>LOOK_AHEAD)):
            prefetch_key(&self.table[0, 0] + offsets[i], width)
        simd.demean(&reader.block, &self.table[0, EFFECT_MEANS], offsets)


cdef inline double add_weight(double* key, double w) noexcept nogil:
    """Add w to a level's total weight, and return it in that level's own unit.

    The unit comes from the level's first weight, so that no product leaves float64's range.
    """
    cdef DD* weight = <DD*>(key + EFFECT_WEIGHT)
    cdef int exponent = 0
    if key[EFFECT_ROWS] == 0:
        frexp(w, &exponent)
        key[EFFECT_WEIGHT_UNIT] = ldexp(1, min(1 - exponent, 1000))
    weight[0] = dd_add(weight[0], dd(w * key[EFFECT_WEIGHT_UNIT], 0))
    return w * key[EFFECT_WEIGHT_UNIT]


cdef inline void add_row(double* key, const Block* block, Py_ssize_t i, double w) noexcept nogil:
    """Add row i of a block, with weight w, to a level's sums."""
    cdef DD* sums = <DD*>(key + EFFECT_MEANS)
    cdef Py_ssize_t j, at
    cdef DD value
    key[EFFECT_ROWS] += 1
    for j in range(1, block.columns):
        at = j * block.pitch + i
        value = dd(block.hi[at], block.lo[at] if block.has_lo[j] else -0.0)
        sums[j - 1] = dd_add(sums[j - 1], value if w == 1 else dd_times(value, w))


cdef inline void add_sums(double* key, const double* later, Py_ssize_t variables) noexcept nogil:
    """Add a level's sums from a later part of the rows to those from the first."""
    if key[EFFECT_ROWS] == 0:
        key[EFFECT_WEIGHT_UNIT] = later[EFFECT_WEIGHT_UNIT]
    cdef double unit = later[EFFECT_WEIGHT_UNIT]
    cdef double scale = key[EFFECT_WEIGHT_UNIT] / unit if unit else 1
    cdef Py_ssize_t j, at
    key[EFFECT_ROWS] += later[EFFECT_ROWS]
    for j in range(variables + 1):
        at = EFFECT_MEANS + 2 * j if j < variables else <Py_ssize_t>EFFECT_WEIGHT
        (<DD*>(key + at))[0] = dd_add((<DD*>(key + at))[0],
                                      dd(later[at] * scale, later[at + 1] * scale))


cdef inline void divide_sums(double* key, Py_ssize_t variables) noexcept nogil:
    """Turn a level's sums into means, and its total weight back into the weights' own units."""
    cdef DD* means = <DD*>(key + EFFECT_MEANS)
    cdef Py_ssize_t j
    if key[EFFECT_WEIGHT_UNIT] == 0:  # the fit has no weights
        key[EFFECT_WEIGHT], key[EFFECT_WEIGHT_UNIT] = key[EFFECT_ROWS], 1
    for j in range(variables):
        means[j] = dd_div(means[j], (<DD*>(key + EFFECT_WEIGHT))[0])
        means[j].lo *= fabs(means[j].lo) > SUMS_NOISE * fabs(means[j].hi)
    key[EFFECT_WEIGHT] /= key[EFFECT_WEIGHT_UNIT]


@cython.final
cdef class FixedEffectMeansJob(GroupScanJob):
    """Computes the means for each level of a fixed effect.

    `table` must hold zeros, and have a row for each level in each part. The means end up in the
    rows of the first part.
    """

    cdef double[:, ::1] table
    cdef Py_ssize_t predictors
    cdef size_t reader_bytes

    def __cinit__(self, sources, keys, ranks, bounds, parts, threads,
                  double[:, ::1] table not None):
        cdef Arena arena = Arena(NULL, 0, False)
        cdef BlockReader reader
        self.table, self.predictors = table, len(self.sources) - 2
        if (table.shape[0] < self.ranks.count * self.parts
                or table.shape[1] != EFFECT_MEANS + 2 * (self.predictors + 1)):
            raise ValueError("the table does not match the keys and the columns")
        alloc_reader(&reader, &arena, self.predictors, self.predictors, self.keys.n)
        self.reader_bytes = arena.used
        self.scratch_doubles += arena.used // sizeof(double)

    cdef int consume_rows(self, ScanCursor* cursor, double* scratch) noexcept nogil:
        """Add a task's rows to their levels' sums, and return their row flags."""
        cdef Arena arena = Arena(<char*>memset(scratch, 0, self.reader_bytes), 0, True)
        cdef BlockReader reader
        cdef Segment rows
        cdef Py_ssize_t done
        alloc_reader(&reader, &arena, self.predictors, self.predictors, self.keys.n)
        while self.next_rows(cursor):
            rows, done = bind_to_rows(&reader, cursor), 0
            while done < rows.count:
                load_block(&reader, &rows, done, rows.count)
                self.add_block(&reader, cursor.groups + done)
                done += reader.rows
        return reader.row_flags

    cdef void add_block(self, const BlockReader* reader, const int64_t* keys) noexcept nogil:
        """Add each usable row of the loaded block to its level's sums."""
        cdef double* table = &self.table[0, 0]
        cdef Py_ssize_t width = self.table.shape[1], i
        cdef bint is_weighted = reader.views[0].data != NULL
        cdef Block block = reader.block
        cdef double* key
        for i in range(reader.rows):
            prefetch_key(table + keys[i + LOOK_AHEAD] * width, width)
            key = table + keys[i] * width
            if block.w == NULL or block.w[i] > 0:
                add_row(key, &block, i, add_weight(key, block.w[i]) if is_weighted else 1)

    cdef void finish_groups(self, Py_ssize_t first, Py_ssize_t stop,
                            double* scratch) noexcept nogil:
        """Add up the parts' sums for a range of levels, and turn them into means."""
        cdef Py_ssize_t k, part
        for k in range(first, stop):
            for part in range(1, self.parts):
                add_sums(&self.table[k, 0], &self.table[part * self.ranks.count + k, 0],
                         self.predictors + 1)
            if self.table[k, EFFECT_ROWS]:
                divide_sums(&self.table[k, 0], self.predictors + 1)
