# The derivatives of lines and polynomials in full windows of rows, where x is the rows' position.
#
# All that depends on x alone is then the same for every window. simd/even_windows.h has the loops.
cimport cython
from libc.math cimport NAN, fabs

from ..arith.integers cimport ceil_div, round_up
from ..model.layout cimport fill
from ..read.columns cimport (
    ColumnSlice, ColumnView, Source, check_sources, column_of_fit, copy_or_zero, read_column,
)
from ..runtime.jobs cimport MIN_TASKS, Job
from ..runtime.scratch cimport SCRATCH_PADDING, take_scratch
from ..simd.kernels cimport FR_FILTER_VECTORS, FR_MAX_LANES, FR_ROW_MASKED, fr_row_flags, simd

cdef enum:
    SPAN_ROWS = 1024  # about as many windows go to the vector loops at a time
    TASK_ROWS = 1 << 18

LONGEST_EVEN_WINDOW = 1 << 14  # A longer one's scratch memory would outgrow the cache.
cdef double LARGEST_VALUE = 1e280  # The sums of a window of larger values may overflow.


# One thread's scratch memory. Each array has room for the rows of one span of windows.
cdef struct EvenSpace:
    double* rows
    double* low_halves
    double* raw
    double* lanes
    double* solved


@cython.final
cdef class EvenWindowsJob(Job):
    """Writes each line's slope or, given filters, the output of each of them for each window.

    A window that is not full, or that holds a row which is not finite, gives NaN. So does one that
    holds a value which is too large, or is an integer that needs two doubles. In that case the job
    `has_skipped` some windows.
    """

    cdef Source y
    cdef const double[:, ::1] taps
    cdef double[:, ::1] out
    cdef Py_ssize_t rows, series, window, lead, span, capacity
    cdef Py_ssize_t task_rows, tasks_per_series, series_per_task
    cdef readonly bint has_skipped

    def __cinit__(self, Source y not None, Py_ssize_t window, Py_ssize_t lead,
                  const double[:, ::1] taps, double[:, ::1] out not None):
        """Take y, of shape (rows, ...). The window of row i ends at row i + lead.

        `taps` is None or has shape (filters, window), and `out` has shape (filters, series * rows).
        """
        self.y, self.window, self.lead, self.taps, self.out = y, window, lead, taps, out
        self.rows, self.series = y.values.shape[0], check_sources([None, y], 2)
        if (not -1 <= lead < window <= self.rows or window < 2
                or out.shape[0] != (1 if taps is None else taps.shape[0])
                or out.shape[1] != self.series * self.rows
                or (taps is not None and taps.shape[1] != window)):
            raise ValueError("the window, the filters and the output do not match")
        self.cost = 2 * out.shape[1]
        if taps is None:
            self.span = round_up(min(self.rows, <Py_ssize_t>SPAN_ROWS), simd.lanes * window)
        else:
            self.span = round_up(min(self.rows, <Py_ssize_t>SPAN_ROWS),
                                 FR_FILTER_VECTORS * FR_MAX_LANES)
            self.cost *= 1 + out.shape[0] * window // 16
        self.task_rows = round_up(min(out.shape[1] // MIN_TASKS + 1, <Py_ssize_t>TASK_ROWS),
                                  self.span)
        self.tasks_per_series = ceil_div(self.rows, self.task_rows)
        self.series_per_task = max(1, self.task_rows // self.rows)
        self.tasks = self.tasks_per_series * ceil_div(self.series, self.series_per_task)
        self.capacity = self.span + simd.lanes * window
        self.scratch_doubles = 6 * self.capacity + 5 * SCRATCH_PADDING

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        """Fit the windows of one range of rows, for a range of series."""
        cdef Py_ssize_t first = task // self.tasks_per_series * self.series_per_task, series, start
        cdef Py_ssize_t first_row = task % self.tasks_per_series * self.task_rows
        cdef const double* rows
        cdef ColumnView column
        cdef EvenSpace space
        cdef int row_flags = 0
        space.rows = take_scratch(&scratch, self.capacity)
        space.low_halves = take_scratch(&scratch, self.capacity)
        space.raw = take_scratch(&scratch, 2 * self.capacity)
        space.lanes = take_scratch(&scratch, self.capacity)
        space.solved = take_scratch(&scratch, self.capacity)
        for series in range(first, min(first + self.series_per_task, self.series)):
            column, start = column_of_fit(self.y, series), first_row
            while start < min(first_row + self.task_rows, self.rows):
                rows = self.read_span(&column, start, &space, &row_flags)
                self.solve_span(rows, series * self.rows + start, min(self.span, self.rows - start),
                                &space)
                start += self.span
        return row_flags & ~FR_ROW_MASKED

    cdef const double* read_span(self, const ColumnView* column, Py_ssize_t start, EvenSpace* space,
                                 int* row_flags) noexcept nogil:
        """Return the rows of the windows from `start` on, with NaN beyond the ends of the series.

        One more row is read, so that the last is checked even if it is in no window.
        """
        cdef Py_ssize_t first = start + self.lead + 1 - self.window, total = self.span + self.window
        cdef Py_ssize_t skip = max(-first, 0), n = min(first + total, self.rows) - first - skip, i
        cdef double* own = space.rows + skip
        cdef ColumnSlice part = read_column(column, first + skip, n, False, own, space.low_halves,
                                            <char*>space.raw)
        cdef bint is_plain = part.lo == NULL and simd.in_safe_range(part.hi, n)
        if is_plain and n == total:
            return part.hi
        copy_or_zero(part.hi, n, own)
        fill(space.rows, skip, NAN)
        fill(own + n, total - skip - n, NAN)
        if not is_plain:
            for i in range(n):
                if own[i] - own[i] != 0:
                    row_flags[0] |= fr_row_flags(0, own[i], 1)
                elif fabs(own[i]) > LARGEST_VALUE or (part.lo != NULL and part.lo[i] != 0):
                    own[i], self.has_skipped = NAN, True
        return space.rows

    cdef void solve_span(self, const double* rows, Py_ssize_t at, Py_ssize_t count,
                         EvenSpace* space) noexcept nogil:
        """Write the results of the first `count` windows of a span, from index `at` on."""
        cdef Py_ssize_t lane_rows = self.span // simd.lanes, k
        cdef double* target
        for k in range(self.out.shape[0]):
            target = &self.out[k, at] if count == self.span else space.raw
            if self.taps is None:
                simd.transpose(rows, lane_rows, simd.lanes, lane_rows + self.window - 1,
                               space.lanes, simd.lanes)
                simd.even_slopes(space.lanes, self.window, lane_rows // self.window, space.solved,
                                 rows + self.span + self.window)
                simd.transpose(space.solved, simd.lanes, lane_rows, simd.lanes, target, lane_rows)
            else:
                simd.even_filter(rows, &self.taps[k, 0], self.window, self.span, target)
            copy_or_zero(target, count, &self.out[k, at])
