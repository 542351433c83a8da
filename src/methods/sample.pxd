# The rows of one fit, gathered for a method that reads them many times. See sample.pyx.
from libc.math cimport ldexp

from ..arith.double_double cimport DD, dd, dd_add, dd_div, dd_mul, dd_sub, dd_times, fast_ldexp
from ..line.solution cimport Units
from ..read.blocks cimport BlockReader, Segment
from ..runtime.jobs cimport Job, Runner
from ..runtime.scratch cimport Arena
from ..simd.kernels cimport PassLoop, ResidualPass, TrialLine, WeightedSums

cdef enum:
    X, Y, SIGMA_X, SIGMA_Y, CORRELATION, MOST_COLUMNS

cdef enum:
    TASK_ROWS = 1 << 14  # of a pass that threads share
    MOST_NUMBERS = 6

# The values of fastreg.Status that only these methods, among the core's, can give.
cdef enum:
    FULL_LEVERAGE_ROW = 9, NEGATIVE_VARIANCE = 10, ZERO_VARIANCE = 11
    NOT_CONVERGED = 14, NO_FINITE_SLOPE = 15


ctypedef void (*Step)(void* context, Py_ssize_t task) noexcept nogil


cdef class StepsJob(Job):
    cdef Step step
    cdef void* context

    cdef bint post(self, Runner* runner, Step step, void* context, Py_ssize_t tasks) noexcept nogil


# What was found in gathering a range of a fit's rows, whose usable ones start where the range does.
cdef struct Part:
    Py_ssize_t start, count
    int row_flags
    bint[2] has_low_halves
    double[MOST_COLUMNS] low, high


cdef struct Sample:
    Py_ssize_t n
    int column_count
    # Each stored value of x or y is (the input - origin) / 2^exponent.
    double* columns[MOST_COLUMNS]
    double[2] origin
    int[2] exponent
    double[MOST_COLUMNS] low, high  # the range of each column as it is stored
    double[2] epsilons  # the relative rounding of x and y as they were given; 0 for integers
    Part* parts
    Units units
    double* work[4]  # scratch arrays, each as long as a column
    void* job
    Runner* runner  # NULL unless threads share the passes of this fit
    # The current pass. It is kept here because other threads must not read the caller's stack.
    ResidualPass rows
    PassLoop loop
    bint is_absolute
    double* task_sums
    void* own  # the method's own memory


# A method's answer, in the units of the stored values. `numbers` are in the reported units.
cdef struct Estimate:
    TrialLine line
    double[MOST_NUMBERS] numbers


cdef void alloc_sample(Sample* sample, Arena* arena, int columns,
                       Py_ssize_t max_rows) noexcept nogil
cdef void gather(Sample* sample, BlockReader* reader, const Segment* rows, Py_ssize_t start,
                 Py_ssize_t stop, Part* part) noexcept nogil
cdef int join_parts(Sample* sample, Py_ssize_t count) noexcept nogil
cdef void rescale(Sample* sample, bint resists_x, bint resists_y) noexcept nogil
cdef void for_each_task(Sample* sample, Step step, void* context, Py_ssize_t tasks) noexcept nogil
cdef void sum_rows(Sample* sample, PassLoop loop, const TrialLine* line,
                   double* totals) noexcept nogil
cdef void middle_residuals(Sample* sample, const TrialLine* line, bint is_absolute,
                           double* out) noexcept nogil
cdef WeightedSums least_squares(Sample* sample, TrialLine* line) noexcept nogil


cdef inline DD slope_of(const TrialLine* line) noexcept nogil:
    return dd(line.slope, line.slope_lo)


cdef inline DD value_at(const TrialLine* line, double x) noexcept nogil:
    return dd_add(dd(line.intercept, line.intercept_lo), dd_times(slope_of(line), x))


cdef inline TrialLine line_through(DD x, DD y, DD slope) noexcept nogil:
    """Return the line that has this slope, and its centre at this point."""
    cdef DD intercept = dd_sub(y, dd_mul(slope, x))
    return TrialLine(slope.hi, slope.lo, intercept.hi, intercept.lo, x.hi)


cdef inline void move_line(TrialLine* line, double rise, double turn) noexcept nogil:
    """Add rise + turn * (x - centre) to a line."""
    line[0] = line_through(dd(line.centre, 0), dd_add(value_at(line, line.centre), dd(rise, 0)),
                           dd_add(slope_of(line), dd(turn, 0)))


cdef inline WeightedSums centred(const WeightedSums* s, double u, double r) noexcept nogil:
    """Return the sums that would have been found with these values subtracted from u and r."""
    cdef double sum_u = s.u - u * s.w, sum_r = s.r - r * s.w
    return WeightedSums(s.w, sum_u, s.uu - u * (s.u + sum_u), sum_r, s.ur - u * s.r - r * sum_u,
                        s.rr - r * (s.r + sum_r))


cdef inline double input_zero(const Sample* sample) noexcept nogil:
    """Return the stored x at which the input's x is 0, and so at which the intercept lies."""
    return -fast_ldexp(sample.origin[X], -sample.exponent[X])


cdef inline double reported_slope(const Sample* sample, double slope) noexcept nogil:
    """Convert a slope to the reported units, with the same rounding as a stored line's."""
    if sample.units.x.hi != sample.units.y.hi and slope - slope == 0:
        slope = dd_div(dd_times(sample.units.x, slope), sample.units.y).hi
    return fast_ldexp(slope, sample.exponent[Y] - sample.exponent[X])


cdef inline double reported_height(const Sample* sample, double height) noexcept nogil:
    """Convert a difference between values of y to the reported units."""
    return fast_ldexp(height / sample.units.y.hi, sample.exponent[Y])


cdef inline double stored_unit_slope(const Sample* sample) noexcept nogil:
    """Return the stored slope that is reported as 1."""
    return ldexp(sample.units.y.hi / sample.units.x.hi, sample.exponent[X] - sample.exponent[Y])
