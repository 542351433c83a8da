# Reading rows of a column as doubles, whatever its dtype, byte order, stride or alignment.
#
# Missing values are read as NaN. A 64-bit integer that does not fit in one double is read as a high
# half and a low half, whose sum is exact.
cimport cython
from cpython.buffer cimport PyBUF_RECORDS_RO, PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.memoryview cimport PyMemoryView_GET_BUFFER
from libc.math cimport NAN, fabs, isinf
from libc.stdint cimport INT64_MIN, int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy

from ..arith.double_double cimport DD, dd, two_sum
from ..arith.integers cimport ceil_div
from ..simd.kernels cimport (
    FR_BOOL, FR_FLOAT16, FR_FLOAT32, FR_FLOAT64, FR_INT8, FR_INT16, FR_INT32, FR_INT64,
    FR_LONG_DOUBLE, FR_MASKED_BITS, FR_MONTHS, FR_SIGMA_LIMIT, FR_SPLIT_INFINITY,
    FR_SPLIT_LOW_HALVES, FR_TICKS, FR_UINT8, FR_UINT16, FR_UINT32, FR_UINT64, FR_WIDE, fr_from_bits,
    simd,
)

cdef object ndarray

from numpy import ndarray, zeros

SIGMA_LIMIT = FR_SIGMA_LIMIT

# The type of a column, by its dtype's kind and size.
KINDS = {
    ("f", 8): FR_FLOAT64, ("f", 4): FR_FLOAT32, ("f", 2): FR_FLOAT16,
    ("f", 12): FR_LONG_DOUBLE, ("f", 16): FR_LONG_DOUBLE, ("b", 1): FR_BOOL,
    ("i", 1): FR_INT8, ("i", 2): FR_INT16, ("i", 4): FR_INT32, ("i", 8): FR_INT64,
    ("u", 1): FR_UINT8, ("u", 2): FR_UINT16, ("u", 4): FR_UINT32, ("u", 8): FR_UINT64,
    ("M", 8): FR_TICKS, ("m", 8): FR_TICKS, ("V", 16): FR_WIDE,
}


@cython.final
cdef class Source:
    """Holds the buffers of a column and its mask for as long as the kernels read them."""

    def __cinit__(self, values, mask=None, bint mask_omits=False, int64_t months_per_tick=0,
                  level=None, bint is_sigma=False, bint is_position=False):
        """Wrap an array of shape (rows, ...), whose later dimensions number the fits.

        `mask` has the same shape, and is set where there is no value. Masked rows are missing
        values, or with `mask_omits` are always left out. `months_per_tick` is for dates in months
        or years, which are read as days. Given a `level`, the column is read as that level's
        indicator. With `is_sigma`, it is read as 1 / value^2.

        `values` may instead be a list of contiguous 1-D arrays, which hold the rows in turn. Only
        the jobs for one line and one model read those. To any other, every row is the first.

        With `is_position`, `values` is int64 and gives only the shape, and each row's value is its
        position. Only the jobs for one line, one model and windows without keys read that.
        """
        if type(values) is list:
            values = self.hold_pieces(values)
        dtype = values.dtype
        PyObject_GetBuffer(values, &self.values, PyBUF_STRIDES)
        if self.values.ndim == 0:
            raise ValueError("a column needs at least one dimension")
        self.column.data = <const char*>self.values.buf
        self.column.stride = self.values.strides[0]
        self.column.itemsize = self.values.itemsize
        self.column.kind = FR_MONTHS if months_per_tick else KINDS[dtype.kind, dtype.itemsize]
        self.column.swapped = not dtype.isnative
        self.column.months_per_tick = months_per_tick
        self.column.coding = AS_PRECISION if is_sigma else AS_STORED
        self.column.position_step = is_position
        if level is not None:
            self.column.coding, self.column.level = AS_INDICATOR, level
        if mask is not None:
            if mask.shape != values.shape:
                raise ValueError("a mask must have its column's shape")
            PyObject_GetBuffer(mask, &self.mask, PyBUF_STRIDES)
            self.column.mask = <const char*>self.mask.buf
            self.column.mask_stride = self.mask.strides[0]
            self.column.mask_omits = mask_omits

    def hold_pieces(self, list arrays):
        """Point the view at the arrays, and return one that has their dtype and total length."""
        cdef Py_ssize_t stop = 0, k
        cdef uint8_t[:, ::1] table = zeros((len(arrays), sizeof(Piece)), "u1")
        self.arrays = [*map(memoryview, arrays), table]
        for k, array in enumerate(arrays):
            if not (array.ndim == 1 and len(array) and array.flags.c_contiguous
                    and array.dtype == arrays[0].dtype and array.itemsize <= 8):
                raise ValueError("the pieces of a column must be contiguous, and alike")
            stop += len(array)
            (<Piece*>&table[k, 0])[0] = Piece(
                <const char*>PyMemoryView_GET_BUFFER(self.arrays[k]).buf, stop)
        self.column.pieces, self.column.piece_count = <Piece*>&table[0, 0], len(arrays)
        return ndarray(stop, arrays[0].dtype, arrays[0], 0, (0,))

    @property
    def rows(self):
        return self.values.shape[0]

    def __dealloc__(self):
        PyBuffer_Release(&self.values)
        PyBuffer_Release(&self.mask)


cdef inline void copy_items(const char* source, Py_ssize_t stride, Py_ssize_t n, char* out,
                            size_t size) noexcept nogil:
    """Copy n items of `size` bytes, which lie `stride` bytes apart, to contiguous memory."""
    cdef Py_ssize_t i
    for i in range(n):
        memcpy(out + i * size, source + i * stride, size)


cdef void locate_rows(ColumnView* column, Py_ssize_t first, Py_ssize_t step, Py_ssize_t n,
                      char* buffer) noexcept nogil:
    """Turn a view of pieces into a plain one, whose n rows are those `step` apart from `first` on.

    They are copied to `buffer`, which has room for n items, unless they are adjacent in one piece.
    The mask is left as it is.
    """
    cdef const Piece* pieces = column.pieces
    cdef Py_ssize_t size = column.itemsize, low = 0, high = column.piece_count - 1
    cdef Py_ssize_t done = 0, row, count
    cdef const char* values = buffer
    cdef const char* own
    while low < high:
        if pieces[(low + high) // 2].stop <= first:
            low = (low + high) // 2 + 1
        else:
            high = (low + high) // 2
    while done < n:
        row = first + done * step
        while pieces[low].stop <= row:
            low += 1
        own = pieces[low].data + (row - (pieces[low - 1].stop if low else 0)) * size
        count = min(ceil_div(pieces[low].stop - row, step), n - done)
        if count == n and step == 1:
            values = own
        elif step == 1:
            memcpy(buffer + done * size, own, count * size)
        else:
            copy_items(own, step * size, count, buffer + done * size, size)
        done += count
    column.data, column.stride, column.pieces = values, size, NULL


cdef inline void reverse_items(char* items, Py_ssize_t n, Py_ssize_t size) noexcept nogil:
    """Reverse the bytes of each of n contiguous items, in place."""
    cdef Py_ssize_t i, k
    cdef char* item
    for i in range(n):
        item = items + i * size
        for k in range(size // 2):
            item[k], item[size - 1 - k] = item[size - 1 - k], item[k]


cdef inline int64_t first_day_of(int64_t months) noexcept nogil:
    """Return the days from 1970-01-01 to the start of a month, in the Gregorian calendar."""
    # Count from March 2000, which starts a 400-year cycle and puts leap days last in their year.
    cdef int64_t month = (months - 362) % 4800
    if month < 0:
        month += 4800
    cdef int64_t cycle = (months - 362 - month) // 4800, year = month // 12
    return (11017 + cycle * 146097 + year * 365 + year // 4 - year // 100
            + (153 * (month % 12) + 2) // 5)


cdef const char* packed(const ColumnView* column, Py_ssize_t start, Py_ssize_t n,
                        char* buffer) noexcept nogil:
    """Return n stored values, contiguous, aligned and in native order, with months as days.

    The result points into the column if they already lie so, and otherwise into `buffer`.
    """
    cdef const char* first = column.data + start * column.stride
    cdef Py_ssize_t size = column.itemsize, i
    cdef int64_t* ticks = <int64_t*>buffer
    if (column.stride == size and <size_t>first & (size - 1) == 0 and not column.swapped
            and column.kind != FR_MONTHS):
        return first
    # A constant size turns each memcpy into one move.
    if column.kind == FR_FLOAT64 and column.stride == 16 and <size_t>first % 8 == 0:
        simd.every_other(<const double*>first, n, <double*>buffer)
    elif size == 8:
        copy_items(first, column.stride, n, buffer, 8)
    elif size == 4:
        copy_items(first, column.stride, n, buffer, 4)
    elif size == 2:
        copy_items(first, column.stride, n, buffer, 2)
    elif size == 1:
        copy_items(first, column.stride, n, buffer, 1)
    else:
        copy_items(first, column.stride, n, buffer, size)
    if column.swapped and size == 8:
        reverse_items(buffer, n, 8)
    elif column.swapped:
        reverse_items(buffer, n, size)
    if column.kind == FR_MONTHS:
        for i in range(n):
            if ticks[i] != INT64_MIN:
                ticks[i] = first_day_of(ticks[i] * column.months_per_tick)
    return buffer


cdef inline DD integer_value(uint64_t bits, int kind) noexcept nogil:
    """Return a signed or unsigned 64-bit integer exactly, as a double-double."""
    cdef uint64_t upper = bits >> 32 << 32
    return two_sum(<double>upper if kind == FR_UINT64 else <double><int64_t>upper,
                   <double>(bits - upper))


cdef int split_wide(const double* pairs, Py_ssize_t n, bint is_one_fit, double* hi,
                    double* lo) noexcept nogil:
    """Copy n values that are stored as (hi, lo) pairs to two arrays, and return FR_SPLIT_ flags.

    If they are all of one fit and one is beyond DOMINANT_VALUE, no low halves are reported.
    """
    cdef bint has_lo = False, has_dominant_value = False, has_infinity = False
    cdef Py_ssize_t i
    for i in range(n):
        hi[i], lo[i] = pairs[2 * i], pairs[2 * i + 1]
        has_lo |= lo[i] != 0
        if isinf(hi[i]):
            has_infinity = True
        elif is_one_fit and fabs(hi[i]) > DOMINANT_VALUE:
            has_dominant_value = True
    cdef int result_flags = 0
    if has_lo and not has_dominant_value:
        result_flags |= FR_SPLIT_LOW_HALVES
    if has_infinity:
        result_flags |= FR_SPLIT_INFINITY
    return result_flags


cdef void recode(const ColumnView* column, const double* values, Py_ssize_t n,
                 double* out) noexcept nogil:
    """Write the indicators or the weights that n values stand for, as `column.coding` says."""
    cdef double level = column.level
    cdef Py_ssize_t i
    if column.coding == AS_INDICATOR:
        for i in range(n):
            out[i] = (1.0 if values[i] == level else 0.0) + (values[i] - values[i])  # or NaN
    if column.coding == AS_PRECISION:
        simd.precisions(values, n, out)


cdef inline void write_positions(double first, double step, int n, double* out) noexcept nogil:
    cdef int i  # Every processor has a vector instruction that converts an int.
    for i in range(n):
        out[i] = first + step * i


cdef ColumnSlice read_column(const ColumnView* column, Py_ssize_t start, Py_ssize_t n,
                             bint from_first, double* hi, double* lo, char* raw) noexcept nogil:
    """Read n >= 1 rows from `start` on as doubles, with NaN for missing values.

    `hi` and `lo` have room for n doubles, and `raw` for n stored items. Contiguous float64 with no
    mask is not copied, so the result may point into the column. 64-bit integers are measured from
    the first of them if `from_first`, and otherwise from 0.
    """
    cdef ColumnSlice out
    cdef const char* values
    cdef uint64_t bits
    cdef double missing_value, position
    cdef int result_flags = 0
    cdef Py_ssize_t i
    out.hi, out.lo, out.origin = hi, NULL, dd(0, 0)
    if column.position_step:
        position = column.first_position + start * column.position_step
        out.origin.hi = position if from_first else 0
        write_positions(position - out.origin.hi, column.position_step, <int>n, hi)
    elif column.kind == FR_FLOAT64:
        out.hi = <double*>packed(column, start, n, <char*>hi)
    elif column.kind < FR_INT64:
        simd.widen(column.kind, packed(column, start, n, raw), n, hi)
    elif column.kind == FR_WIDE:
        result_flags = split_wide(<const double*>packed(column, start, n, raw), n, from_first, hi,
                                  lo)
    else:
        values = packed(column, start, n, raw)
        bits = (<const uint64_t*>values)[0] if from_first else 0
        out.origin = integer_value(bits, column.kind)
        result_flags = simd.split(column.kind, values, n, bits, hi, lo)
    if result_flags & FR_SPLIT_LOW_HALVES:
        out.lo = lo
    out.must_screen = result_flags & FR_SPLIT_INFINITY
    if column.coding:
        recode(column, out.hi, n, hi)
        out.hi, out.lo = hi, NULL
    if column.mask != NULL:
        missing_value = fr_from_bits(FR_MASKED_BITS) if column.mask_omits else NAN
        if column.mask_stride == 1:
            simd.apply_mask(out.hi, column.mask + start, n, missing_value, hi)
        else:
            for i in range(n):
                hi[i] = (missing_value if column.mask[(start + i) * column.mask_stride]
                         else out.hi[i])
        out.hi = hi
    return out


cdef Py_ssize_t common_length(Source x, Source y, Source weights) except -1:
    """Return the number of rows, or raise ValueError if the columns differ in it."""
    cdef Py_ssize_t n = x.values.shape[0]
    if y.values.shape[0] != n or (weights is not None and weights.values.shape[0] != n):
        raise ValueError("columns must have one length")
    return n


cdef uint8_t[:, ::1] views_of(sources):
    """Return an array of bytes in which each row is the `ColumnView` of one source.

    A source that is None gets a view whose data is NULL.
    """
    cdef uint8_t[:, ::1] views = zeros((len(sources), sizeof(ColumnView)), "u1")
    cdef Source source
    cdef Py_ssize_t k
    for k, source in enumerate(sources):
        if source is not None:
            (<ColumnView*>&views[k, 0])[0] = source.column
    return views


cdef int kind_of(const Py_buffer* view) noexcept:
    """Return a buffer's FR_ type, or -1 unless it holds aligned, native numbers of a usual type."""
    cdef char code = view.format[0] if view.format[0] and not view.format[1] else 0
    cdef Py_ssize_t size = view.itemsize
    if code in b"bhilq":
        return FR_INT64 if size == 8 else FR_INT8 + size // 2
    if code in b"BHILQ":
        return FR_UINT64 if size == 8 else FR_UINT8 + size // 2
    return FR_FLOAT64 if code == b"d" else FR_FLOAT32 if code == b"f" else -1


cdef bint view_numbers(array, int ndim, Py_buffer* view, ColumnView* column) noexcept:
    """Point `column` at the first column of a NumPy array, and acquire its buffer in `view`.

    Return False, with nothing acquired, unless `array` is exactly an ndarray, has `ndim`
    dimensions, and holds numbers that `kind_of` accepts.
    """
    if type(array) is not ndarray:
        return False
    try:
        PyObject_GetBuffer(array, view, PyBUF_RECORDS_RO)
    except (ValueError, BufferError):  # The buffer protocol cannot describe this dtype.
        return False
    if view.ndim != ndim or kind_of(view) < 0:
        PyBuffer_Release(view)
        return False
    column.data, column.stride = <const char*>view.buf, view.strides[0]
    column.itemsize, column.kind = view.itemsize, kind_of(view)
    return True


cdef Py_ssize_t check_sources(list sources, Py_ssize_t count) except -1:
    """Check that there are `count` sources of one shape, and return how many fits they hold.

    The first source, which is the weights, may be None.
    """
    cdef Source source, first = sources[1]
    cdef Py_ssize_t fits = 1
    cdef int dim
    for source in (sources[1:] if sources[0] is None else sources):
        if (len(sources) != count or source is None or source.values.ndim != first.values.ndim
                or memcmp(source.values.shape, first.values.shape,
                          first.values.ndim * sizeof(Py_ssize_t))):
            raise ValueError("the columns must be those of the model, and have one shape")
    for dim in range(1, first.values.ndim):
        fits *= first.values.shape[dim]
    return fits
