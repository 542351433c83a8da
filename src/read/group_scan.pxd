# The base class of jobs that visit each group's rows in order. See group_scan.pyx.
from libc.stdint cimport int32_t, int64_t, uint8_t

from ..runtime.jobs cimport Job
from .blocks cimport BlockReader, Segment, inspect_views, row_range
from .columns cimport ColumnView
from .keys cimport Keys, Ranks


# A task's position in the scan. Its current rows are `start` up to start + n of the views. `groups`
# has the group of each, and may be read LOOK_AHEAD entries past the end.
cdef struct ScanCursor:
    const ColumnView* views
    Py_ssize_t start, n
    int64_t* groups
    const void* next_keys  # the next keys, to prefetch; NULL if the rows are copies
    # The rest is private to the scan.
    Py_ssize_t task, next
    ColumnView* own_views
    char* own_chunk
    double* scratch


# The values or the mask of one column, and the offset at which a chunk holds its copy.
cdef struct ColumnBuffer:
    const char* data
    Py_ssize_t stride, itemsize, offset


cdef class GroupScanJob(Job):
    cdef list sources
    cdef Keys keys
    cdef Ranks ranks
    cdef uint8_t[:, ::1] views, column_buffers  # a ColumnView or a ColumnBuffer in each row
    cdef const uint8_t* wanted  # NULL, or for each group whether this scan needs its rows
    # Without partitioning, each task's first group, last group + 1, first row and last row + 1.
    cdef const int64_t[:, ::1] task_bounds
    cdef uint8_t[:, :, ::1] chunks  # the buffers of two batches, in shape (2, chunks, bytes)
    cdef Py_ssize_t chunk_rows, chunk_bytes, partitions, batch, batches, consumers, scan_doubles
    cdef Py_ssize_t parts, part_rows, groups_per_finish_task
    cdef int group_bits  # a group's partition is (group >> group_bits) % partitions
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
    """Return the array at the start of a chunk, which says where each partition's rows begin."""
    return <int32_t*>chunk


cdef inline Segment bind_to_rows(BlockReader* reader, const ScanCursor* cursor) noexcept nogil:
    """Point a block reader at the cursor's views, and return the cursor's rows as a segment."""
    if reader.views != cursor.views:
        reader.views = <ColumnView*>cursor.views
        inspect_views(reader)
    return row_range(cursor.start + cursor.n, cursor.start, cursor.n)
