from libc.stdint cimport int64_t, uint8_t, uint32_t

from ..arith.integers cimport ceil_div, round_up
from ..runtime.jobs cimport was_stopped
from ..runtime.scratch cimport Arena
from ..simd.kernels cimport FR_MAX_LANES, Block
from .columns cimport ColumnView


cdef struct Segment:
    # Rows start, start + step, ... of the input or, if there is an order, of that.
    Py_ssize_t start, count, step
    const uint32_t* order
    const int64_t* long_order
    Py_ssize_t last_row
    const double* factors  # NULL, or what to multiply the weights by, from `start` on


cdef struct BlockReader:
    ColumnView* views  # the weights (perhaps not given), each stored predictor, and y
    Py_ssize_t view_count  # how many those are
    bint side_by_side  # the predictors are neighbouring columns of a float64 matrix
    Block block  # y is its last column, and may leave room before it for powers
    Py_ssize_t capacity, padded, rows, ones
    double* extents  # the block's lowest and highest value in each view
    uint8_t* flags_by_row  # of each row, if `has_gaps`
    bint has_missing
    bint assumes_clean  # that rows without weights have no gap, and then finds no extents
    int row_flags
    double* weights
    double* spare  # three columns
    char* picked
    char* picked_mask
    int64_t* indices


cdef void alloc_reader(BlockReader* reader, Arena* arena, Py_ssize_t stored, Py_ssize_t predictors,
                       Py_ssize_t max_rows) noexcept nogil
cdef void inspect_views(BlockReader* reader) noexcept nogil
cdef void read_views(BlockReader* reader, const Segment* rows, Py_ssize_t start) noexcept nogil
cdef Py_ssize_t load_block(BlockReader* reader, const Segment* rows, Py_ssize_t start,
                           Py_ssize_t stop) noexcept nogil


cdef inline Segment whole_rows(Py_ssize_t n) noexcept nogil:
    return Segment(0, n, 1, NULL, NULL, n - 1, NULL)


cdef inline Segment row_range(Py_ssize_t n, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
    cdef Segment some = whole_rows(n)
    some.start, some.count = start, count
    return some


cdef inline Segment every(const Segment* rows, Py_ssize_t step) noexcept nogil:
    cdef Segment some = rows[0]
    some.count, some.step = ceil_div(rows.count, step), rows.step * step
    return some


cdef inline Py_ssize_t row_of(const Segment* rows, Py_ssize_t i) noexcept nogil:
    """Among the input's. Whatever another thread does to the order, it is one of them."""
    cdef Py_ssize_t at = rows.start + i * rows.step
    if rows.order != NULL:
        return min(<Py_ssize_t>rows.order[at], rows.last_row)
    return at if rows.long_order == NULL else max(min(rows.long_order[at], rows.last_row), 0)


cdef inline Py_ssize_t padded_columns(Py_ssize_t predictors) noexcept nogil:
    return round_up(predictors + 4, FR_MAX_LANES)


cdef inline Py_ssize_t block_column_of(const BlockReader* reader, Py_ssize_t view) noexcept nogil:
    return reader.block.columns - 1 if view == reader.view_count - 1 else view


cdef inline bint must_stop(const BlockReader* reader, Py_ssize_t done, void* job) noexcept nogil:
    """Listens for Ctrl-C every few thousand rows or, if they are wide, after every block."""
    return done > 0 and (done % 4096 == 0 or reader.block.columns > 64) and was_stopped(job)


cdef inline void scale_by_factors(double* weights, const double* factors, Py_ssize_t step,
                                  Py_ssize_t n) noexcept nogil:
    """The NaN that marks a masked weight keeps its bits."""
    cdef Py_ssize_t i
    for i in range(n):
        weights[i] = weights[i] * factors[i * step] if weights[i] == weights[i] else weights[i]


cdef inline void clear_padding(BlockReader* reader) noexcept nogil:
    cdef Block* block = &reader.block
    cdef Py_ssize_t i, j
    for i in range(reader.rows, block.n):
        for j in range(1, block.columns):
            block.hi[j * block.pitch + i] = block.lo[j * block.pitch + i] = 0
