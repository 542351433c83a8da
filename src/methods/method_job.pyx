# The job that fits lines by a method other than least squares: one, along an axis or by group.
cimport cython
from libc.math cimport NAN
from libc.stdint cimport int8_t, int64_t, uint8_t
from libc.string cimport memcpy, memset

from ..arith.double_double cimport DD, dd, dd_add, dd_ldexp, fast_ldexp
from ..arith.integers cimport ceil_div
from ..arith.moments cimport status_of_rows
from ..line.solution cimport Solution, Units, units_of
from ..line.solve cimport SolvedLine, fail_line, set_intercept
from ..line.store cimport LineStore
from ..modes.segments cimport Segments
from ..read.blocks cimport BlockReader, Segment, alloc_reader
from ..read.columns cimport Source, check_sources, column_of_fit
from ..runtime.jobs cimport MIN_TASKS, Runner
from ..runtime.scratch cimport Arena, arena_alloc, cache_aligned
from ..simd.kernels cimport (
    FR_CONSTANT_X, FR_DIGITS_LOST, FR_FLOAT16, FR_FLOAT32, FR_FLOAT64, FR_MISSING_VALUES, FR_OK,
    FR_ROW_NEGATIVE_WEIGHT,
)
from .deming cimport deming
from .huber cimport huber
from .rank_lines cimport passing_bablok, theil_sen
from .sample cimport (
    CORRELATION, MOST_COLUMNS, MOST_NUMBERS, NOT_CONVERGED, TASK_ROWS, Estimate, Sample, StepsJob,
    X, Y, alloc_sample, gather, input_zero, join_parts, rescale, slope_of,
)
from .slope_order cimport alloc_order
from .york cimport york

from numpy import empty, zeros

cdef enum:
    THEIL_SEN, PASSING_BABLOK, HUBER, DEMING, YORK

cdef enum:
    TASK_COST = 2_000_000

# The name of each method, and the cost of one of its rows.
cdef dict COSTS = {"theil_sen": 200, "passing_bablok": 250, "huber": 30, "deming": 8, "york": 20}


cdef inline double epsilon_of(int kind) noexcept nogil:
    """Return the relative rounding of a type of column."""
    if kind == FR_FLOAT32:
        return 2.0 ** -23
    return 2.0 ** -10 if kind == FR_FLOAT16 else 2.0 ** -52 if kind == FR_FLOAT64 else 0


@cython.final
cdef class MethodJob(StepsJob):
    """Fits each segment of each series. Fit k is of segment k // series and series k % series.

    Threads share out the fits or, if there is only one, the passes over its rows. Each fit's line
    goes to the store, and its `status` and the method's own `numbers` stay here.
    """

    cdef int method, columns
    cdef double parameter
    cdef list sources
    cdef void* addresses[MOST_COLUMNS]  # of each Source, for use without the GIL
    cdef Segments segments
    cdef LineStore store
    cdef Units units
    cdef Py_ssize_t series, fits, per_task, reader_bytes
    cdef uint8_t[::1] memory_of_one  # the sample of a single fit, if threads may share it
    cdef int8_t[::1] status
    cdef double[:, ::1] numbers, kept, origins
    cdef int64_t[::1] starts, counts
    cdef readonly Solution solution  # the line of a single fit, with its range of x

    def __cinit__(self, str method not None, double parameter, sources, Segments segments not None,
                  LineStore store not None, ticks, Py_ssize_t number_count, bint keeps_rows):
        """Take x, York's sigma_x, sigma_y and correlation, and y, all of one shape (rows, ...).

        `parameter` is an interval's normal quantile, Huber's threshold or Deming's ratio.
        """
        cdef Py_ssize_t j, rows = segments.whole.count
        self.method, self.parameter = list(COSTS).index(method), parameter
        self.columns, self.sources = MOST_COLUMNS if self.method == YORK else 2, list(sources)
        self.series = check_sources([None, *self.sources], self.columns + 1)
        for j in range(self.columns):
            self.addresses[j] = <void*>self.sources[j]
        if rows != (<Source>self.sources[0]).values.shape[0] or number_count > MOST_NUMBERS:
            raise ValueError("the segments, the rows and the numbers do not match")
        self.segments, self.store, self.units = segments, store, units_of(ticks)
        self.fits = segments.count * self.series
        store.check_size(self.fits)
        self.status, self.numbers = empty(self.fits, "i1"), empty((number_count, self.fits))
        self.kept = self.origins = None
        if keeps_rows:
            self.kept = zeros((2, segments.bounds[segments.count] * self.series))
            self.starts, self.counts = empty(self.fits, "i8"), empty(self.fits, "i8")
            self.origins = empty((2, self.fits))
        self.cost = (rows * self.series + 20 * self.fits) * COSTS[method]
        self.per_task = max(1, min(self.fits // (2 * MIN_TASKS), <Py_ssize_t>(
            <double>TASK_COST * self.fits / max(self.cost, 1))))
        self.tasks = ceil_div(self.fits, self.per_task)

        cdef Arena arena = Arena(NULL, 0, False)
        cdef BlockReader reader
        self.make_reader(&reader, &arena)
        self.reader_bytes = arena.used
        self.make_sample(&arena)
        self.scratch_doubles, self.memory_of_one = arena.used // sizeof(double), None
        if self.fits == 1:
            self.solution = Solution.__new__(Solution)
        if self.fits == 1 and segments.longest > TASK_ROWS:
            self.memory_of_one = empty(arena.used, "u1")
            self.per_task, self.tasks = TASK_ROWS, ceil_div(segments.longest, TASK_ROWS)
            self.scratch_doubles = self.reader_bytes // sizeof(double)

    def outputs(self):
        """Return each fit's status, and its numbers in the shape (numbers, fits)."""
        return self.status.base, self.numbers.base

    def kept_rows(self):
        """Return the usable x and y, as two rows, and each fit's first row, count and origins.

        The origins, of shape (2, fits), have been subtracted from the values.
        """
        return self.kept.base, self.starts.base, self.counts.base, self.origins.base

    def add_origins(self, double[:, ::1] origins not None):
        """Take the rows to be those that another job kept, with these origins."""
        if origins.shape[0] != 2 or origins.shape[1] != self.fits:
            raise ValueError("each fit needs two origins")
        self.origins = origins

    cdef void make_reader(self, BlockReader* reader, Arena* arena) noexcept nogil:
        """Allocate a reader at the start of an arena."""
        if arena.base != NULL:
            memset(arena.base, 0, self.reader_bytes)
        alloc_reader(reader, arena, self.columns - 1, self.columns - 1, self.segments.longest)
        reader.side_by_side = False

    cdef void bind(self, BlockReader* reader, Py_ssize_t series) noexcept nogil:
        """Point a reader at the columns of one series."""
        cdef Py_ssize_t j
        for j in range(self.columns):
            reader.views[j + 1] = column_of_fit(<Source>self.addresses[j], series)

    cdef Sample* make_sample(self, Arena* arena) noexcept nogil:
        """Allocate a sample and the method's own memory. It is NULL if the arena only counts."""
        cdef Sample* sample = <Sample*>arena_alloc(arena, sizeof(Sample))
        cdef Sample own
        memset(&own, 0, sizeof(Sample))
        alloc_sample(&own, arena, self.columns, self.segments.longest)
        if self.method <= PASSING_BABLOK:
            own.own = alloc_order(arena, self.segments.longest)
        own.units, own.job = self.units, <void*>self
        own.epsilons[X] = epsilon_of((<Source>self.addresses[0]).column.kind)
        own.epsilons[Y] = epsilon_of((<Source>self.addresses[self.columns - 1]).column.kind)
        own.rows.has_one_correlation = self.method == YORK and (
            <Source>self.addresses[CORRELATION - 1]).column.stride == 0
        if sample != NULL:
            sample[0] = own
        return sample

    cdef bint run_rounds(self, Runner* runner) noexcept nogil:
        """Run one round of many fits or, for a single fit, a round for each pass over its rows."""
        if self.memory_of_one is None:
            return StepsJob.run_rounds(self, runner)
        cdef Arena arena = Arena(<char*>cache_aligned(&self.memory_of_one[0]), 0, False)
        cdef Sample* sample = self.make_sample(&arena)
        cdef Py_ssize_t parts = self.tasks
        sample.runner = runner if runner.helpers else NULL
        if not self.post(runner, NULL, sample, parts):
            return False
        if not self.stopped:
            self.row_flags |= self.fit_sample(sample, 0, parts)
        return True

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        """Make a range of the fits, or do one task of a single fit's pass. The first gathers it."""
        if self.step != NULL:
            self.step(self.context, task)
            return 0
        cdef Arena arena = Arena(<char*>scratch, 0, True)
        cdef Sample* sample = <Sample*>self.context
        cdef Py_ssize_t first = task * self.per_task, fit
        cdef Segment rows = self.segments.at(0)
        cdef BlockReader reader
        cdef int row_flags = 0
        self.make_reader(&reader, &arena)
        if sample != NULL:
            self.bind(&reader, 0)
            gather(sample, &reader, &rows, first, min(first + self.per_task, rows.count),
                   &sample.parts[task])
            return 0
        sample = self.make_sample(&arena)
        for fit in range(first, min(first + self.per_task, self.fits)):
            if fit == first or self.series > 1:
                self.bind(&reader, fit % self.series)
            rows = self.segments.at(fit // self.series)
            gather(sample, &reader, &rows, 0, rows.count, sample.parts)
            row_flags |= self.fit_sample(sample, fit, 1)
        return row_flags

    cdef void keep_rows(self, const Sample* sample, Py_ssize_t fit) noexcept nogil:
        cdef Segment rows = self.segments.at(fit // self.series)
        cdef Py_ssize_t start = rows.start * self.series + fit % self.series * rows.count
        cdef int c
        self.starts[fit], self.counts[fit] = start, sample.n
        for c in range(2):
            self.origins[c, fit] = sample.origin[c]
            if sample.n:
                memcpy(&self.kept[c, start], sample.columns[c], sample.n * sizeof(double))

    cdef int estimate(self, Sample* sample, Estimate* out) noexcept nogil:
        """Apply the method to a sample in which x varies, and return the status."""
        rescale(sample, self.method <= PASSING_BABLOK, self.method <= HUBER)
        sample.rows.x, sample.rows.y = sample.columns[X], sample.columns[Y]
        if self.method == THEIL_SEN:
            return theil_sen(sample, self.parameter, out)
        if self.method == PASSING_BABLOK:
            return passing_bablok(sample, self.parameter, out)
        if self.method == HUBER:
            return huber(sample, self.parameter, out)
        return deming(sample, self.parameter, out) if self.method == DEMING else york(sample, out)

    cdef int fit_sample(self, Sample* sample, Py_ssize_t fit, Py_ssize_t parts) noexcept nogil:
        """Fit the gathered parts, store all that results, and return the rows' flags."""
        cdef Estimate estimate
        cdef SolvedLine line
        cdef Py_ssize_t k
        cdef int row_flags = join_parts(sample, parts)
        if self.kept is not None:
            self.keep_rows(sample, fit)
        elif self.origins is not None:
            sample.origin[X], sample.origin[Y] = self.origins[X, fit], self.origins[Y, fit]
        cdef int status = status_of_rows(sample.n, row_flags, self.store.rules.omits_missing,
                                         self.store.rules.min_rows)
        if row_flags & FR_ROW_NEGATIVE_WEIGHT or self.stopped:  # Python will raise an error.
            status = FR_MISSING_VALUES
        elif status == FR_OK and sample.low[X] == sample.high[X]:
            status = FR_CONSTANT_X
        fail_line(&line, sample.n, status, True)
        if status == FR_OK:
            status = self.estimate(sample, &estimate)
            if status < NOT_CONVERGED:
                write_line(sample, &estimate, &line)
            else:  # A stored line has no room for the true status, and needs only to have failed.
                line.status = FR_DIGITS_LOST
        self.store.put_line(&line, &self.store.lines, fit)
        self.status[fit] = status
        for k in range(self.numbers.shape[0]):
            self.numbers[k, fit] = NAN if line.status else estimate.numbers[k]
        if self.fits == 1:
            self.solution.line = line
        return row_flags


cdef void write_line(const Sample* sample, const Estimate* estimate,
                     SolvedLine* line) noexcept nogil:
    """Write an estimate as a line whose pivot is where the stored x is 0.

    Its sum of squared residuals is given as 0, so that predictions are made in double-double.
    """
    cdef int x_exponent = sample.exponent[X], y_exponent = sample.exponent[Y]
    cdef DD height = dd_add(dd(estimate.line.intercept, estimate.line.intercept_lo),
                            dd(fast_ldexp(sample.origin[Y], -y_exponent), 0))
    line.x_exponent, line.y_exponent, line.slope = x_exponent, y_exponent, slope_of(&estimate.line)
    line.x_mean, line.y_mean = dd(sample.origin[X], 0), dd_ldexp(height, y_exponent)
    line.sse, line.sxx = 0, dd(1, 0)
    set_intercept(line, dd(-input_zero(sample), 0), height)
    line.x_low = dd_add(line.x_mean, dd(fast_ldexp(sample.low[X], x_exponent), 0))
    line.x_high = dd_add(line.x_mean, dd(fast_ldexp(sample.high[X], x_exponent), 0))
