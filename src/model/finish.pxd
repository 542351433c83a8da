from ..arith.moments cimport Moments
from .basis cimport Basis
from .factor cimport Factor
from .layout cimport Form


cdef void report_estimates(const Form* form, const double* design, double* outcome) noexcept nogil
cdef void set_design(const Form* form, const Factor* f, const Moments* m, const Basis* basis,
                     double* design) noexcept nogil
cdef int solve_record(const Form* form, Factor* f, const Moments* m, const Basis* basis,
                      double* outcome, double* design, void* job) noexcept nogil
