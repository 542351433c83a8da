# The scores of a solved model's rows. See scoring.pyx.
from libc.stdint cimport int64_t

from ..model.aggregate cimport Plan
from ..model.layout cimport Form
from ..read.blocks cimport BlockReader, Segment
from ..runtime.scratch cimport Arena


# One thread's state for turning blocks of rows into scores.
cdef struct Scorer:
    const Form* form
    const double* y_state
    const double* x_state
    int power  # each residual is divided by (1 - leverage)^(power / 2)
    # NULL, or the matrix that turns the scores into the coefficients', with the intercept first.
    const double* loadings
    Plan plan
    BlockReader reader  # Its block gets the scores from column 1 on, with the constant's last.
    # NULL, or for each row of the input: how many times it is repeated, and the leverage that its
    # fixed effects give it per unit of weight.
    const double* counts
    const double* effect_leverages
    bint sums_scores  # the scores are summed within clusters, and not each squared
    int64_t* keys  # each row's level, if there is a fixed effect
    double* leverages  # each row's leverage, per unit of its weight
    int64_t rows_used
    double sse, min_one_minus_h  # h is the leverage


cdef void alloc_scorer(Scorer* s, Arena* arena, const Form* form,
                       Py_ssize_t max_rows) noexcept nogil
cdef void bind_to_model(Scorer* s, const double* y_state, const double* x_state) noexcept nogil
cdef bint score_block(Scorer* s, const Segment* rows, Py_ssize_t start,
                      Py_ssize_t stop) noexcept nogil
