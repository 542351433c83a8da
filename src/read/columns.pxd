# Views of the user's columns, and the functions of columns.pyx that read them as doubles.
cimport cython
from libc.math cimport fabs, rint
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy, memset

from ..arith.double_double cimport DD, dd
from ..arith.moments cimport Marginal
from ..simd.kernels cimport FR_FLOAT64, FR_INT64


cdef extern from *:
    """
    #define DOMINANT_VALUE 1.298074214633707e33 /* 2^110 */
    """
    # In a fit that has a value this large, the low halves of the other rows are negligible.
    const double DOMINANT_VALUE


cdef enum:
    # What is read for each stored value: the value itself; 1 if it equals the view's `level` and 0
    # if not; or the weight 1 / value^2, where the value is a standard error.
    AS_STORED, AS_INDICATOR, AS_PRECISION


# One of the contiguous arrays that hold a column, and the column's row at which it ends.
cdef struct Piece:
    const char* data
    Py_ssize_t stop


# Where the rows of one column lie in memory, and how they are stored.
cdef struct ColumnView:
    const char* data  # NULL for a column that was not given
    Py_ssize_t stride, itemsize  # in bytes
    int kind  # FR_FLOAT64, or another of the types in kernels.h
    bint swapped  # the byte order is not the machine's
    int64_t months_per_tick  # for dates that are counted in months or years
    const char* mask  # NULL, or a byte per row that is set where there is no value
    Py_ssize_t mask_stride
    bint mask_omits  # masked rows are always left out, and do not count as missing values
    int coding  # AS_STORED, AS_INDICATOR or AS_PRECISION
    double level
    const Piece* pieces  # NULL, unless the rows lie in several arrays; see `locate_rows`
    Py_ssize_t piece_count
    # If the step is not 0, nothing is stored, and row i has the value first_position + i * step.
    Py_ssize_t first_position, position_step


# Consecutive rows of a column, as doubles. Row i is origin + hi[i] + lo[i], where lo is NULL if it
# would be all zeros.
cdef struct ColumnSlice:
    double* hi
    double* lo
    DD origin
    bint must_screen  # True if there is an infinity, which moving the origin would turn into a NaN.


@cython.final
cdef class Source:
    cdef Py_buffer values, mask
    cdef ColumnView column
    cdef list arrays  # keeps the buffers of any pieces, and their table


cdef const char* packed(const ColumnView* column, Py_ssize_t start, Py_ssize_t n,
                        char* buffer) noexcept nogil
cdef ColumnSlice read_column(const ColumnView* column, Py_ssize_t start, Py_ssize_t n,
                             bint from_first, double* hi, double* lo, char* raw) noexcept nogil
cdef void locate_rows(ColumnView* column, Py_ssize_t first, Py_ssize_t step, Py_ssize_t n,
                      char* buffer) noexcept nogil
cdef Py_ssize_t common_length(Source x, Source y, Source weights) except -1
cdef uint8_t[:, ::1] views_of(sources)
cdef bint view_numbers(array, int ndim, Py_buffer* view, ColumnView* column) noexcept
cdef Py_ssize_t check_sources(list sources, Py_ssize_t count) except -1


cdef inline bint view_float64(array, int ndim, Py_buffer* view, ColumnView* column) noexcept:
    """Do as `view_numbers` does, but return True only for float64."""
    return view_numbers(array, ndim, view, column) and column.kind == FR_FLOAT64


cdef inline const void* row_address(const ColumnView* column, Py_ssize_t row) noexcept nogil:
    """Return the address of a row. The row need not exist, so this serves for prefetching."""
    return <const void*>(<size_t>column.data + <size_t>(row * column.stride))


cdef inline void select_rows(ColumnView* column, Py_ssize_t first, Py_ssize_t step, Py_ssize_t n,
                             char* buffer) noexcept nogil:
    """Make a view's first n rows those that are `step` apart from `first` on.

    Only a column in pieces needs the `buffer`, which has room for n items.
    """
    if column.pieces != NULL:
        locate_rows(column, first, step, n, buffer)
    elif column.data != NULL:
        column.data += first * column.stride
        column.stride *= step
    column.first_position += first * column.position_step
    column.position_step *= step
    if column.mask != NULL:
        column.mask += first * column.mask_stride
        column.mask_stride *= step


cdef inline void pick_items(const char* source, Py_ssize_t stride, const int64_t* indices,
                            Py_ssize_t n, char* out, size_t size) noexcept nogil:
    """Copy the items at n row indices, each of `size` bytes, to contiguous memory."""
    cdef Py_ssize_t i
    for i in range(n):
        memcpy(out + i * size, source + indices[i] * stride, size)


cdef inline void pick_rows(ColumnView* column, const int64_t* indices, Py_ssize_t n, char* values,
                           char* mask) noexcept nogil:
    """Copy the rows at n indices to `values` and `mask`, and make the view one of those copies."""
    if column.itemsize == 4:  # A constant size turns each memcpy into one move.
        pick_items(column.data, column.stride, indices, n, values, 4)
    elif column.itemsize == 8:
        pick_items(column.data, column.stride, indices, n, values, 8)
    elif column.itemsize == 1:
        pick_items(column.data, column.stride, indices, n, values, 1)
    else:
        pick_items(column.data, column.stride, indices, n, values, column.itemsize)
    column.data, column.stride = values, column.itemsize
    if column.mask != NULL:
        pick_items(column.mask, column.mask_stride, indices, n, mask, 1)
        column.mask, column.mask_stride = mask, 1


cdef inline void copy_or_zero(const double* line, Py_ssize_t n, double* out) noexcept nogil:
    """Copy n doubles to `out`, or write n zeros there if `line` is NULL."""
    if line == NULL:
        memset(out, 0, n * sizeof(double))
    elif line != out:
        memcpy(out, line, n * sizeof(double))


cdef inline DD shift_for(const Marginal* marginal, const ColumnView* column,
                         bint has_intercept) noexcept nogil:
    """Return the shift to subtract from a column before it is summed.

    That is the nearest value to the mean that the column could hold, or 0 without an intercept.
    """
    if not has_intercept:
        return dd(0, 0)
    cdef bint wide = column.kind >= FR_INT64 and fabs(marginal.base) >= 2.0 ** 53
    return dd(marginal.base, rint(marginal.rest.hi) if wide else 0)


cdef inline Py_ssize_t offset_of(const Py_buffer* view, Py_ssize_t fit) noexcept nogil:
    """Return the offset in bytes of one fit's first row in an N-D buffer.

    The first dimension holds each fit's rows. The others, in C order, number the fits.
    """
    cdef Py_ssize_t offset = 0
    cdef int dim
    for dim in range(view.ndim - 1, 0, -1):
        offset += fit % view.shape[dim] * view.strides[dim]
        fit //= view.shape[dim]
    return offset


cdef inline ColumnView column_of_fit(Source source, Py_ssize_t fit) noexcept nogil:
    """Return a view of one fit's rows in an N-D source."""
    cdef ColumnView column = source.column
    column.data += offset_of(&source.values, fit)
    if column.mask != NULL:
        column.mask += offset_of(&source.mask, fit)
    return column


cdef inline bint is_native_float64(const ColumnView* view) noexcept nogil:
    """Return whether the column is float64 in native order, with no mask or recoding."""
    return (view.kind == FR_FLOAT64 and not (view.swapped or view.coding) and view.mask == NULL
            and view.pieces == NULL)
