# The rows of each group, as a segment.
#
# If the keys are sorted, a segment is a range of the input. Otherwise it is a range of an order: a
# list of the row numbers, sorted by group.
cimport cython
from libc.stdint cimport int64_t, uint32_t

from ..arith.integers cimport ceil_div
from ..read.blocks cimport Segment, whole_rows
from ..read.keys cimport KEY_DOUBLES, LOOK_AHEAD, KeyBlock, Keys, Ranks
from ..read.rows cimport BLOCK_ROWS
from ..runtime.jobs cimport Job
from ..runtime.scratch cimport SCRATCH_PADDING, take_scratch
from ..simd.kernels cimport fr_prefetch

from numpy import zeros


cdef enum:
    CACHED_GROUPS = 4096  # so many groups can each keep a cache line of the order in cache


@cython.final
cdef class Segments:
    """Segment k is the positions from bounds[k] up to bounds[k + 1], in the input or `order`.

    `order` is None, or an array of row numbers as uint32 or int64.
    """

    def __cinit__(self, Py_ssize_t rows, const int64_t[::1] bounds not None, order=None):
        cdef Py_ssize_t k
        self.bounds, self.count, self.whole = bounds, bounds.shape[0] - 1, whole_rows(rows)
        self.arrays = bounds.base, order
        if order is not None and len(order) > rows:
            raise ValueError("an order cannot have more rows than the input")
        if order is not None and len(order) and order.itemsize == 4:
            self.order = order
            self.whole.order = &self.order[0]
        elif order is not None and len(order):
            self.long_order = order
            self.whole.long_order = &self.long_order[0]
        if self.count < 0 or bounds[0] < 0 or bounds[self.count] > (
                rows if order is None else len(order)):
            raise ValueError("the bounds are not among the rows")
        for k in range(self.count):
            if bounds[k] > bounds[k + 1]:
                raise ValueError("the input changed while it was being fitted")
            self.longest = max(self.longest, bounds[k + 1] - bounds[k])

    @property
    def rows(self):
        return self.whole.count

    cdef Segment at(self, Py_ssize_t k) noexcept nogil:
        """Return segment k."""
        cdef Segment rows = self.whole
        rows.start, rows.count = self.bounds[k], self.bounds[k + 1] - self.bounds[k]
        return rows


@cython.final
cdef class OrderJob(Job):
    """Sorts the row numbers by group, with a parallel counting sort that is stable.

    `cursors` has shape (tasks, groups). The first run counts each task's rows of each group into
    it. Turn those counts into first positions in the order, call `select_output`, and run it again.
    """

    cdef Keys keys
    cdef Ranks ranks
    cdef int64_t[:, ::1] cursors
    cdef uint32_t[::1] order
    cdef int64_t[::1] long_order
    cdef Py_ssize_t length  # the order's length; 0 during the run that counts
    cdef size_t address, itemsize

    def __cinit__(self, Keys keys not None, Ranks ranks not None, int64_t[:, ::1] cursors not None):
        if cursors.shape[1] != ranks.count:
            raise ValueError("each task needs a count for each group")
        self.keys, self.ranks, self.cursors = keys, ranks, cursors
        self.tasks, self.cost = cursors.shape[0] if ranks.count else 0, 4 * keys.n
        self.scratch_doubles = KEY_DOUBLES + BLOCK_ROWS + SCRATCH_PADDING

    def select_output(self, order):
        """Prepare the second run, which writes the row numbers to `order`, of uint32 or int64."""
        self.address, self.itemsize = order.ctypes.data, order.itemsize
        self.length, self.claimed = len(order), 0
        if self.itemsize == 8:
            self.long_order = order
        else:
            self.order = order

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        """Count one task's rows of each group or, in the second run, write them to the order."""
        cdef int64_t* groups = <int64_t*>take_scratch(&scratch, BLOCK_ROWS)
        cdef int64_t* cursors = &self.cursors[task, 0]
        cdef Py_ssize_t rows_per_task = ceil_div(self.keys.n, self.tasks), n, k
        cdef Py_ssize_t start = task * rows_per_task, stop = min(start + rows_per_task, self.keys.n)
        cdef KeyBlock block
        cdef int64_t group, ahead
        cdef size_t address = self.address, itemsize = self.itemsize, length = self.length
        cdef bint is_far = self.ranks.count > CACHED_GROUPS
        while start < stop and not self.is_stopped():
            n = min(stop - start, <Py_ssize_t>BLOCK_ROWS)
            block = self.keys.read(start, n, scratch)
            self.ranks.index_rows(&block, n, 0, self.ranks.count, groups)
            for k in range(n):  # Replace each row's group by its position in the order.
                group = groups[k]
                if group >= 0:
                    groups[k] = cursors[group]
                    cursors[group] += 1
            if length:
                for k in range(n):
                    if is_far:
                        ahead = groups[min(k + 2 * LOOK_AHEAD, n - 1)]
                        fr_prefetch(<void*>(address + itemsize * ahead))
                    # The row has no key, or another thread has changed it.
                    if <size_t>groups[k] >= length:
                        continue
                    if itemsize == 8:
                        (<int64_t*>address)[groups[k]] = start + k
                    else:
                        (<uint32_t*>address)[groups[k]] = <uint32_t>(start + k)
            start += n
        return 0


def number_within_groups(int64_t[::1] indexes not None, Py_ssize_t groups):
    """Replace each row's group with its position in that group, or with 0 if it is in none."""
    cdef int64_t[::1] counts = zeros(groups, "i8")
    cdef int64_t group
    cdef Py_ssize_t i
    with nogil:
        for i in range(indexes.shape[0]):
            group, indexes[i] = indexes[i], 0
            if 0 <= group < groups:
                indexes[i] = counts[group]
                counts[group] += 1
