from libc.stdint cimport int64_t

from ..arith.moments cimport Moments
from ..runtime.scratch cimport Arena
from .factor cimport Factor
from .layout cimport Form
from .plain cimport PlainSolve


cdef struct SharedDesign:
    const Form* form
    const Moments* record
    Factor factor
    double* design
    double* lengths  # what makes each orthogonal column, the constant first, a unit one


cdef struct Series:
    # What the rounds so far have shown of it. Its pilot, the height at the design's pivot and then
    # the slopes, and its sums, the projections and then the squares, are pairs FR_PITCH apart.
    double* pilot
    const double* sums
    double* lost  # the basis's products over the rows that it lacks, as a triangle
    int64_t gaps
    int row_flags, state
    double explained, total, mean


cdef struct SeriesSpace:
    PlainSolve plain
    double* products
    double* vector  # high parts, then zeros for the low parts


cdef void carve_series_space(SeriesSpace* space, Arena* arena, const Form* form,
                             bint downdates) noexcept nogil
cdef int solve_series(const SharedDesign* shared, Series* series, bint is_first_round,
                      SeriesSpace* space, double* outcome, double* design) noexcept nogil
