from ..read.blocks cimport Segment
from ..runtime.scratch cimport Arena
from ..simd.kernels cimport simd
from .gather cimport Gatherer
from .layout cimport Form

cdef enum:
    # What a model needs next.
    SOLVED, NEEDS_ROUND, NEEDS_GENERAL_PATH


cdef struct PlainSolve:
    # Of the columns: ones, the predictors and y.
    double* directions  # as in a design
    double* shares  # y's, along each direction
    double* estimates
    double* variances  # the diagonal of the products' inverse
    double sse
    bint expects_gaps
    double* anchors  # what each column was summed about
    double* pilot  # and the estimates that were taken off y first


cdef void carve_plain_solve(PlainSolve* s, Arena* arena, Py_ssize_t predictors) noexcept nogil
cdef bint meets_contract(const Form* form, const double* outcome, const double* design,
                         double share_error, double sse_error) noexcept nogil
cdef int finish_plainly(const Gatherer* g, PlainSolve* s, bint is_sloped, double* outcome,
                        double* design) noexcept nogil
cdef int fit_segment(Gatherer* g, PlainSolve* s, const Segment* rows, double* outcome,
                     double* design) noexcept nogil


cdef inline void solve_plainly(PlainSolve* s, const Form* form, const double* sums,
                               Py_ssize_t pitch) noexcept nogil:
    """A dependent column leaves NaN or infinity."""
    s.sse = simd.orthogonalise(sums, pitch, not form.has_intercept, form.predictors + 1,
                               s.directions, s.shares, s.estimates, s.variances)
