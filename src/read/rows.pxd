# Reading x, y and the weights together, a block at a time, into a thread's own buffers.
from libc.string cimport memset

from ..arith.double_double cimport DD
from ..arith.moments cimport Marginal
from ..runtime.scratch cimport take_scratch
from ..simd.kernels cimport PrefetchPlan, Rows, simd
from .columns cimport ColumnSlice, ColumnView, Source, read_column, row_address

cdef enum:
    BLOCK_ROWS = 4096  # long enough to hide a merge; short enough to sweep again from cache
    BUFFERS_PER_ROW = 7
    PREFETCH_ROWS = 128
    WIDE_PREFETCH_ROWS = 768  # with 8 lanes, the sweep outruns memory's latency at the shorter one


cdef struct Inputs:
    ColumnView x, y, w


cdef struct Forecast:
    # Where the next block is expected to lie, from the means of the two before it.
    int blocks  # how many are known; negative once a forecast has failed
    Marginal x, y
    double x_step, y_step, slope


cdef struct Reader:
    Rows rows  # the current block: in the caller's arrays, or in `buffers`
    DD x_origin, y_origin
    bint expects_missing
    bint has_masks  # so a gap may be no fault
    PrefetchPlan ahead
    Forecast forecast
    Rows buffers
    char* raw


cdef inline void init_reader(Reader* reader, double* memory, Py_ssize_t capacity) noexcept nogil:
    """`memory` holds BUFFERS_PER_ROW * capacity doubles."""
    reader.raw = <char*>memory  # two doubles a row, for long double
    reader.buffers.x = memory + 2 * capacity
    reader.buffers.y = memory + 3 * capacity
    reader.buffers.w = memory + 4 * capacity
    reader.buffers.x_lo = memory + 5 * capacity
    reader.buffers.y_lo = memory + 6 * capacity
    reader.expects_missing = reader.has_masks = False
    reader.forecast.blocks = 0
    memset(&reader.ahead, 0, sizeof(PrefetchPlan))


cdef inline Inputs inputs_of(Source x, Source y, Source weights):
    cdef Inputs inputs
    memset(&inputs, 0, sizeof(Inputs))
    inputs.x, inputs.y = x.column, y.column
    if weights is not None:
        inputs.w = weights.column
    return inputs


cdef inline void read_rows(const Inputs* inputs, Py_ssize_t start, Py_ssize_t n, bint from_first,
                           Reader* reader) noexcept nogil:
    cdef Rows* rows = &reader.rows
    cdef Rows* buffers = &reader.buffers
    cdef ColumnSlice part
    rows.n, rows.w = n, NULL
    reader.has_masks = inputs.x.mask_omits or inputs.y.mask_omits
    if inputs.w.data != NULL:
        rows.w = read_column(&inputs.w, start, n, False, buffers.w, buffers.x_lo, reader.raw).hi
    part = read_column(&inputs.x, start, n, from_first, buffers.x, buffers.x_lo, reader.raw)
    rows.x, rows.x_lo, reader.x_origin = part.hi, part.lo, part.origin
    reader.expects_missing |= part.must_screen
    part = read_column(&inputs.y, start, n, from_first, buffers.y, buffers.y_lo, reader.raw)
    rows.y, rows.y_lo, reader.y_origin = part.hi, part.lo, part.origin
    reader.expects_missing |= part.must_screen


cdef inline void plan_prefetch(PrefetchPlan* ahead, int k, const ColumnView* column,
                               Py_ssize_t start, Py_ssize_t n, bint is_in_place) noexcept nogil:
    """A little ahead of a column that is swept where it lies; else at its next block. y is half a
    step on, so that x and y between them cover two columns of one array."""
    cdef Py_ssize_t lead = WIDE_PREFETCH_ROWS if simd.lanes == 8 else PREFETCH_ROWS
    start += 4 * k + (lead if is_in_place else n)
    ahead.start[k] = <size_t>row_address(column, start)
    ahead.step[k] = column.stride


cdef inline bint rows_in_safe_range(const Rows* rows) noexcept nogil:
    return (rows.w == NULL and rows.x_lo == NULL and rows.y_lo == NULL
            and simd.in_safe_range(rows.x, rows.n) and simd.in_safe_range(rows.y, rows.n))


cdef inline int screen_rows(Reader* reader) noexcept nogil:
    """Drops the block's unusable rows, and returns their FR_SAW_ flags."""
    cdef Rows* rows = &reader.rows
    cdef Rows kept = reader.buffers
    cdef int row_flags = simd.screen(rows, &kept)
    reader.expects_missing = kept.n < rows.n
    rows.x, rows.y, rows.n = kept.x, kept.y, kept.n
    if rows.w != NULL:
        rows.w = kept.w
    if rows.x_lo != NULL:
        rows.x_lo = kept.x_lo
    if rows.y_lo != NULL:
        rows.y_lo = kept.y_lo
    return row_flags


cdef inline void take_row_buffers(Rows* rows, double** scratch, Py_ssize_t count) noexcept nogil:
    """Six parts of `count` doubles."""
    rows.x = take_scratch(scratch, count)
    rows.y = take_scratch(scratch, count)
    rows.w = take_scratch(scratch, count)
    rows.x_lo, rows.y_lo = take_scratch(scratch, count), take_scratch(scratch, count)
    rows.faults = take_scratch(scratch, count)
