# Reading a line's x, y and weights together, a block at a time, into a thread's own buffers.
from libc.string cimport memset

from ..arith.double_double cimport DD
from ..arith.moments cimport Marginal
from ..runtime.scratch cimport take_scratch
from ..simd.kernels cimport PrefetchPlan, Rows, simd
from .columns cimport ColumnSlice, ColumnView, Source, read_column, row_address

cdef enum:
    BLOCK_ROWS = 4096  # enough to hide the cost of a merge; few enough to stay in cache
    BUFFERS_PER_ROW = 10
    PREFETCH_ROWS = 128
    # With 8 lanes the sweep is so fast that the shorter distance would not hide memory's latency.
    WIDE_PREFETCH_ROWS = 768


# The columns of a line. Without weights, w.data is NULL.
cdef struct Inputs:
    ColumnView x, y, w


# Where the next block's mean is expected to lie, from the means of the two blocks before it.
cdef struct Forecast:
    int blocks  # how many blocks are known; negative once a forecast has failed
    Marginal x, y
    double x_step, y_step, slope


# One thread's state while it reads the rows of lines.
cdef struct Reader:
    Rows rows  # the current block: in the caller's arrays, or in `buffers`
    DD x_origin, y_origin  # what has been subtracted from 64-bit integers
    bint expects_missing  # the last block had unusable rows, so this one is screened at once
    bint has_masks  # a NaN may be a masked row, which is not reported as missing
    PrefetchPlan ahead
    Forecast forecast
    Rows buffers
    char* raw
    double* joined  # room for a block of each column, where that lies across two pieces


cdef inline void init_reader(Reader* reader, double* memory, Py_ssize_t capacity) noexcept nogil:
    """Set up a reader in `memory`, which holds BUFFERS_PER_ROW * capacity doubles."""
    reader.raw = <char*>memory  # two doubles a row, for long double
    reader.buffers.x = memory + 2 * capacity
    reader.buffers.y = memory + 3 * capacity
    reader.buffers.w = memory + 4 * capacity
    reader.buffers.x_lo = memory + 5 * capacity
    reader.buffers.y_lo = memory + 6 * capacity
    reader.joined = memory + 7 * capacity
    reader.expects_missing = reader.has_masks = False
    reader.forecast.blocks = 0
    memset(&reader.ahead, 0, sizeof(PrefetchPlan))


cdef inline Inputs inputs_of(Source x, Source y, Source weights):
    """Return views of the first fit in each source. `weights` may be None."""
    cdef Inputs inputs
    memset(&inputs, 0, sizeof(Inputs))
    inputs.x, inputs.y = x.column, y.column
    if weights is not None:
        inputs.w = weights.column
    return inputs


cdef inline void read_rows(const Inputs* inputs, Py_ssize_t start, Py_ssize_t n, bint from_first,
                           Reader* reader) noexcept nogil:
    """Read n rows from `start` on into `reader.rows`. `from_first` is as in `read_column`."""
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
    """Set what the next sweep prefetches of column k, which is 0 for x, 1 for y and 2 for w.

    That is a little ahead in a column that is swept where it lies, and otherwise its next block. y
    is offset by half a step, so that x and y between them cover two columns of one array.
    """
    cdef Py_ssize_t lead = WIDE_PREFETCH_ROWS if simd.lanes == 8 else PREFETCH_ROWS
    start += 4 * k + (lead if is_in_place else n)
    ahead.start[k] = <size_t>row_address(column, start)
    ahead.step[k] = column.stride


cdef inline bint rows_in_safe_range(const Rows* rows) noexcept nogil:
    """Return whether the rows are in the safe range, and have no weights or low halves."""
    return (rows.w == NULL and rows.x_lo == NULL and rows.y_lo == NULL
            and simd.in_safe_range(rows.x, rows.n) and simd.in_safe_range(rows.y, rows.n))


cdef inline int screen_rows(Reader* reader) noexcept nogil:
    """Drop the block's unusable rows, and return their FR_ROW_ flags."""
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
    """Allocate the six arrays of `rows` from scratch memory, each of `count` doubles."""
    rows.x = take_scratch(scratch, count)
    rows.y = take_scratch(scratch, count)
    rows.w = take_scratch(scratch, count)
    rows.x_lo, rows.y_lo = take_scratch(scratch, count), take_scratch(scratch, count)
    rows.faults = take_scratch(scratch, count)
