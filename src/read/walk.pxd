from libc.stdint cimport int32_t, int64_t, uint8_t

from ..runtime.jobs cimport Job
from .blocks cimport BlockReader, Segment, inspect_views, stretch_of
from .columns cimport ColumnView
from .keys cimport Keys, Ranks


cdef struct Cursor:
    # Rows start to start + n of the views. Each one's group may be read LOOK_AHEAD past the end.
    const ColumnView* views
    Py_ssize_t start, n
    int64_t* groups
    const void* next_keys  # to prefetch, if the views are the input's own; else NULL
    # The rest is the walk's own.
    Py_ssize_t task, next
    ColumnView* own_views
    char* own_hand
    double* scratch


cdef struct Strand:
    # A column's values, or its mask; and where a hand holds them.
    const char* data
    Py_ssize_t stride, itemsize, offset


cdef class GroupScanJob(Job):
    cdef list sources
    cdef Keys keys
    cdef Ranks ranks
    cdef uint8_t[:, ::1] views, strands  # a ColumnView or a Strand in each row
    cdef const uint8_t* wanted  # NULL, or for each group whether this walk needs its rows
    cdef const int64_t[:, ::1] cuts  # without waves, the bounds of each task's groups and rows
    cdef uint8_t[:, :, ::1] hands  # of two waves
    cdef Py_ssize_t hand_rows, hand_bytes, piles, wave, waves, takers, walk_doubles
    cdef Py_ssize_t parts, part_rows, finished_at_once
    cdef int shift
    cdef bint is_finishing

    cdef void restart(self) noexcept nogil
    cdef bint next_round(self) noexcept nogil
    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil
    cdef bint next_rows(self, Cursor* cursor) noexcept nogil
    cdef int take_rows(self, Cursor* cursor, double* scratch) noexcept nogil
    cdef void finish_groups(self, Py_ssize_t first, Py_ssize_t stop, double* scratch) noexcept nogil

    cdef int plan_waves(self, Py_ssize_t threads, Py_ssize_t hands_each) except -1
    cdef Py_ssize_t hands_in(self, Py_ssize_t wave) noexcept nogil
    cdef bint number(self, Cursor* cursor, Py_ssize_t start, Py_ssize_t n) noexcept nogil
    cdef void deal(self, Cursor* cursor, Py_ssize_t start, Py_ssize_t n, bint has_all,
                   char* hand) noexcept nogil
    cdef void pick_up(self, Cursor* cursor, const char* hand, Py_ssize_t pile) noexcept nogil
    cdef void next_in_place(self, Cursor* cursor) noexcept nogil
    cdef void next_dealt(self, Cursor* cursor) noexcept nogil


cdef inline int32_t* pile_bounds(const char* hand) noexcept nogil:
    return <int32_t*>hand


cdef inline Segment aim_at_rows(BlockReader* reader, const Cursor* cursor) noexcept nogil:
    if reader.views != cursor.views:
        reader.views = <ColumnView*>cursor.views
        inspect_views(reader)
    return stretch_of(cursor.start + cursor.n, cursor.start, cursor.n)
