from ..read.blocks cimport Segment
from ..runtime.scratch cimport Arena
from .gather cimport Gatherer
from .layout cimport Form


cdef extern from *:
    """
    #define SUM_ERROR 1.5e-15
    """
    # Of a sum of products, relative to the root of the product of the two sums of squares.
    const double SUM_ERROR


cdef struct PlainSolve:
    # Of the columns: ones, the predictors and y.
    double* directions  # as in a design
    double* shares  # y's, along each direction
    double* estimates
    double* variances  # the diagonal of the products' inverse
    double sse


cdef void carve_plain_solve(PlainSolve* s, Arena* arena, Py_ssize_t predictors) noexcept nogil
cdef void solve_plainly(PlainSolve* s, const Form* form, const double* sums,
                        Py_ssize_t pitch) noexcept nogil
cdef bint meets_contract(const Form* form, const double* outcome, const double* design,
                         double error, double inflation, double squares) noexcept nogil
cdef int fit_segment(Gatherer* g, PlainSolve* s, const Segment* rows, double* outcome,
                     double* design) noexcept nogil
