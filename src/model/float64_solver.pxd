from ..read.blocks cimport Segment
from ..runtime.scratch cimport Arena
from ..simd.kernels cimport simd
from .aggregate cimport Aggregator
from .layout cimport Form

cdef enum:
    # What a model needs next.
    SOLVED, NEEDS_ANOTHER_PASS, NEEDS_GENERAL_PATH


cdef struct Float64Solver:
    # Of the columns: ones, the predictors and y.
    double* directions  # as in a design
    double* projections  # y's, along each direction
    double* estimates
    double* variances  # the diagonal of the products' inverse
    double sse
    bint expects_missing
    double* shifts  # what each column was summed about
    double* provisional  # and the estimates that were taken off y first


cdef void alloc_float64_solver(Float64Solver* s, Arena* arena, Py_ssize_t predictors) noexcept nogil
cdef bint meets_accuracy_target(const Form* form, const double* y_state, const double* x_state,
                                double projection_error, double sse_error) noexcept nogil
cdef int finish_float64(const Aggregator* agg, Float64Solver* s, bint is_sloped, double* y_state,
                        double* x_state) noexcept nogil
cdef int fit_segment(Aggregator* agg, Float64Solver* s, const Segment* rows, double* y_state,
                     double* x_state) noexcept nogil


cdef inline void solve_float64(Float64Solver* s, const Form* form, const double* sums,
                               Py_ssize_t pitch) noexcept nogil:
    """A dependent column leaves NaN or infinity."""
    s.sse = simd.orthogonalise(sums, pitch, not form.has_intercept, form.predictors + 1,
                               s.directions, s.projections, s.estimates, s.variances)
