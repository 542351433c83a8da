from libc.math cimport rint

from ..arith.double_double cimport DD, dd
from ..arith.moments cimport Moments
from ..runtime.scratch cimport Arena
from .basis cimport Basis
from .layout cimport Form


cdef struct Ldl:
    Py_ssize_t size
    # Squares of high and low parts: L below the diagonal, D on it, and M transposed above it.
    double* hi
    double* lo
    double* row  # of L D: its high parts, then its low parts
    double* norms
    double* roundings
    DD explained, total
    double term_norms  # the sizes of y and of its terms, added
    Py_ssize_t dependent_column  # the first predictor that depends on those before it
    bint is_nearly_constant  # that one is constant, but for rounding


cdef void alloc_ldl(Ldl* f, Arena* arena, Py_ssize_t size) noexcept nogil
cdef DD dd_dot(const double* a_hi, const double* a_lo, const double* b_hi, const double* b_lo,
               Py_ssize_t n) noexcept nogil
cdef void factorise(Ldl* f, const Moments* m, bint centred, const double* epsilons,
                    void* job) noexcept nogil
cdef void drop_noise(Ldl* f, const Moments* decayed) noexcept nogil
cdef double max_vif(const Ldl* f) noexcept nogil
cdef int factorise_and_check(Ldl* f, const Form* form, const Moments* m, const Basis* basis,
                             void* job) noexcept nogil


cdef inline DD ldl_entry(const Ldl* f, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    return dd(f.hi[i * f.size + j], f.lo[i * f.size + j])


cdef inline double ldl_diagonal(const Ldl* f, Py_ssize_t j) noexcept nogil:
    return f.hi[j * f.size + j]


cdef inline bint is_nearly_constant(const Form* form, Py_ssize_t j, double low,
                                    double high) noexcept nogil:
    """Constant but for rounding, as a total of shares is. Whole numbers are taken to be exact."""
    return (form.has_intercept and form.stored > 1
            and high / 2 - low / 2 < 4 * form.epsilons[j] * max(-low, high)
            and (low != rint(low) or high != rint(high)))
