# Reading x, y and the weights together, a block at a time, into a thread's own buffers.
from kernels cimport Rows
from libc.stdint cimport uint64_t

cdef enum:
    BLOCK_ROWS = 4096  # long enough to hide a merge; short enough to sweep again from cache
    BUFFERS_PER_ROW = 7


cdef struct Table:
    Column x, y, w
    # Where 64-bit integers are measured from; NULL for the first row of each block.
    const uint64_t* x_origin
    const uint64_t* y_origin


cdef struct Reader:
    Rows rows  # the current block: in the caller's arrays, or in `buffers`
    DD x_origin, y_origin
    bint masked  # some rows have weight 0 because a mask leaves them out
    bint expects_gaps
    Rows buffers
    char* raw


cdef void init_reader(Reader* reader, double* memory, Py_ssize_t capacity) noexcept nogil:
    """`memory` holds BUFFERS_PER_ROW * capacity doubles."""
    reader.raw = <char*>memory  # two doubles a row, for long double
    reader.buffers.x = memory + 2 * capacity
    reader.buffers.y = memory + 3 * capacity
    reader.buffers.w = memory + 4 * capacity
    reader.buffers.x_lo = memory + 5 * capacity
    reader.buffers.y_lo = memory + 6 * capacity
    reader.expects_gaps = False


cdef Table table_of(Source x, Source y, Source weights):
    cdef Table table
    memset(&table, 0, sizeof(Table))
    table.x, table.y = x.column, y.column
    if weights is not None:
        table.w = weights.column
    return table


cdef inline bint has_omitting_mask(const Column* column) noexcept nogil:
    return column.mask != NULL and column.mask_omits


cdef void leave_out_masked(const Column* column, Py_ssize_t start, Reader* reader) noexcept nogil:
    """Turns masked rows into harmless rows of weight 0."""
    cdef Rows* rows = &reader.rows
    cdef Py_ssize_t i
    if not has_omitting_mask(column):
        return
    reader.masked = True
    rows.x = writable(rows.x, rows.n, reader.buffers.x)
    rows.y = writable(rows.y, rows.n, reader.buffers.y)
    if rows.w == NULL:
        rows.w = reader.buffers.w
        for i in range(rows.n):
            rows.w[i] = 1
    rows.w = writable(rows.w, rows.n, reader.buffers.w)
    for i in range(rows.n):
        if column.mask[(start + i) * column.mask_stride]:
            rows.x[i] = rows.y[i] = rows.w[i] = 0


cdef void read_rows(const Table* table, Py_ssize_t start, Py_ssize_t n,
                    Reader* reader) noexcept nogil:
    cdef Rows* rows = &reader.rows
    cdef Rows* buffers = &reader.buffers
    cdef uint64_t no_origin = 0
    cdef Stretch part
    rows.n, rows.w = n, NULL
    if table.w.data != NULL:
        rows.w = read_column(&table.w, start, n, &no_origin, buffers.w, buffers.x_lo, reader.raw).hi
    part = read_column(&table.x, start, n, table.x_origin, buffers.x, buffers.x_lo, reader.raw)
    rows.x, rows.x_lo, reader.x_origin = part.hi, part.lo, part.origin
    part = read_column(&table.y, start, n, table.y_origin, buffers.y, buffers.y_lo, reader.raw)
    rows.y, rows.y_lo, reader.y_origin = part.hi, part.lo, part.origin
    reader.masked = False
    leave_out_masked(&table.x, start, reader)
    leave_out_masked(&table.y, start, reader)
    leave_out_masked(&table.w, start, reader)


cdef int screen_rows(Reader* reader, bint weighted) noexcept nogil:
    """Drops the block's unusable rows, and returns their FR_SAW_ flags."""
    cdef Rows* rows = &reader.rows
    cdef Rows kept = reader.buffers
    cdef int saw = simd.screen(rows, &kept)
    reader.expects_gaps = kept.n < rows.n
    rows.x, rows.y, rows.n = kept.x, kept.y, kept.n
    rows.w = kept.w if weighted else NULL
    if rows.x_lo != NULL:
        rows.x_lo = kept.x_lo
    if rows.y_lo != NULL:
        rows.y_lo = kept.y_lo
    return saw
