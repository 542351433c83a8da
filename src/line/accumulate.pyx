# Summing a range of rows into a line's moments, block by block, while prefetching the next block.
from ..arith.double_double cimport dd
from ..arith.moments cimport Moments, clear_moments, merge
from ..read.columns cimport ColumnView, row_address, select_rows
from ..read.rows cimport BLOCK_ROWS, Inputs, Reader, plan_prefetch, read_rows
from ..simd.kernels cimport (
    FR_AS_DOUBLES, FR_AS_FLOATS, FR_AS_PAIRS, FR_FLOAT32, FR_FLOAT64, ProvisionalLine, Rows, Sums,
    simd,
)
from .block cimport (
    SAMPLES, block_moments, has_forecast, moments_from_sweep, provisional_from_forecast,
    provisional_from_sample, update_forecast,
)


cdef inline Py_ssize_t sampled_row(Py_ssize_t k) noexcept nogil:
    """Return the k-th of the rows that `provisional_from_sample` picks from a whole block."""
    return k * (BLOCK_ROWS // SAMPLES) + (BLOCK_ROWS // SAMPLES - 1) // 2


cdef int storage_format(const Inputs* inputs) noexcept nogil:
    """Return FR_AS_FLOATS or FR_AS_PAIRS if x and y can be swept as they are stored.

    Otherwise return FR_AS_DOUBLES, which means that they must be read as doubles first.
    """
    cdef const ColumnView* x = &inputs.x
    cdef const ColumnView* y = &inputs.y
    if (inputs.w.data != NULL or x.mask != NULL or y.mask != NULL or x.swapped or y.swapped
            or x.kind != y.kind or x.stride != y.stride or (<size_t>x.data | <size_t>y.data) % 8):
        return FR_AS_DOUBLES
    if x.kind == FR_FLOAT32 and x.stride == 4:
        return FR_AS_FLOATS
    if x.kind == FR_FLOAT64 and x.stride == 16 and <size_t>y.data == <size_t>x.data + 8:
        return FR_AS_PAIRS
    return FR_AS_DOUBLES


cdef inline double stored_value(const ColumnView* column, Py_ssize_t row) noexcept nogil:
    """Return one value of a native float32 or float64 column."""
    cdef const void* value = column.data + row * column.stride
    return (<const float*>value)[0] if column.itemsize == 4 else (<const double*>value)[0]


cdef bint stored_block_moments(const Inputs* inputs, int storage, Py_ssize_t start, Reader* reader,
                               Moments* m) noexcept nogil:
    """Write the moments that `block_moments` would give for a whole block, without converting it.

    Return False if the block needs more than one sweep about a horizontal provisional line.
    """
    cdef double[SAMPLES] x, y
    cdef Rows samples
    cdef Sums sums
    cdef Py_ssize_t k
    cdef ProvisionalLine provisional
    if has_forecast(reader):
        provisional = provisional_from_forecast(&reader.forecast, dd(0, 0), dd(0, 0))
    else:
        for k in range(SAMPLES):
            x[k] = stored_value(&inputs.x, start + sampled_row(k))
            y[k] = stored_value(&inputs.y, start + sampled_row(k))
        samples.x, samples.y, samples.w, samples.n = x, y, NULL, SAMPLES
        provisional = provisional_from_sample(&samples)
    if provisional.slope != 0:
        return False
    plan_prefetch(&reader.ahead, 0, &inputs.x, start, BLOCK_ROWS, True)
    plan_prefetch(&reader.ahead, 1, &inputs.y, start, BLOCK_ROWS, True)
    simd.sweep_stored(storage, row_address(&inputs.x, start), row_address(&inputs.y, start),
                      BLOCK_ROWS, &provisional, &reader.ahead, &sums)
    return moments_from_sweep(&sums, &provisional, dd(0, 0), dd(0, 0), m)


cdef void read_block_moments(const Inputs* inputs, Py_ssize_t start, Py_ssize_t n, Reader* reader,
                             const Moments* total, Moments* m) noexcept nogil:
    """Read n rows as doubles, and write their moments to m."""
    cdef bint unscreened = not reader.expects_missing or inputs.w.data == NULL
    cdef Rows* buffers = &reader.buffers
    read_rows(inputs, start, n, True, reader)
    plan_prefetch(&reader.ahead, 0, &inputs.x, start, n, unscreened and reader.rows.x != buffers.x)
    plan_prefetch(&reader.ahead, 1, &inputs.y, start, n, unscreened and reader.rows.y != buffers.y)
    plan_prefetch(&reader.ahead, 2, &inputs.w, start, n, unscreened and reader.rows.w != buffers.w)
    block_moments(reader, total, m)


cdef void moments_of_pieces(Inputs inputs, Py_ssize_t start, Py_ssize_t n, Reader* reader,
                            const Moments* total, Moments* m) noexcept nogil:
    """Do as `read_block_moments` does, for columns of which some lie in pieces."""
    select_rows(&inputs.x, start, 1, n, <char*>reader.joined)
    select_rows(&inputs.y, start, 1, n, <char*>(reader.joined + n))
    select_rows(&inputs.w, start, 1, n, <char*>(reader.joined + 2 * n))
    read_block_moments(&inputs, 0, n, reader, total, m)


cdef void accumulate(const Inputs* inputs, Py_ssize_t start, Py_ssize_t stop, Reader* reader,
                     Moments* total) noexcept nogil:
    """Write to `total` the moments of the rows from `start` up to `stop`."""
    cdef int storage = storage_format(inputs) if start % 2 == 0 else FR_AS_DOUBLES
    cdef Moments block
    cdef bint has_pieces = (inputs.x.pieces != NULL or inputs.y.pieces != NULL
                            or inputs.w.pieces != NULL)
    cdef Py_ssize_t n
    clear_moments(total)
    reader.forecast.blocks = 0
    while start < stop:
        n = min(stop - start, <Py_ssize_t>BLOCK_ROWS)
        if has_pieces:
            moments_of_pieces(inputs[0], start, n, reader, total, &block)
        elif (n < BLOCK_ROWS or storage == FR_AS_DOUBLES or reader.expects_missing
                or not stored_block_moments(inputs, storage, start, reader, &block)):
            read_block_moments(inputs, start, n, reader, total, &block)
        merge(total, &block)
        start += n
        if start < stop:
            update_forecast(&reader.forecast, &block)
