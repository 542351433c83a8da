# Converts lists and tuples of Python numbers to arrays, several times as fast as NumPy does.
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.math cimport fabs
from libc.stdint cimport int64_t

cdef object empty, FLOAT64, INT64

from numpy import dtype, empty
FLOAT64, INT64 = dtype("f8"), dtype("i8")

cdef double EXACT_BELOW = 2.0 ** 53


cpdef object as_array(values):
    """Return a list or a tuple of floats and ints as an array, and anything else unchanged.

    The array is int64 if all the values are ints, and otherwise float64. Values that it might not
    hold exactly, and subclasses such as bool, are left to the general conversion.
    """
    if not (type(values) is list or type(values) is tuple) or not values:
        return values
    if type(values[0]) is int and (integers := as_integers(values)) is not None:
        return integers
    cdef Py_ssize_t n = len(values), i = 0
    cdef bint has_int = False, has_large = False
    cdef int overflow = 0
    array = empty(n, FLOAT64)
    cdef double[::1] out = array
    for value in values:
        if i == n:  # Another thread has made the list longer.
            return values
        if type(value) is float:
            out[i] = PyFloat_AS_DOUBLE(value)
        elif type(value) is int:
            out[i], has_int = <double>PyLong_AsLongLongAndOverflow(value, &overflow), True
        else:
            return values
        has_large |= overflow != 0 or fabs(out[i]) >= EXACT_BELOW
        i += 1
    return values if i < n or (has_int and has_large) else array


cdef object as_integers(values):
    """Return the values as an int64 array, or None unless all are ints that fit."""
    cdef Py_ssize_t n = len(values), i = 0
    cdef int overflow = 0
    array = empty(n, INT64)
    cdef int64_t[::1] out = array
    for value in values:
        if i == n or type(value) is not int:
            return None
        out[i] = PyLong_AsLongLongAndOverflow(value, &overflow)
        if overflow:
            return None
        i += 1
    return array if i == n else None
