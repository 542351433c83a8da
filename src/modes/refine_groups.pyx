# The second pass of a line by group, for the groups whose float64 sums were not accurate enough.
#
# Their rows are buffered into short blocks, which are summed by the same method as a single line.
cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from ..arith.double_double cimport dd
from ..arith.moments cimport Moments, clear_moments, merge, moments_doubles
from ..line.block cimport block_moments
from ..read.keys cimport LOOK_AHEAD
from ..read.rows cimport BUFFERS_PER_ROW, Reader, init_reader
from ..simd.kernels cimport FR_PANEL, Rows, fr_prefetch, simd
from .groups cimport LineGroupScan, low_half

cdef enum:
    BUFFERED_ROWS = 48


# One group's buffer. From `offset` on, the pool has room for `capacity` rows of `width` values. For
# a group of several blocks, the moments of the blocks so far come next.
cdef struct GroupBuffer:
    Py_ssize_t offset
    int32_t count, capacity


@cython.final
cdef class RefineGroupsJob(LineGroupScan):
    """Fits the groups that a `SumGroupsJob` left unsolved. Call `prepare` before running it."""

    cdef GroupBuffer[::1] buffer
    cdef uint8_t[::1] blocks  # for each group: 0 if it is solved, 1 if it has one block, or else 2
    cdef double[::1] pool
    cdef int width

    def __cinit__(self, *_):
        self.width = 5 if self.x_is_wide or self.y_is_wide else 2 + self.is_weighted
        self.buffer = <GroupBuffer[:self.room]>self.zeroed(self.room * sizeof(GroupBuffer))
        self.blocks = <uint8_t[:self.room]>self.zeroed(self.room)

    def prepare(self, LineGroupScan summed not None):
        """Allocate a buffer for each group that the first pass left unsolved."""
        cdef Py_ssize_t group, size = 0
        if summed.store is not self.store or isinstance(summed, RefineGroupsJob) or self.parts > 1:
            raise ValueError("the two passes must share a store, and this one have one part")
        self.moments_array = summed.moments_array
        for group in range(self.ranks.count):
            if summed.is_unsolved[group]:
                self.blocks[group] = 2 if summed.subtotals[group].n > BUFFERED_ROWS else 1
                self.buffer[group].capacity = <int32_t>min(summed.subtotals[group].n,
                                                           <uint64_t>BUFFERED_ROWS)
                self.buffer[group].offset = size
                size += self.doubles_for(group)
        self.wanted = &self.blocks[0]
        self.pool = <double[:size + 1]>self.zeroed((size + 1) * sizeof(double))

    cdef inline Moments* total_of(self, const GroupBuffer* buffer) noexcept nogil:
        """Return the moments that follow the buffer of a group of several blocks."""
        return <Moments*>&self.pool[buffer.offset + self.width * BUFFERED_ROWS]

    cdef inline Py_ssize_t doubles_for(self, Py_ssize_t group) noexcept nogil:
        """Return how many doubles of the pool a group needs."""
        return (self.buffer[group].capacity * self.width
                + (self.blocks[group] - 1) * moments_doubles())

    cdef int add_rows(self, const Rows* block, const int64_t* groups,
                      const void* next_keys) noexcept nogil:
        """Append each usable row to its group's buffer, and sum any buffer that fills up.

        The first pass has already reported the row flags, so it returns 0.
        """
        cdef GroupBuffer* buffer
        cdef double* slot
        cdef double x, y, w
        cdef Py_ssize_t k
        for k in range(block.n):
            fr_prefetch(&self.buffer[groups[k + LOOK_AHEAD]])
            buffer = &self.buffer[groups[k + LOOK_AHEAD // 2]]
            fr_prefetch(&self.pool[buffer.offset + buffer.count * self.width])
            buffer = &self.buffer[groups[k]]
            x, y, w = block.x[k], block.y[k], block.w[k] if block.w else 1
            if buffer.count == buffer.capacity or not (w > 0 and x - x == y - y):
                continue
            slot = &self.pool[buffer.offset + buffer.count * self.width]
            slot[0], slot[1] = x, y
            if self.width > 2:
                slot[2] = w
            if self.width > 3:
                slot[3], slot[4] = low_half(block.x_lo, k), low_half(block.y_lo, k)
            buffer.count += 1
            if buffer.count == buffer.capacity and self.blocks[groups[k]] == 2:
                self.sweep(buffer, self.total_of(buffer))
        return 0

    cdef void sweep(self, GroupBuffer* buffer, Moments* total) noexcept nogil:
        """Merge the moments of a buffer's rows into `total`, and empty the buffer."""
        cdef double[BUFFERS_PER_ROW * BUFFERED_ROWS] memory
        cdef Reader reader
        cdef Moments block
        if buffer.count == 0:
            return
        init_reader(&reader, memory, BUFFERED_ROWS)
        # The reader's arrays lie in the same order as a buffered row: x, y, w, x_lo, y_lo.
        simd.transpose(&self.pool[buffer.offset], self.width, buffer.count, self.width,
                       reader.buffers.x, BUFFERED_ROWS)
        reader.rows, reader.x_origin, reader.y_origin = reader.buffers, dd(0, 0), dd(0, 0)
        reader.rows.n, buffer.count = buffer.count, 0
        if not self.is_weighted:
            reader.rows.w = NULL
        if not self.x_is_wide:
            reader.rows.x_lo = NULL
        if not self.y_is_wide:
            reader.rows.y_lo = NULL
        block_moments(&reader, total, &block)
        merge(total, &block)

    cdef void finish_groups(self, Py_ssize_t first, Py_ssize_t stop,
                            double* scratch) noexcept nogil:
        """Sum the last rows of a range of groups, and store their lines or their moments."""
        cdef Moments total
        cdef Py_ssize_t group
        for group in range(first, stop):
            if group % FR_PANEL == 0 and self.is_stopped():
                return
            if self.blocks[group]:
                clear_moments(&total)
                if self.blocks[group] == 2:
                    total = self.total_of(&self.buffer[group])[0]
                self.sweep(&self.buffer[group], &total)
                if self.moments_array is not None:
                    merge(<Moments*>&self.moments_array[group, 0], &total)
                else:
                    self.store.put_moments(&total, &self.store.lines, group)
