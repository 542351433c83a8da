# Solving a line from its moments, in closed form and in double-double.
from libc.math cimport NAN, copysign, fabs
from libc.stdint cimport int64_t

from ..arith.double_double cimport (
    DD, NOISE, dd, dd_add, dd_div, dd_ldexp, dd_mul, dd_sqrt, dd_sub, fast_ldexp,
)
from ..arith.moments cimport Moments, is_constant, is_zero, mean_of, status_of_rows
from ..arith.scaling cimport UNDERFLOWED
from ..simd.kernels cimport FR_CONSTANT_X, FR_OK, FR_WEIGHT_RANGE, Rules


cdef inline Rules line_rules(bint has_intercept, bint omits_missing) noexcept nogil:
    """Return the rules for a line that needs two rows and has no decay."""
    cdef Rules rules
    rules.has_intercept, rules.omits_missing = has_intercept, omits_missing
    rules.min_rows, rules.decays = 2, False
    return rules


# All that is known of one fitted line.
cdef struct SolvedLine:
    int64_t n
    int status
    bint has_intercept
    int x_exponent, y_exponent, weight_exponent
    # These are scaled by the exponents. Without an intercept, the sums are about the origin.
    DD slope, sxx, sxy, syy
    double weight, sse
    # model/decay.pyx explains these two. Without decay, `effective` is 0 and `unit` is 1.
    double effective, unit
    # The rest are not scaled.
    double intercept, r, r_squared
    DD x_mean, y_mean, x_low, x_high, y_low, y_high


cdef inline void fail_line(SolvedLine* line, int64_t n, int status,
                           bint has_intercept) noexcept nogil:
    """Write a line that could not be fitted, whose numbers are all NaN."""
    line.n, line.status, line.has_intercept = n, status, has_intercept
    line.x_exponent = line.y_exponent = line.weight_exponent = 0
    line.weight = line.sse = NAN
    line.effective, line.unit = 0, 1
    line.intercept = line.r = line.r_squared = NAN
    line.slope = line.sxx = line.sxy = line.syy = line.x_mean = line.y_mean = dd(NAN, 0)
    line.x_low = line.x_high = line.y_low = line.y_high = dd(NAN, 0)


cdef inline double difference(DD a, DD b) noexcept nogil:
    """Return a - b, or 0 if that is only double-double's rounding."""
    cdef double result = dd_sub(a, b).hi
    return 0 if fabs(result) <= NOISE * fabs(a.hi) else result


cdef inline void set_intercept(SolvedLine* line, DD x_mean, DD y_mean) noexcept nogil:
    """Set the line's intercept, given its means in scaled units."""
    line.intercept = 0
    if line.has_intercept:
        line.intercept = fast_ldexp(difference(y_mean, dd_mul(line.slope, x_mean)), line.y_exponent)


cdef inline void solve(const Moments* m, Rules rules, SolvedLine* line) noexcept nogil:
    """Write the least-squares line of these moments, or one whose status says why there is none."""
    cdef DD sxx = m.sxx, sxy = m.sxy, syy = m.syy, x_total, r_squared
    cdef DD x_mean = mean_of(&m.x), y_mean = mean_of(&m.y)
    if not rules.has_intercept:
        x_total = dd_mul(m.weight, x_mean)
        sxx = dd_add(sxx, dd_mul(x_total, x_mean))
        sxy = dd_add(sxy, dd_mul(x_total, y_mean))
        syy = dd_add(syy, dd_mul(dd_mul(m.weight, y_mean), y_mean))

    cdef int status = status_of_rows(m.n, m.row_flags, rules.omits_missing, rules.min_rows)
    if status == FR_OK and (is_constant(&m.x) if rules.has_intercept else is_zero(&m.x)):
        status = FR_CONSTANT_X
    cdef bint in_range = sxx.hi > UNDERFLOWED and (syy.hi > UNDERFLOWED or is_constant(&m.y))
    if status == FR_OK and not in_range:
        status = FR_WEIGHT_RANGE
    if status != FR_OK:
        fail_line(line, m.n, status, rules.has_intercept)
        return

    cdef DD slope = dd_div(sxy, sxx)
    cdef DD explained = dd_mul(slope, sxy)
    line.n, line.status, line.has_intercept = m.n, FR_OK, rules.has_intercept
    line.x_exponent, line.y_exponent = m.x.exponent, m.y.exponent
    line.weight_exponent = m.weight_exponent
    line.slope, line.weight, line.effective, line.unit = slope, m.weight.hi, 0, 1
    line.sxx, line.sxy, line.syy = sxx, sxy, syy
    line.sse = max(difference(syy, explained), 0.0) if m.n > 1 + rules.has_intercept else 0
    set_intercept(line, x_mean, y_mean)
    line.r = line.r_squared = NAN
    if syy.hi > 0:
        r_squared = dd_div(explained, syy)
        line.r_squared = min(r_squared.hi, 1.0)
        line.r = copysign(min(dd_sqrt(r_squared).hi, 1.0), slope.hi)
    line.x_mean, line.y_mean = dd_ldexp(x_mean, m.x.exponent), dd_ldexp(y_mean, m.y.exponent)
    line.x_low, line.x_high, line.y_low, line.y_high = m.x.low, m.x.high, m.y.low, m.y.high


cdef inline void swap_variables(SolvedLine* line) noexcept nogil:
    """Turn the regression of y on x into that of x on y, in place."""
    if line.status != FR_OK:
        fail_line(line, line.n, line.status, line.has_intercept)
        return
    if line.syy.hi == 0:
        fail_line(line, line.n, FR_CONSTANT_X, line.has_intercept)
        return
    line.sse = line.sse / line.syy.hi * line.sxx.hi  # 1 - r^2 is the same both ways
    line.slope = dd_div(line.sxy, line.syy)
    line.sxx, line.syy = line.syy, line.sxx
    line.x_exponent, line.y_exponent = line.y_exponent, line.x_exponent
    line.x_mean, line.y_mean = line.y_mean, line.x_mean
    line.x_low, line.y_low = line.y_low, line.x_low
    line.x_high, line.y_high = line.y_high, line.x_high
    set_intercept(line, dd_ldexp(line.x_mean, -line.x_exponent),
                  dd_ldexp(line.y_mean, -line.y_exponent))
