# Segments, which say which rows a fit has, and the reader that loads them. See blocks.pyx.
from libc.stdint cimport int64_t, uint8_t, uint32_t

from ..arith.integers cimport ceil_div, round_up
from ..runtime.jobs cimport was_stopped
from ..runtime.scratch cimport Arena
from ..simd.kernels cimport FR_MAX_LANES, Block
from .columns cimport ColumnView

cdef enum:
    PREFETCHED_KEYS = 4  # the key columns whose next rows a block may list too


# The rows of one fit: start, start + step, ... of the input or, if `order` or `long_order` is not
# NULL, of that list of row numbers.
cdef struct Segment:
    Py_ssize_t start, count, step
    const uint32_t* order
    const int64_t* long_order
    Py_ssize_t last_row  # of the whole input
    const double* factors  # NULL, or decay factors for the weights, from `start` on


# Reads the columns of a model into a block of doubles, a few hundred rows at a time.
cdef struct BlockReader:
    ColumnView* views  # the weights (perhaps not given), each stored predictor, and y
    Py_ssize_t view_count
    bint side_by_side  # the predictors are neighbouring columns of a float64 matrix
    Block block  # y is its last column; a polynomial leaves room before y for its terms
    # The most rows in a block; its columns, with padding; the rows that it has now; and how many
    # entries of its first column are already 1.
    Py_ssize_t capacity, padded, rows, ones
    double* extents  # the block's lowest and highest value in each view
    uint8_t* flags_by_row  # the FR_ROW_ flags of each row, valid if `has_missing`
    bint has_missing
    bint assumes_clean  # if there are no weights, skip the checks and find no extents
    int row_flags
    double* weights
    double* spare  # scratch memory for three columns
    char* picked  # the stored values of the rows in `indices`
    char* picked_mask  # their mask bytes
    int64_t* indices


cdef void alloc_reader(BlockReader* reader, Arena* arena, Py_ssize_t stored, Py_ssize_t predictors,
                       Py_ssize_t max_rows) noexcept nogil
cdef void inspect_views(BlockReader* reader) noexcept nogil
cdef void list_upcoming_column(BlockReader* reader, const ColumnView* view, const Segment* rows,
                               Py_ssize_t start) noexcept nogil
cdef void read_views(BlockReader* reader, const Segment* rows, Py_ssize_t start) noexcept nogil
cdef Py_ssize_t load_block(BlockReader* reader, const Segment* rows, Py_ssize_t start,
                           Py_ssize_t stop) noexcept nogil


cdef inline Segment whole_rows(Py_ssize_t n) noexcept nogil:
    """Return the segment that has all n rows of the input."""
    return Segment(0, n, 1, NULL, NULL, n - 1, NULL)


cdef inline Segment row_range(Py_ssize_t n, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
    """Return the segment of `count` rows from `start` on, in an input of n rows."""
    cdef Segment some = whole_rows(n)
    some.start, some.count = start, count
    return some


cdef inline Segment every(const Segment* rows, Py_ssize_t step) noexcept nogil:
    """Return a segment that has every `step`-th row of another."""
    cdef Segment some = rows[0]
    some.count, some.step = ceil_div(rows.count, step), rows.step * step
    return some


cdef inline Py_ssize_t row_of(const Segment* rows, Py_ssize_t i) noexcept nogil:
    """Return the input row that is row i of a segment.

    The result is clamped, so it stays within the input even if another thread changes the order.
    """
    cdef Py_ssize_t at = rows.start + i * rows.step
    if rows.order != NULL:
        return min(<Py_ssize_t>rows.order[at], rows.last_row)
    return at if rows.long_order == NULL else max(min(rows.long_order[at], rows.last_row), 0)


cdef inline Py_ssize_t padded_columns(Py_ssize_t predictors) noexcept nogil:
    """Return the number of columns in a model's block, with the padding that the kernels need."""
    return round_up(predictors + 4, FR_MAX_LANES)


cdef inline Py_ssize_t block_column_of(const BlockReader* reader, Py_ssize_t view) noexcept nogil:
    """Return the column of the block that a view is read into."""
    return reader.block.columns - 1 if view == reader.view_count - 1 else view


cdef inline bint must_stop(const BlockReader* reader, Py_ssize_t done, void* job) noexcept nogil:
    """Return True after Ctrl-C. It checks every 4,096 rows or, for wide rows, at every block."""
    return done > 0 and (done % 4096 == 0 or reader.block.columns > 64) and was_stopped(job)


cdef inline void scale_by_factors(double* weights, const double* factors, Py_ssize_t step,
                                  Py_ssize_t n) noexcept nogil:
    """Multiply n weights by factors that lie `step` apart.

    NaNs are left alone, so that the one that marks a masked weight keeps its bits.
    """
    cdef Py_ssize_t i
    for i in range(n):
        weights[i] = weights[i] * factors[i * step] if weights[i] == weights[i] else weights[i]


cdef inline void clear_padding(BlockReader* reader) noexcept nogil:
    """Set the rows that pad the block to zero, so that they add nothing to its sums."""
    cdef Block* block = &reader.block
    cdef Py_ssize_t i, j
    for i in range(reader.rows, block.n):
        for j in range(1, block.columns):
            block.hi[j * block.pitch + i] = block.lo[j * block.pitch + i] = 0
