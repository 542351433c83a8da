# The rows of one fit, gathered for a method that reads them many times, and the passes over them.
#
# The usable rows are copied to arrays of doubles. A pass over many of them is cut into tasks of a
# fixed size, whose sums are added in order, so the number of threads never changes a bit.
from libc.math cimport INFINITY, fabs, frexp
from libc.string cimport memcpy, memmove, memset

from ..arith.integers cimport ceil_div
from ..arith.scaling cimport EXPONENT_STEP, scaled_down
from ..read.blocks cimport BlockReader, Segment, load_block, must_stop
from ..runtime.jobs cimport Job, Runner
from ..runtime.scratch cimport Arena, alloc_doubles, arena_alloc
from ..simd.kernels cimport (
    FR_MAX_LANES, FR_MOST_SUMS, FR_ROW_NEGATIVE_WEIGHT, Block, HuberSums, PassLoop, TrialLine,
    WeightedSums, simd,
)
from .select cimport OVERRUN, select_middle

cdef enum:
    SUBTOTAL_ROWS = 1024  # so few that the rounding of a lane's sum stays small
    HIGHEST_EXPONENT = 896  # larger values could overflow when they are split or multiplied


cdef class StepsJob(Job):
    """The base class of a job that posts the steps of one fit as rounds; see `for_each_task`."""

    cdef bint post(self, Runner* runner, Step step, void* context, Py_ssize_t tasks) noexcept nogil:
        """Run a round in which each task calls `step`. Return False if memory ran out."""
        self.step, self.context, self.tasks, self.claimed = step, context, tasks, 0
        return runner.run_round(runner)


cdef void alloc_sample(Sample* sample, Arena* arena, int columns,
                       Py_ssize_t max_rows) noexcept nogil:
    """Allocate a sample's arrays. The `work` arrays are adjacent, and may be used as one."""
    cdef Py_ssize_t length = max_rows + OVERRUN
    cdef double* work = alloc_doubles(arena, 4 * length)
    cdef int c
    sample.column_count = columns
    for c in range(MOST_COLUMNS):
        sample.columns[c] = alloc_doubles(arena, length) if c < columns else NULL
    for c in range(4):
        sample.work[c] = work + c * length if work != NULL else NULL
    sample.parts = <Part*>arena_alloc(arena, (max_rows // TASK_ROWS + 1) * sizeof(Part))
    sample.task_sums = alloc_doubles(arena, FR_MOST_SUMS * ceil_div(max_rows, TASK_ROWS))


cdef inline void append_usable(const BlockReader* reader, const double* values,
                               double* out) noexcept nogil:
    """Copy the values of a block's usable rows. The place after them may be overwritten."""
    cdef Py_ssize_t i, count = 0
    if not reader.has_missing:
        memcpy(out, values, reader.rows * sizeof(double))
        return
    for i in range(reader.rows):
        out[count] = values[i]
        count += reader.block.w[i] != 0


cdef void subtract_median(Sample* sample, int c) noexcept nogil:
    """Merge a column of 64-bit integers with its low halves, as distances from its median."""
    cdef double* values = sample.columns[c]
    cdef double[2] middle
    cdef Py_ssize_t i
    memcpy(sample.work[2], values, sample.n * sizeof(double))
    select_middle(sample.work[2], sample.n, sample.work[3], middle)
    sample.origin[c], sample.low[c], sample.high[c] = middle[0], INFINITY, -INFINITY
    for i in range(sample.n):
        values[i] = (values[i] - middle[0]) + sample.work[c][i]
        sample.low[c] = min(sample.low[c], values[i])
        sample.high[c] = max(sample.high[c], values[i])


cdef void gather(Sample* sample, BlockReader* reader, const Segment* rows, Py_ssize_t start,
                 Py_ssize_t stop, Part* part) noexcept nogil:
    """Copy the usable rows in a range of a segment, with any low halves to the `work` arrays.

    The reader's views are no weights, x, any errors and their correlation, and y.
    """
    cdef const Block* block = &reader.block
    cdef Py_ssize_t kept, view, end = start
    cdef int c
    part.start, reader.row_flags = start, 0
    part.has_low_halves[X] = part.has_low_halves[Y] = False
    for c in range(sample.column_count):
        part.low[c], part.high[c] = INFINITY, -INFINITY
    while start < stop and not must_stop(reader, start - part.start, sample.job):
        kept = load_block(reader, rows, start, stop)
        for c in range(sample.column_count if kept else 0):
            view = 1 if c == X else reader.view_count - 1 if c == Y else c
            if c != CORRELATION or not sample.rows.has_one_correlation:
                append_usable(reader, block.hi + view * block.pitch, sample.columns[c] + end)
            part.low[c] = min(part.low[c], reader.extents[2 * view])
            part.high[c] = max(part.high[c], reader.extents[2 * view + 1])
            if c <= Y and block.has_lo[view]:
                if not part.has_low_halves[c]:
                    memset(sample.work[c] + part.start, 0, (end - part.start) * sizeof(double))
                    part.has_low_halves[c] = True
                append_usable(reader, block.lo + view * block.pitch, sample.work[c] + end)
            elif c <= Y and part.has_low_halves[c]:
                memset(sample.work[c] + end, 0, kept * sizeof(double))
        start, end = start + reader.rows, end + kept
    part.count, part.row_flags = end - part.start, reader.row_flags


cdef inline void close_gap(double* values, const Part* part, Py_ssize_t end) noexcept nogil:
    if end < part.start:
        memmove(values + end, values + part.start, part.count * sizeof(double))


cdef int join_parts(Sample* sample, Py_ssize_t count) noexcept nogil:
    """Make the sample from its gathered parts, and return the FR_ROW_ flags of the other rows.

    An error or a correlation that is out of range is flagged as a negative weight.
    """
    cdef const Part* part
    cdef Py_ssize_t k
    cdef int c, row_flags = 0
    cdef bint has_low_halves
    for c in range(sample.column_count):
        sample.n, sample.low[c], sample.high[c], has_low_halves = 0, INFINITY, -INFINITY, False
        for k in range(count if c <= Y else 0):
            has_low_halves |= sample.parts[k].has_low_halves[c]
        for k in range(count):
            part = &sample.parts[k]
            close_gap(sample.columns[c], part, sample.n)
            if has_low_halves and part.has_low_halves[c]:
                close_gap(sample.work[c], part, sample.n)
            elif has_low_halves:
                memset(sample.work[c] + sample.n, 0, part.count * sizeof(double))
            sample.low[c] = min(sample.low[c], part.low[c])
            sample.high[c] = max(sample.high[c], part.high[c])
            sample.n, row_flags = sample.n + part.count, row_flags | part.row_flags
        if c <= Y:
            sample.origin[c], sample.exponent[c] = 0, 0
        if has_low_halves:
            subtract_median(sample, c)
        for k in range(FR_MAX_LANES):  # Any value that suits every column will do for padding.
            sample.columns[c][sample.n + k] = 0.5
    for k in range(FR_MAX_LANES if sample.rows.has_one_correlation else 0):
        sample.columns[CORRELATION][k] = sample.low[CORRELATION]
    if sample.column_count > CORRELATION and (
            min(sample.low[SIGMA_X], sample.low[SIGMA_Y]) <= 0
            or max(-sample.low[CORRELATION], sample.high[CORRELATION]) >= 1):
        return row_flags | FR_ROW_NEGATIVE_WEIGHT
    return row_flags


cdef inline int exponent_of(double size) noexcept nogil:
    """Return the multiple of EXPONENT_STEP, towards 0, that is nearest the exponent of a value."""
    cdef int exponent = 0
    if not 2.0 ** -60 < size < 2.0 ** 60:
        frexp(size, &exponent)
    return exponent // EXPONENT_STEP * EXPONENT_STEP


cdef double typical_size(Sample* sample, int c) noexcept nogil:
    """Return the median size of those values of a column that are not 0."""
    cdef double[2] middle
    cdef Py_ssize_t i, count = 0
    for i in range(sample.n):
        sample.work[0][count] = fabs(sample.columns[c][i])
        count += sample.columns[c][i] != 0
    select_middle(sample.work[0], count, sample.work[1], middle)
    return middle[0]


cdef void rescale(Sample* sample, bint resists_x, bint resists_y) noexcept nogil:
    """Divide x and y by powers of two, if they are so large or small that products might fail.

    A method that resists the outliers of a variable needs the digits of its typical values, and so
    scales by those. The others scale by the largest value.
    """
    cdef bint[2] resists = [resists_x, resists_y]
    cdef int c, largest, excess = 0
    for c in range(2):
        largest = sample.exponent[c] = exponent_of(max(-sample.low[c], sample.high[c]))
        if largest and resists[c]:
            sample.exponent[c] = exponent_of(typical_size(sample, c))
        # y shares any excess of x, so that a typical slope times the largest x is in range too.
        excess = max(excess, largest + EXPONENT_STEP - sample.exponent[c] - HIGHEST_EXPONENT)
        sample.exponent[c] += excess
        scaled_down(sample.columns[c], sample.n, sample.exponent[c], sample.columns[c])
        scaled_down(&sample.low[c], 1, sample.exponent[c], &sample.low[c])
        scaled_down(&sample.high[c], 1, sample.exponent[c], &sample.high[c])


cdef void for_each_task(Sample* sample, Step step, void* context, Py_ssize_t tasks) noexcept nogil:
    """Call `step` for each task, on several threads if they share this fit.

    After Ctrl-C some tasks may not have run.
    """
    cdef Py_ssize_t task
    if sample.runner != NULL and tasks > 1:
        (<StepsJob>sample.job).post(sample.runner, step, context, tasks)
        return
    for task in range(tasks):
        step(context, task)


cdef void sum_task(void* context, Py_ssize_t task) noexcept nogil:
    cdef Sample* sample = <Sample*>context
    cdef Py_ssize_t start = task * TASK_ROWS, stop = min(start + TASK_ROWS, sample.n)
    cdef double[FR_MOST_SUMS] totals
    memset(totals, 0, sizeof(totals))
    while start < stop:
        sample.loop(&sample.rows, start, min(start + SUBTOTAL_ROWS, stop), totals)
        start += SUBTOTAL_ROWS
    memcpy(sample.task_sums + task * FR_MOST_SUMS, totals, sizeof(totals))


cdef void sum_rows(Sample* sample, PassLoop loop, const TrialLine* line,
                   double* totals) noexcept nogil:
    """Write the FR_MOST_SUMS sums of a loop, whose columns and parameters are in `sample.rows`."""
    cdef Py_ssize_t tasks = ceil_div(sample.n, TASK_ROWS), task
    cdef int k
    sample.loop, sample.rows.line = loop, line[0]
    for_each_task(sample, sum_task, sample, tasks)
    memcpy(totals, sample.task_sums, FR_MOST_SUMS * sizeof(double))
    for task in range(1, tasks):
        for k in range(FR_MOST_SUMS):
            totals[k] += sample.task_sums[task * FR_MOST_SUMS + k]


cdef void residuals_task(void* context, Py_ssize_t task) noexcept nogil:
    cdef Sample* sample = <Sample*>context
    cdef Py_ssize_t start = task * TASK_ROWS
    simd.trial_residuals(&sample.rows.line, sample.columns[X] + start, sample.columns[Y] + start,
                         min(sample.n - start, <Py_ssize_t>TASK_ROWS), sample.is_absolute,
                         sample.work[0] + start, NULL)


cdef void middle_residuals(Sample* sample, const TrialLine* line, bint is_absolute,
                           double* out) noexcept nogil:
    """Write the two middle values of the residuals from a line, or of their absolute values."""
    sample.rows.line, sample.is_absolute = line[0], is_absolute
    for_each_task(sample, residuals_task, sample, ceil_div(sample.n, TASK_ROWS))
    select_middle(sample.work[0], sample.n, sample.work[1], out)


cdef WeightedSums least_squares(Sample* sample, TrialLine* line) noexcept nogil:
    """Set a line to that of least squares, and return the sums about it.

    The line's centre is the mean of x, rounded, so the sum of u is only nearly 0. Each pass refines
    the line of the one before, until the sums no longer cancel.
    """
    cdef double[FR_MOST_SUMS] totals
    cdef const WeightedSums* sums = &(<const HuberSums*>totals).kept
    cdef WeightedSums own
    cdef double u, r, turn
    line[0] = TrialLine(0, 0, sample.columns[Y][0], 0, sample.columns[X][0])
    sample.rows.parameters[0], sample.rows.parameters[1], sample.rows.parameters[2] = INFINITY, 0, 0
    for _ in range(4):
        sum_rows(sample, simd.huber_sums, line, totals)
        u, r = sums.u / sums.w, sums.r / sums.w
        own = centred(sums, u, r)
        turn = own.ur / own.uu
        move_line(line, r - turn * u, turn)
        own.u = sums.w * (u - ((line.centre + u) - line.centre))
        line.centre += u
        own.r, own.ur, own.rr = 0, 0, max(own.rr - turn * own.ur, 0.0)
        if 4 * own.uu >= sums.uu and 4 * own.rr >= sums.rr:
            break
    return own
