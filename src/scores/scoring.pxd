from libc.stdint cimport int64_t

from ..model.gather cimport Plan
from ..model.layout cimport Form
from ..read.blocks cimport BlockReader, Segment
from ..runtime.scratch cimport Arena


cdef struct Scorer:
    const Form* form
    const double* outcome
    const double* design
    int power  # each residual is divided by (1 - leverage)^(power / 2)
    const double* loadings  # NULL; or to turn the scores into the coefficients', intercept first
    Plan plan
    BlockReader reader  # its block gets the scores in columns 1 on, with the pivot's last
    int64_t* keys  # of the block's rows, if one is absorbed
    double* squares
    int64_t rows_used
    double sse, least_rest  # the second, of 1 - leverage


cdef void carve_scorer(Scorer* s, Arena* arena, const Form* form,
                       Py_ssize_t most_rows) noexcept nogil
cdef void aim_at_model(Scorer* s, const double* outcome, const double* design) noexcept nogil
cdef bint score_block(Scorer* s, const Segment* rows, Py_ssize_t start,
                      Py_ssize_t stop) noexcept nogil
