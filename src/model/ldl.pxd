# The LDL' factorisation of a model's moments. See ldl.pyx.
from libc.math cimport rint

from ..arith.double_double cimport DD, dd
from ..arith.moments cimport Moments
from ..runtime.scratch cimport Arena
from .basis cimport Basis
from .layout cimport Form


# The factorisation of the products of `size` variables: the predictors, and then y.
cdef struct Ldl:
    Py_ssize_t size
    # Two square matrices, of high and low halves. They hold L below the diagonal, D on it, and the
    # transpose of M = L^-1 above it.
    double* hi
    double* lo
    double* row  # the current row of L D: its high halves, and then its low halves
    double* norms  # the square root of each variable's sum of squares
    double* roundings  # the norm of the rounding errors that each predictor was given with
    double* spare  # scratch memory for a factorisation in float64, if it is large enough for one
    bint allows_float64  # the caller needs no more than float64's digits of L, D and M
    bint is_float64  # the last factorisation was
    bint keeps_predictors  # their products are those of the last factorisation
    bint allows_dependence  # `max_vif` passes over a predictor that depends on earlier ones
    bint is_indefinite  # a predictor's D was clearly negative, which only rounded sums can cause
    DD explained, total  # y's sums of squares
    double term_norms  # y's norm, plus the norm of each of its fitted terms
    Py_ssize_t dependent_column  # the first predictor that depends on those before it
    Py_ssize_t dropped  # the number of such predictors, if the form leaves them out
    bint is_nearly_constant  # that predictor is constant, but for rounding


cdef enum:
    # Float64 loses log10 of the variance inflation factor (VIF) in digits, so beyond this VIF it is
    # used neither for the sums nor for their factorisation.
    MAX_FLOAT64_VIF = 64


cdef void alloc_ldl(Ldl* f, Arena* arena, Py_ssize_t size) noexcept nogil
cdef DD dd_dot(const double* a_hi, const double* a_lo, const double* b_hi, const double* b_lo,
               Py_ssize_t n) noexcept nogil
cdef void factorise(Ldl* f, const Moments* m, bint centred, const Form* form,
                    void* job) noexcept nogil
cdef void drop_noise(Ldl* f, const Moments* decayed) noexcept nogil
cdef double max_vif(const Ldl* f) noexcept nogil
cdef int factorise_and_check(Ldl* f, const Form* form, const Moments* m, const Basis* basis,
                             void* job) noexcept nogil


cdef inline DD ldl_entry(const Ldl* f, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    """Return entry (i, j) of the matrix that holds L, D and M."""
    return dd(f.hi[i * f.size + j], f.lo[i * f.size + j])


cdef inline double ldl_diagonal(const Ldl* f, Py_ssize_t j) noexcept nogil:
    """Return D[j]: variable j's residual sum of squares, given the variables before it."""
    return f.hi[j * f.size + j]


cdef inline bint is_nearly_constant(const Form* form, Py_ssize_t j, double low,
                                    double high) noexcept nogil:
    """Return whether predictor j is constant but for rounding, as a total of shares is.

    Whole numbers are taken to be exact.
    """
    return (form.has_intercept and form.stored > 1
            and high / 2 - low / 2 < 4 * form.epsilons[j] * max(-low, high)
            and (low != rint(low) or high != rint(high)))
