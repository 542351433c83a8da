# Quick screens for a column whose values differ so vastly in size that a fit may lose the small
# ones. fastreg/_engine/lost_digits.py has the full test.
from libc.math cimport INFINITY, fabs

from .columns cimport ColumnView, Source, read_column

cdef double TINY_RATIO = 1e-10  # of a value to the largest

TINY, SAMPLED_ROWS = TINY_RATIO, SAMPLE


cdef enum:
    SAMPLE = 64
    BLOCK = 256


cdef struct Magnitudes:
    double least, largest  # among the finite values that are not 0


cdef Magnitudes magnitudes_of(const ColumnView* column, Py_ssize_t rows) noexcept nogil:
    cdef double[BLOCK] hi, lo, least, largest
    cdef double[2 * BLOCK] raw
    cdef Magnitudes found = Magnitudes(INFINITY, 0)
    cdef Py_ssize_t start = 0, width = min(rows, <Py_ssize_t>BLOCK), n, i
    cdef const double* values
    cdef double size, low, high
    for i in range(width):
        least[i], largest[i] = INFINITY, 0
    while start < rows:
        n = min(rows - start, width)
        values = read_column(column, start, n, False, hi, lo, <char*>raw).hi
        for i in range(n):  # in this form, compilers vectorise it
            size = fabs(values[i])
            low, high = size if size > 0 else INFINITY, size if size < INFINITY else 0
            least[i] = low if low < least[i] else least[i]
            largest[i] = high if high > largest[i] else largest[i]
        start += n
    for i in range(width):
        found = Magnitudes(min(found.least, least[i]), max(found.largest, largest[i]))
    return found


cdef bint has_tiny_value(ColumnView column, Py_ssize_t rows, double largest) noexcept nogil:
    """Return whether a sample of an unmasked column has a nonzero value far below `largest`."""
    cdef Py_ssize_t step = (rows + SAMPLE - 1) // SAMPLE
    column.stride *= step
    return magnitudes_of(&column, (rows + step - 1) // step).least < TINY_RATIO * largest


def magnitudes(Source source not None):
    """Return the least and the largest size among a 1-D column's finite, nonzero values."""
    cdef Magnitudes found
    with nogil:
        found = magnitudes_of(&source.column, source.values.shape[0])
    return found.least, found.largest
