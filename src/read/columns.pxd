cimport cython
from libc.math cimport fabs, rint
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy, memset

from ..arith.double_double cimport DD, dd
from ..arith.moments cimport Margin
from ..simd.kernels cimport FR_FLOAT64, FR_INT64


cdef extern from *:
    """
    #define DWARFING 1.298074214633707e33 /* 2^110 */
    """
    # Beside a value this large, the low halves of a fit's other rows are negligible.
    const double DWARFING


cdef enum:
    # The value itself; 1 where it equals the `level`, else 0; or the weight of so large an error.
    AS_STORED, AS_INDICATOR, AS_PRECISION


cdef struct ColumnView:
    const char* data  # NULL for a column that was not given
    Py_ssize_t stride, itemsize
    int kind
    bint swapped
    int64_t months_per_tick
    const char* mask  # NULL, or a byte per row that is set where there is no value
    Py_ssize_t mask_stride
    bint mask_omits  # such rows are left out, rather than missing
    int coding  # what is read in place of each value
    double level


cdef struct Stretch:
    # Row i is origin + hi[i] + lo[i]. lo is NULL where it would be all zeros.
    double* hi
    double* lo
    DD origin
    bint must_screen  # has an infinity, which moving the origin would turn into a gap


@cython.final
cdef class Source:
    cdef Py_buffer values, mask
    cdef ColumnView column


cdef const char* packed(const ColumnView* column, Py_ssize_t start, Py_ssize_t n,
                        char* buffer) noexcept nogil
cdef Stretch read_column(const ColumnView* column, Py_ssize_t start, Py_ssize_t n,
                         bint from_first, double* hi, double* lo, char* raw) noexcept nogil
cdef Py_ssize_t common_length(Source x, Source y, Source weights) except -1
cdef uint8_t[:, ::1] views_of(sources)
cdef bint view_numbers(array, int ndim, Py_buffer* view, ColumnView* column) noexcept
cdef Py_ssize_t check_sources(list sources, Py_ssize_t count) except -1


cdef inline bint view_float64(array, int ndim, Py_buffer* view, ColumnView* column) noexcept:
    return view_numbers(array, ndim, view, column) and column.kind == FR_FLOAT64


cdef inline const void* row_address(const ColumnView* column, Py_ssize_t row) noexcept nogil:
    """For prefetching: the row need not exist."""
    return <const void*>(<size_t>column.data + <size_t>(row * column.stride))


cdef inline void copy_line(const double* line, Py_ssize_t n, double* out) noexcept nogil:
    if line == NULL:
        memset(out, 0, n * sizeof(double))
    elif line != out:
        memcpy(out, line, n * sizeof(double))


cdef inline DD anchor_of(const Margin* margin, const ColumnView* column,
                         bint has_intercept) noexcept nogil:
    """The nearest value to the mean that the column could hold."""
    if not has_intercept:
        return dd(0, 0)
    cdef bint wide = column.kind >= FR_INT64 and fabs(margin.base) >= 2.0 ** 53
    return dd(margin.base, rint(margin.rest.hi) if wide else 0)


cdef inline Py_ssize_t offset_of(const Py_buffer* view, Py_ssize_t fit) noexcept nogil:
    """The first dimension holds each fit's rows; the others, in C order, number the fits."""
    cdef Py_ssize_t offset = 0
    cdef int dim
    for dim in range(view.ndim - 1, 0, -1):
        offset += fit % view.shape[dim] * view.strides[dim]
        fit //= view.shape[dim]
    return offset


cdef inline ColumnView column_of_fit(Source source, Py_ssize_t fit) noexcept nogil:
    cdef ColumnView column = source.column
    column.data += offset_of(&source.values, fit)
    if column.mask != NULL:
        column.mask += offset_of(&source.mask, fit)
    return column


cdef inline bint is_plain(const ColumnView* view) noexcept nogil:
    return view.kind == FR_FLOAT64 and not (view.swapped or view.coding) and view.mask == NULL
