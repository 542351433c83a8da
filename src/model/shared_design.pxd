# The solve for series that share a design matrix. See shared_design.pyx.
from libc.stdint cimport int64_t

from ..arith.moments cimport Moments
from ..runtime.scratch cimport Arena
from .float64_solver cimport Float64Solver
from .layout cimport Form
from .ldl cimport Ldl


# The factorised design matrix that all the series share.
cdef struct SharedDesign:
    const Form* form
    const Moments* moments
    Ldl ldl
    double* x_state
    double* lengths  # 1 / norm of each orthogonal column, with the constant first


# What the passes so far have shown of one series. `provisional` is its fitted value at the design's
# pivot, and then its slopes. `sums` is its projections, and then its sum of squares. Both are
# (hi, lo) pairs, with the doubles FR_PITCH apart.
cdef struct Series:
    double* provisional
    const double* sums
    double* missing_products  # the triangle of the basis's products over its missing rows
    int64_t missing_count
    int row_flags, state
    double explained, total, mean


# One thread's scratch memory for solving a series.
cdef struct SeriesSpace:
    Float64Solver solver
    double* products
    double* vector  # high halves, and then zeros for the low halves


cdef void alloc_series_space(SeriesSpace* space, Arena* arena, const Form* form,
                             bint downdates) noexcept nogil
cdef int solve_series(const SharedDesign* shared, Series* series, bint is_first_pass,
                      SeriesSpace* space, double* y_state, double* x_state) noexcept nogil
