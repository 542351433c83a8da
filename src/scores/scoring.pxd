from libc.stdint cimport int64_t

from ..model.aggregate cimport Plan
from ..model.layout cimport Form
from ..read.blocks cimport BlockReader, Segment
from ..runtime.scratch cimport Arena


cdef struct Scorer:
    const Form* form
    const double* y_state
    const double* x_state
    int power  # each residual is divided by (1 - leverage)^(power / 2)
    const double* loadings  # NULL; or to turn the scores into the coefficients', intercept first
    Plan plan
    BlockReader reader  # its block gets the scores in columns 1 on, with the pivot's last
    int64_t* keys  # of the block's rows, if one is absorbed
    double* leverages
    int64_t rows_used
    double sse, min_one_minus_h  # the second, of 1 - leverage


cdef void alloc_scorer(Scorer* s, Arena* arena, const Form* form,
                       Py_ssize_t max_rows) noexcept nogil
cdef void bind_to_model(Scorer* s, const double* y_state, const double* x_state) noexcept nogil
cdef bint score_block(Scorer* s, const Segment* rows, Py_ssize_t start,
                      Py_ssize_t stop) noexcept nogil
