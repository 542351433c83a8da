from libc.stdint cimport int64_t

from ..arith.moments cimport Moments
from ..runtime.scratch cimport Arena
from .float64_solver cimport Float64Solver
from .layout cimport Form
from .ldl cimport Ldl


cdef struct SharedDesign:
    const Form* form
    const Moments* moments
    Ldl ldl
    double* x_state
    double* lengths  # what makes each orthogonal column, the constant first, a unit one


cdef struct Series:
    # What the rounds so far have shown of it. Its pilot, the height at the design's pivot and then
    # the slopes, and its sums, the projections and then the squares, are pairs FR_PITCH apart.
    double* provisional
    const double* sums
    double* missing_products  # the basis's products over the rows that it lacks, as a triangle
    int64_t missing_count
    int row_flags, state
    double explained, total, mean


cdef struct SeriesSpace:
    Float64Solver solver
    double* products
    double* vector  # high parts, then zeros for the low parts


cdef void alloc_series_space(SeriesSpace* space, Arena* arena, const Form* form,
                             bint downdates) noexcept nogil
cdef int solve_series(const SharedDesign* shared, Series* series, bint is_first_pass,
                      SeriesSpace* space, double* y_state, double* x_state) noexcept nogil
