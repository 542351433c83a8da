from libc.stdint cimport int32_t, int64_t, uint8_t

from ..runtime.jobs cimport Job
from .blocks cimport BlockReader, Segment, inspect_views, row_range
from .columns cimport ColumnView
from .keys cimport Keys, Ranks


cdef struct ScanCursor:
    # Rows start to start + n of the views. Each one's group may be read LOOK_AHEAD past the end.
    const ColumnView* views
    Py_ssize_t start, n
    int64_t* groups
    const void* next_keys  # to prefetch, if the views are the input's own; else NULL
    # The rest is the walk's own.
    Py_ssize_t task, next
    ColumnView* own_views
    char* own_chunk
    double* scratch


cdef struct ColumnBuffer:
    # A column's values, or its mask; and where a hand holds them.
    const char* data
    Py_ssize_t stride, itemsize, offset


cdef class GroupScanJob(Job):
    cdef list sources
    cdef Keys keys
    cdef Ranks ranks
    cdef uint8_t[:, ::1] views, column_buffers  # a ColumnView or a Strand in each row
    cdef const uint8_t* wanted  # NULL, or for each group whether this walk needs its rows
    # without waves, the bounds of each task's groups and rows
    cdef const int64_t[:, ::1] task_bounds
    cdef uint8_t[:, :, ::1] chunks  # of two waves
    cdef Py_ssize_t chunk_rows, chunk_bytes, partitions, batch, batches, consumers, scan_doubles
    cdef Py_ssize_t parts, part_rows, groups_per_finish_task
    cdef int group_bits
    cdef bint is_finishing

    cdef void restart(self) noexcept nogil
    cdef bint next_round(self) noexcept nogil
    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil
    cdef bint next_rows(self, ScanCursor* cursor) noexcept nogil
    cdef int consume_rows(self, ScanCursor* cursor, double* scratch) noexcept nogil
    cdef void finish_groups(self, Py_ssize_t first, Py_ssize_t stop, double* scratch) noexcept nogil

    cdef int plan_batches(self, Py_ssize_t threads, Py_ssize_t chunks_per_thread) except -1
    cdef Py_ssize_t chunks_in(self, Py_ssize_t batch) noexcept nogil
    cdef bint index_rows(self, ScanCursor* cursor, Py_ssize_t start, Py_ssize_t n) noexcept nogil
    cdef void partition_rows(self, ScanCursor* cursor, Py_ssize_t start, Py_ssize_t n, bint has_all,
                             char* chunk) noexcept nogil
    cdef void collect_partition(self, ScanCursor* cursor, const char* chunk,
                                Py_ssize_t partition) noexcept nogil
    cdef void next_in_place(self, ScanCursor* cursor) noexcept nogil
    cdef void next_partitioned(self, ScanCursor* cursor) noexcept nogil


cdef inline int32_t* partition_bounds(const char* chunk) noexcept nogil:
    return <int32_t*>chunk


cdef inline Segment bind_to_rows(BlockReader* reader, const ScanCursor* cursor) noexcept nogil:
    if reader.views != cursor.views:
        reader.views = <ColumnView*>cursor.views
        inspect_views(reader)
    return row_range(cursor.start + cursor.n, cursor.start, cursor.n)
