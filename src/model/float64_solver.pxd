# The quick float64 solve for one of many models. See float64_solver.pyx.
from ..read.blocks cimport Segment
from ..runtime.scratch cimport Arena
from ..simd.kernels cimport simd
from .aggregate cimport Aggregator
from .layout cimport Form

cdef enum:
    # What a model needs next: nothing, a pass about a better provisional fit, or double-double.
    SOLVED, NEEDS_ANOTHER_PASS, NEEDS_GENERAL_PATH


# One thread's memory for the solve. Its columns are the ones, the predictors and y.
cdef struct Float64Solver:
    double* directions  # the orthonormal directions, as in an x state
    double* projections  # y's projection on each direction
    double* estimates
    double* variances  # the diagonal of the inverse of X'WX
    double sse
    bint expects_missing
    double* shifts  # what each column was summed about
    double* provisional  # the coefficients of the fit that was subtracted from y first


cdef void alloc_float64_solver(Float64Solver* s, Arena* arena, Py_ssize_t predictors) noexcept nogil
cdef bint meets_accuracy_target(const Form* form, const double* y_state, const double* x_state,
                                double projection_error, double sse_error) noexcept nogil
cdef int finish_float64(const Aggregator* agg, Float64Solver* s, bint is_sloped, double* y_state,
                        double* x_state) noexcept nogil
cdef int fit_segment(Aggregator* agg, Float64Solver* s, const Segment* rows, double* y_state,
                     double* x_state) noexcept nogil


cdef inline void solve_float64(Float64Solver* s, const Form* form, const double* sums,
                               Py_ssize_t pitch) noexcept nogil:
    """Solve a lower triangle of sums whose rows are `pitch` apart.

    A dependent column leaves NaN or infinity in the results.
    """
    s.sse = simd.orthogonalise(sums, pitch, not form.has_intercept, form.predictors + 1,
                               s.directions, s.projections, s.estimates, s.variances)
