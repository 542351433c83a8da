# Turning moments into a solved model. See finalise.pyx.
from ..arith.moments cimport Moments
from .basis cimport Basis
from .layout cimport Form
from .ldl cimport Ldl


cdef void report_estimates(const Form* form, const double* x_state, double* y_state) noexcept nogil
cdef void set_x_state(const Form* form, const Ldl* f, const Moments* m, const Basis* basis,
                      double* x_state) noexcept nogil
cdef int solve_moments(const Form* form, Ldl* f, const Moments* m, const Basis* basis,
                       double* y_state, double* x_state, void* job) noexcept nogil
