# Reading a stretch of a column, of any dtype, byte order, stride or alignment, as doubles.
cimport cython
from cpython.buffer cimport PyBUF_RECORDS_RO, PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport NAN, fabs, isinf
from libc.stdint cimport INT64_MIN, int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy

from ..arith.double_double cimport DD, dd, two_sum
from ..simd.kernels cimport (
    FR_BOOL, FR_FLOAT16, FR_FLOAT32, FR_FLOAT64, FR_INT8, FR_INT16, FR_INT32, FR_INT64,
    FR_LONG_DOUBLE, FR_MASKED_BITS, FR_MONTHS, FR_SIGMA_LIMIT, FR_SPLIT_INFINITY,
    FR_SPLIT_LOW_HALVES, FR_TICKS, FR_UINT8, FR_UINT16, FR_UINT32, FR_UINT64, FR_WIDE, fr_from_bits,
    simd,
)

cdef object ndarray

from numpy import ndarray, zeros

SIGMA_LIMIT = FR_SIGMA_LIMIT

KINDS = {
    "f8": FR_FLOAT64, "f4": FR_FLOAT32, "f2": FR_FLOAT16,
    "f12": FR_LONG_DOUBLE, "f16": FR_LONG_DOUBLE, "b1": FR_BOOL,
    "i1": FR_INT8, "i2": FR_INT16, "i4": FR_INT32, "i8": FR_INT64,
    "u1": FR_UINT8, "u2": FR_UINT16, "u4": FR_UINT32,
    "u8": FR_UINT64, "M8": FR_TICKS, "m8": FR_TICKS,
    "V16": FR_WIDE,
}


@cython.final
cdef class Source:
    """Holds a column's buffers for as long as the kernels read them."""

    def __cinit__(self, values, mask=None, bint mask_omits=False, int64_t months_per_tick=0,
                  level=None, bint is_sigma=False):
        dtype = values.dtype
        PyObject_GetBuffer(values, &self.values, PyBUF_STRIDES)
        if self.values.ndim == 0:
            raise ValueError("a column needs at least one dimension")
        self.column.data = <const char*>self.values.buf
        self.column.stride = self.values.strides[0]
        self.column.itemsize = self.values.itemsize
        self.column.kind = (
            FR_MONTHS if months_per_tick else KINDS[f"{dtype.kind}{self.values.itemsize}"]
        )
        self.column.swapped = not dtype.isnative
        self.column.months_per_tick = months_per_tick
        self.column.coding = AS_PRECISION if is_sigma else AS_STORED
        if level is not None:
            self.column.coding, self.column.level = AS_INDICATOR, level
        if mask is not None:
            if mask.shape != values.shape:
                raise ValueError("a mask must have its column's shape")
            PyObject_GetBuffer(mask, &self.mask, PyBUF_STRIDES)
            self.column.mask = <const char*>self.mask.buf
            self.column.mask_stride = self.mask.strides[0]
            self.column.mask_omits = mask_omits

    @property
    def rows(self):
        return self.values.shape[0]

    def __dealloc__(self):
        PyBuffer_Release(&self.values)
        PyBuffer_Release(&self.mask)


cdef inline void copy_items(const char* source, Py_ssize_t stride, Py_ssize_t n, char* out,
                            size_t size) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        memcpy(out + i * size, source + i * stride, size)


cdef inline void reverse_items(char* items, Py_ssize_t n, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i, k
    cdef char* item
    for i in range(n):
        item = items + i * size
        for k in range(size // 2):
            item[k], item[size - 1 - k] = item[size - 1 - k], item[k]


cdef inline int64_t first_day_of(int64_t months) noexcept nogil:
    """Days from 1970-01-01 to the start of a month, in the Gregorian calendar."""
    # Count from March 2000, which starts a 400-year cycle and puts leap days last in their year.
    cdef int64_t month = (months - 362) % 4800
    if month < 0:
        month += 4800
    cdef int64_t cycle = (months - 362 - month) // 4800, year = month // 12
    return (11017 + cycle * 146097 + year * 365 + year // 4 - year // 100
            + (153 * (month % 12) + 2) // 5)


cdef const char* packed(const ColumnView* column, Py_ssize_t start, Py_ssize_t n,
                        char* buffer) noexcept nogil:
    """The stored values, contiguous, aligned and in native order; in `buffer` if need be."""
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
    cdef uint64_t upper = bits >> 32 << 32
    return two_sum(<double>upper if kind == FR_UINT64 else <double><int64_t>upper,
                   <double>(bits - upper))


cdef int split_wide(const double* pairs, Py_ssize_t n, bint is_one_fit, double* hi,
                    double* lo) noexcept nogil:
    """As the kernels' `split`, for values that are stored as two doubles."""
    cdef bint has_lo = False, is_dwarfed = False, has_infinity = False
    cdef Py_ssize_t i
    for i in range(n):
        hi[i], lo[i] = pairs[2 * i], pairs[2 * i + 1]
        has_lo |= lo[i] != 0
        if isinf(hi[i]):
            has_infinity = True
        elif is_one_fit and fabs(hi[i]) > DWARFING:
            is_dwarfed = True
    cdef int met = 0
    if has_lo and not is_dwarfed:
        met |= FR_SPLIT_LOW_HALVES
    if has_infinity:
        met |= FR_SPLIT_INFINITY
    return met


cdef void recode(const ColumnView* column, const double* values, Py_ssize_t n,
                 double* out) noexcept nogil:
    cdef double level = column.level
    cdef Py_ssize_t i
    if column.coding == AS_INDICATOR:
        for i in range(n):
            out[i] = 1.0 if values[i] == level else 0.0
    if column.coding == AS_PRECISION:
        simd.precisions(values, n, out)


cdef Stretch read_column(const ColumnView* column, Py_ssize_t start, Py_ssize_t n,
                         bint from_first, double* hi, double* lo, char* raw) noexcept nogil:
    """Reads n >= 1 rows; gaps become NaN. Clean float64 is used where it lies.

    64-bit integers are measured `from_first` of them, or else from 0.
    """
    cdef Stretch out
    cdef const char* values
    cdef uint64_t bits
    cdef double gap
    cdef int met = 0
    cdef Py_ssize_t i
    out.hi, out.lo, out.origin = hi, NULL, dd(0, 0)
    if column.kind == FR_FLOAT64:
        out.hi = <double*>packed(column, start, n, <char*>hi)
    elif column.kind < FR_INT64:
        simd.widen(column.kind, packed(column, start, n, raw), n, hi)
    elif column.kind == FR_WIDE:
        met = split_wide(<const double*>packed(column, start, n, raw), n, from_first, hi, lo)
    else:
        values = packed(column, start, n, raw)
        bits = (<const uint64_t*>values)[0] if from_first else 0
        out.origin = integer_value(bits, column.kind)
        met = simd.split(column.kind, values, n, bits, hi, lo)
    if met & FR_SPLIT_LOW_HALVES:
        out.lo = lo
    out.must_screen = met & FR_SPLIT_INFINITY
    if column.coding:
        recode(column, out.hi, n, hi)
        out.hi, out.lo = hi, NULL
    if column.mask != NULL:
        gap = fr_from_bits(FR_MASKED_BITS) if column.mask_omits else NAN
        for i in range(n):
            hi[i] = gap if column.mask[(start + i) * column.mask_stride] else out.hi[i]
        out.hi = hi
    return out


cdef Py_ssize_t common_length(Source x, Source y, Source weights) except -1:
    cdef Py_ssize_t n = x.values.shape[0]
    if y.values.shape[0] != n or (weights is not None and weights.values.shape[0] != n):
        raise ValueError("columns must have one length")
    return n


cdef uint8_t[:, ::1] views_of(sources):
    """A ColumnView in each row of bytes; for a source that is None, one of no data."""
    cdef uint8_t[:, ::1] views = zeros((len(sources), sizeof(ColumnView)), "u1")
    cdef Source source
    cdef Py_ssize_t k
    for k, source in enumerate(sources):
        if source is not None:
            (<ColumnView*>&views[k, 0])[0] = source.column
    return views


cdef int kind_of(const Py_buffer* view) noexcept:
    """-1 unless it holds aligned numbers, of a usual type and in native order."""
    cdef char code = view.format[0] if view.format[0] and not view.format[1] else 0
    cdef Py_ssize_t size = view.itemsize
    if code in b"bhilq":
        return FR_INT64 if size == 8 else FR_INT8 + size // 2
    if code in b"BHILQ":
        return FR_UINT64 if size == 8 else FR_UINT8 + size // 2
    return FR_FLOAT64 if code == b"d" else FR_FLOAT32 if code == b"f" else -1


cdef bint view_numbers(array, int ndim, Py_buffer* view, ColumnView* column) noexcept:
    """Acquires `view` if `array` is a plain array of them, and points at its first column."""
    if type(array) is not ndarray:
        return False
    try:
        PyObject_GetBuffer(array, view, PyBUF_RECORDS_RO)
    except (ValueError, BufferError):  # a dtype that buffers cannot describe
        return False
    if view.ndim != ndim or kind_of(view) < 0:
        PyBuffer_Release(view)
        return False
    column.data, column.stride = <const char*>view.buf, view.strides[0]
    column.itemsize, column.kind = view.itemsize, kind_of(view)
    return True


cdef Py_ssize_t check_sources(list sources, Py_ssize_t count) except -1:
    """That all have one shape, though the first may be None. Returns how many fits that holds."""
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
