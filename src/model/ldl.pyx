# Solving a model's moments by the factorisation C = L D L' in double-double, with y last.
#
# Row j of M = L^-1 gives the residual of variable j when those before it are regressed out, and
# D[j] is that residual's sum of squares. So y's row of M holds the negated coefficients, and its
# entry of D is the sse.
from libc.math cimport fabs, sqrt
from libc.string cimport memset

from ..arith.double_double cimport (
    DD, NEGLIGIBLE, NOISE, dd, dd_add, dd_div, dd_less, dd_mul, dd_neg, dd_sub,
)
from ..arith.moments cimport Marginal, Moments, marginals_of, mean_of, products_of, triangle
from ..arith.scaling cimport UNDERFLOWED
from ..runtime.jobs cimport was_stopped
from ..runtime.scratch cimport Arena, alloc_doubles
from ..simd.kernels cimport (
    FR_CONSTANT_X, FR_DEPENDENT_COLUMNS, FR_MAX_LANES, FR_OK, FR_TOO_FEW_ROWS, FR_WEIGHT_RANGE,
    simd,
)
from .basis cimport Basis, has_negligible_node_weight
from .layout cimport Form, coefficient_count, status_of_model

# A residual norm this small, beside the columns that it came from, is the factorisation's own
# rounding.
cdef double LDL_NOISE = 4e-15
# A residual norm this large, beside its own column, is never put down to the rounding of the input.
cdef double CLEARLY_INDEPENDENT = 1.0 / 32
cdef double MAX_WEIGHTED_VIF = 1e16  # double-double has 14 digits left at this variance inflation

cdef enum:
    LARGE_SIZE = 64  # with fewer variables, double-double takes no time to speak of


cdef inline void set_entry(Ldl* f, Py_ssize_t i, Py_ssize_t j, DD value) noexcept nogil:
    """Store entry (i, j) of the matrix that holds L, D and M."""
    f.hi[i * f.size + j], f.lo[i * f.size + j] = value.hi, value.lo


cdef void alloc_ldl(Ldl* f, Arena* arena, Py_ssize_t size) noexcept nogil:
    """Allocate the factorisation of `size` variables from an arena."""
    f.size, f.allows_float64, f.allows_dependence = size, False, False
    f.is_float64 = f.keeps_predictors = False
    f.spare = alloc_doubles(arena, 2 * FR_MAX_LANES * size if size >= LARGE_SIZE else 0)
    f.hi, f.lo = alloc_doubles(arena, size * size), alloc_doubles(arena, size * size)
    f.row = alloc_doubles(arena, 2 * size)
    f.norms, f.roundings = alloc_doubles(arena, size), alloc_doubles(arena, size)


cdef DD dd_dot(const double* a_hi, const double* a_lo, const double* b_hi, const double* b_lo,
               Py_ssize_t n) noexcept nogil:
    """Return the dot product of two vectors of n double-doubles, given as high and low halves."""
    cdef double[2 * FR_MAX_LANES] lanes
    cdef Py_ssize_t whole = n - n % simd.lanes if n >= 2 * simd.lanes else 0, k
    cdef DD total = dd(0, 0)
    if whole:
        simd.dot_lanes(a_hi, a_lo, b_hi, b_lo, whole, lanes)
        for k in range(simd.lanes):
            total = dd_add(total, dd(lanes[k], lanes[simd.lanes + k]))
    for k in range(whole, n):
        total = dd_add(total, dd_mul(dd(a_hi[k], a_lo[k]), dd(b_hi[k], b_lo[k])))
    return total


cdef inline DD product_of(const Moments* m, Py_ssize_t size, bint centred, Py_ssize_t i,
                          Py_ssize_t j) noexcept nogil:
    """Return the sum of products of variables i >= j, about their means or else about 0."""
    cdef DD product = products_of(m, size)[triangle(i) + j]
    if centred:
        return product
    cdef DD total = dd_mul(m.weight, mean_of(&marginals_of(m)[i]))
    return dd_add(product, dd_mul(total, mean_of(&marginals_of(m)[j])))


cdef inline DD scaled_row_dot(const Ldl* f, Py_ssize_t row) noexcept nogil:
    """Return the dot product of the current row of L D with an earlier row of L."""
    return dd_dot(f.row, f.row + f.size, f.hi + row * f.size, f.lo + row * f.size, row)


cdef void add_variable(Ldl* f, const Moments* m, bint centred, Py_ssize_t j) noexcept nogil:
    """Extend the factorisation by variable j.

    If it depends on those before it, D[j] is set to 0 and it plays no further part.
    """
    cdef double term_norms = f.norms[j], rounding = f.roundings[j], limit
    cdef Py_ssize_t k, ours, theirs
    cdef DD value
    for k in range(j):
        value = dd(0, 0)
        if ldl_diagonal(f, k):
            value = dd_sub(product_of(m, f.size, centred, j, k), scaled_row_dot(f, k))
        f.row[k], f.row[f.size + k] = value.hi, value.lo
        set_entry(f, j, k, dd_div(value, ldl_entry(f, k, k)) if ldl_diagonal(f, k) else value)
    for k in range(j):
        ours, theirs = j * f.size + k + 1, k * f.size + k + 1
        value = dd_add(ldl_entry(f, j, k),
                       dd_dot(f.hi + ours, f.lo + ours, f.hi + theirs, f.lo + theirs, j - k - 1))
        set_entry(f, k, j, dd_neg(value))
        term_norms += fabs(value.hi) * f.norms[k]
        rounding += fabs(value.hi) * f.roundings[k]
    f.total, f.explained = product_of(m, f.size, centred, j, j), scaled_row_dot(f, j)
    value = dd_sub(f.total, f.explained)
    if j < f.size - 1:
        limit = LDL_NOISE * term_norms + min(rounding, CLEARLY_INDEPENDENT * f.norms[j])
        f.is_indefinite |= value.hi < -limit * limit
    else:
        limit, f.term_norms = sqrt(NOISE) * term_norms, term_norms
    set_entry(f, j, j, value if f.norms[j] and value.hi > limit * limit else dd(0, 0))


cdef void solve_in_float64(const Ldl* f, double* values) noexcept nogil:
    """Multiply a vector by the inverse of the predictors' products, which is M' D^-1 M."""
    cdef Py_ssize_t y = f.size - 1, j, k
    cdef const double* column
    cdef double value
    for k in range(y - 1, -1, -1):
        column, value = f.hi + k * f.size, values[k]
        for j in range(k + 1, y):
            values[j] += column[j] * value
    for k in range(y):
        values[k] /= ldl_diagonal(f, k)
    for k in range(y):
        column, value = f.hi + k * f.size, 0
        for j in range(k + 1, y):
            value += column[j] * values[j]
        values[k] += value


cdef bint factorise_in_float64(Ldl* f, const Moments* m, bint centred) noexcept nogil:
    """Factorise the predictors' products in float64, and return False unless that is accurate.

    The coefficients and the sse are then refined to double-double, from exact residuals.
    """
    cdef Py_ssize_t size = f.size, y = size - 1, j, k
    cdef double* coefficients = f.spare  # their high halves, and then their low halves
    cdef double* steps = f.spare + 2 * size
    cdef DD value
    cdef bint is_done = f.is_float64 and f.keeps_predictors
    for j in range(y):
        for k in range(j + 1):
            value = product_of(m, size, centred, j, k)
            f.lo[j * size + k] = f.lo[k * size + j] = value.lo
            if not is_done:
                f.hi[j * size + k] = value.hi
    if not is_done:
        simd.factorise_float64(f.hi, size, y, f.spare)
        for j in range(y):
            if not ldl_diagonal(f, j) * MAX_FLOAT64_VIF > f.norms[j] * f.norms[j] > 0:
                return False
        if not max_vif(f) <= MAX_FLOAT64_VIF:
            return False
    memset(coefficients, 0, 2 * size * sizeof(double))
    for attempt in range(3):  # Each gains at least 12 digits.
        for j in range(y):
            value = product_of(m, size, centred, y, j)
            if attempt:
                for k in range(y):
                    f.row[k] = product_of(m, size, centred, max(j, k), min(j, k)).hi
                value = dd_sub(value, dd_dot(f.row, f.lo + j * size, coefficients,
                                             coefficients + size, y))
            steps[j] = value.hi
        solve_in_float64(f, steps)
        for j in range(y):
            value = dd_add(dd(coefficients[j], coefficients[size + j]), dd(steps[j], 0))
            coefficients[j], coefficients[size + j] = value.hi, value.lo
    memset(f.lo, 0, size * size * sizeof(double))
    f.total, f.explained, f.term_norms = product_of(m, size, centred, y, y), dd(0, 0), f.norms[y]
    for j in range(y):
        value = dd(coefficients[j], coefficients[size + j])
        set_entry(f, j, y, dd_neg(value))
        f.explained = dd_add(f.explained, dd_mul(value, product_of(m, size, centred, y, j)))
        f.term_norms += fabs(value.hi) * f.norms[j]
    value = dd_sub(f.total, f.explained)
    set_entry(f, y, y, value if value.hi > NOISE * f.term_norms * f.term_norms else dd(0, 0))
    return True


cdef void factorise(Ldl* f, const Moments* m, bint centred, const Form* form,
                    void* job) noexcept nogil:
    """Factorise the moments.

    Given the `form` of a multiple regression, its predictors are taken to have been rounded.
    With NULL, they are exact.
    """
    cdef Py_ssize_t j
    cdef const Marginal* marginals = marginals_of(m)
    cdef double mean
    for j in range(f.size):
        f.norms[j], f.roundings[j] = sqrt(max(product_of(m, f.size, centred, j, j).hi, 0.0)), 0
        if form != NULL and j < f.size - 1:
            mean = marginals[j].base
            f.roundings[j] = form.epsilons[j] * sqrt(
                fabs(product_of(m, f.size, True, j, j).hi) + m.weight.hi * mean * mean)
            if is_nearly_constant(form, j, marginals[j].low.hi, marginals[j].high.hi):
                f.norms[j] = 0
    f.is_float64 = f.allows_float64 and f.size >= LARGE_SIZE and factorise_in_float64(f, m, centred)
    f.keeps_predictors = f.is_indefinite = False
    if f.is_float64:
        return
    for j in range(f.size):
        if j > 64 and was_stopped(job):
            return
        add_variable(f, m, centred, j)


cdef void drop_noise(Ldl* f, const Moments* decayed) noexcept nogil:
    """Set to 0 each coefficient whose term is within the factorisation's rounding.

    Pass the moments as `decayed` if they decay, and otherwise NULL. With decay, a predictor that
    has long been constant has just as small a term, yet its coefficient is right. It is recognised
    by its equally small product with y, and is kept.
    """
    cdef Py_ssize_t y = f.size - 1, k
    for k in range(y):
        if fabs(f.hi[k * f.size + y]) * f.norms[k] <= NOISE * f.term_norms and not (
                decayed != NULL and fabs(products_of(decayed, f.size)[triangle(y) + k].hi)
                < NEGLIGIBLE * f.norms[k] * f.norms[y]):
            set_entry(f, k, y, dd(-0.0, -0.0))


cdef double max_vif(const Ldl* f) noexcept nogil:
    """Return the largest variance inflation factor among the predictors that are not constant."""
    cdef double worst = 0, inverse
    cdef Py_ssize_t j, k
    for j in range(f.size - 1):
        if f.norms[j] == 0 or (f.allows_dependence and ldl_diagonal(f, j) == 0):
            continue
        inverse = 1 / ldl_diagonal(f, j)
        for k in range(j + 1, f.size - 1):
            if ldl_diagonal(f, k):
                inverse += f.hi[j * f.size + k] ** 2 / ldl_diagonal(f, k)
        worst = max(worst, inverse * f.norms[j] ** 2)
    return worst


cdef int factorise_and_check(Ldl* f, const Form* form, const Moments* m, const Basis* basis,
                             void* job) noexcept nogil:
    """Factorise a model's moments, and return FR_OK or the status that says why not."""
    cdef int status = status_of_model(form, m.n, m.row_flags)
    cdef const Marginal* marginals = marginals_of(m)
    cdef Py_ssize_t j
    if status != FR_OK:
        return status
    if form.degree and not dd_less(basis.low, basis.high) and (
            form.has_intercept or basis.low.hi == 0):
        return FR_CONSTANT_X
    for j in range(form.stored):
        f.dependent_column = j
        f.is_nearly_constant = is_nearly_constant(form, j, marginals[j].low.hi,
                                                  marginals[j].high.hi)
        if f.is_nearly_constant and not form.drops_columns:
            return FR_DEPENDENT_COLUMNS
    if form.degree and basis.rank == form.degree and has_negligible_node_weight(basis, form.degree):
        return FR_WEIGHT_RANGE
    factorise(f, m, form.has_intercept, <const Form*>NULL if form.degree else form, job)
    f.dropped = 0
    for j in range(form.predictors):
        f.dependent_column = j
        if form.drops_columns and ldl_diagonal(f, j) == 0:
            f.dropped += 1
        elif not ldl_diagonal(f, j) > UNDERFLOWED:
            return FR_WEIGHT_RANGE if ldl_diagonal(f, j) > 0 else FR_DEPENDENT_COLUMNS
    if m.n < coefficient_count(form) - f.dropped:  # Only rounding can have raised the rank so.
        return FR_TOO_FEW_ROWS
    if form.degree and m.weight.hi != m.n and not max_vif(f) <= MAX_WEIGHTED_VIF:
        return FR_WEIGHT_RANGE
    drop_noise(f, m if form.decays else <const Moments*>NULL)
    return FR_OK
