# Group keys, and the table that finds their ranks. See keys.pyx.
cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from .rows cimport BLOCK_ROWS

cdef enum:
    KEY_DOUBLES = 3 * BLOCK_ROWS + BLOCK_ROWS // 8  # the scratch that `Keys.read` needs
    LOOK_AHEAD = 16  # rows between prefetching a table's entry and using it


# The keys of some consecutive rows.
cdef struct KeyBlock:
    const int64_t* keys
    const uint8_t* is_null  # NULL, or set for the rows that have no key


cdef struct Slot:
    int64_t key
    int64_t number  # counts from 1; 0 in an empty slot


# A hash table of 2^bits slots with open addressing. It is kept at most half full.
cdef struct KeyMap:
    Slot* slots
    int bits
    int64_t count


@cython.final
cdef class Keys:
    cdef list sources
    cdef uint8_t[:, ::1] columns  # a ColumnView in each row
    cdef const uint64_t[::1] lowest, factors
    cdef Py_ssize_t count
    cdef readonly Py_ssize_t n

    cdef KeyBlock read(self, Py_ssize_t start, Py_ssize_t n, double* scratch) noexcept nogil
    cdef KeyBlock read_at(self, const int64_t* indices, Py_ssize_t start, Py_ssize_t n,
                          double* scratch) noexcept nogil


@cython.final
cdef class Ranks:
    cdef const int64_t[::1] distinct
    cdef Py_ssize_t count
    cdef bint is_direct
    cdef int32_t[::1] direct  # the rank at key - lowest, for keys that are close but have holes
    cdef KeyMap table  # for keys that are far apart

    cdef bint index_rows(self, const KeyBlock* block, Py_ssize_t n, Py_ssize_t first,
                         Py_ssize_t stop, int64_t* groups) noexcept nogil
