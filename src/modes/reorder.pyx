# Permuting 8-byte values between the input's order and the order of its segments.
#
# Where keys alternate, each of a group's rows lies on a different page, which the neighbouring
# groups share. So a few groups cross the input together, while those pages are still in the
# processor's translation cache.
cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from ..arith.integers cimport ceil_div
from ..read.blocks cimport Segment
from ..read.key_indexer cimport segment_holding
from ..runtime.jobs cimport Job
from .segments cimport Segments

cdef enum:
    TASK_ROWS = 1 << 18
    GROUPS_TOGETHER = 32
    PAGES_AT_ONCE = 512


cdef inline Py_ssize_t move_up_to(const Segment* whole, Move move, Py_ssize_t first,
                                  Py_ssize_t start, Py_ssize_t stop, size_t end) noexcept nogil:
    """Move a segment's values from position `start` on, until one's input row is `end` or later.

    Return the position at which it stopped, which is at most `stop`.
    """
    cdef size_t row
    while start < stop:
        row = whole.order[start] if whole.order != NULL else whole.long_order[start]
        if row >= end:
            break
        if move.is_inverse:
            memcpy(move.out + row, move.values + start * move.stride, 8)
        else:
            memcpy(move.out + (start - first), move.values + <Py_ssize_t>row * move.stride, 8)
        start += 1
    return start


cdef void reorder(Segments segments, Move move, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Move the values at the positions from `start` up to `stop` in the segments' order."""
    cdef const int64_t* bounds = &segments.bounds[0]
    cdef Segment whole = segments.whole
    cdef Py_ssize_t first = start, count, longest, steps, step, end, k
    cdef Py_ssize_t[GROUPS_TOGETHER] cursors, stops
    bounds += segment_holding(bounds, segments.count, start)
    while start < stop:
        count = longest = 0
        while start < stop and count < GROUPS_TOGETHER:
            cursors[count], stops[count] = start, min(bounds[1], stop)
            start, longest = stops[count], max(longest, stops[count] - start)
            count, bounds = count + 1, bounds + 1
        steps = ceil_div(longest, PAGES_AT_ONCE)
        for step in range(1, steps + 1):
            end = min(step * ceil_div(whole.count, steps), whole.count)
            for k in range(count):
                cursors[k] = move_up_to(&whole, move, first, cursors[k], stops[k], end)


@cython.final
cdef class ReorderJob(Job):
    """Permutes `values` into `out`, in the segments' order or, if `is_inverse`, back again.

    Both have shape (series, rows). Entries of `out` that no segment accounts for are left alone.
    """

    cdef Segments segments
    cdef const int64_t[:, :] values
    cdef int64_t[:, ::1] out
    cdef bint is_inverse
    cdef Py_ssize_t length, parts

    def __cinit__(self, Segments segments not None, const int64_t[:, :] values not None,
                  int64_t[:, ::1] out not None, bint is_inverse):
        if not (values.shape[0] == out.shape[0] and segments.arrays[1] is not None
                and values.shape[1] == out.shape[1] == segments.whole.count):
            raise ValueError("each series needs a value and a place for each row of an order")
        self.segments, self.values, self.out, self.is_inverse = segments, values, out, is_inverse
        self.length = segments.bounds[segments.count]
        self.parts = ceil_div(self.length, TASK_ROWS)
        self.tasks, self.cost = self.parts * out.shape[0], 2 * self.length * out.shape[0]

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        cdef Py_ssize_t series = task // self.parts, start = task % self.parts * TASK_ROWS
        cdef Move move = Move(<const char*>&self.values[series, 0], self.values.strides[1],
                              &self.out[series, 0 if self.is_inverse else start], self.is_inverse)
        reorder(self.segments, move, start, min(start + TASK_ROWS, self.length))
        return 0
