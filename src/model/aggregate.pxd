# The state of the general path, which sums a segment's rows into moments. See aggregate.pyx.
from libc.stdint cimport int64_t

from ..arith.double_double cimport DD
from ..arith.moments cimport Moments, moments_bytes
from ..read.blocks cimport BlockReader, Segment
from ..runtime.scratch cimport Arena
from .basis cimport Basis
from .layout cimport Form
from .ldl cimport Ldl


# What a pass subtracts from the rows before it sums them, and how precisely it sums. The arrays
# have an entry for each column of the block; the first stands for the weights.
cdef struct Plan:
    int* exponents  # each column is scaled by 2^-exponent
    DD* shifts  # subtracted from the scaled columns, so that an offset costs no digits
    double* provisional  # the slopes of a provisional fit, which is subtracted from y
    bint use_dd
    bint only_y  # the predictors' sums are those of the last pass, whose shifts they keep
    Basis* basis  # for a polynomial
    void* effect_means  # NULL, or the FixedEffectMeans with which to demean the rows first


# The raw sums of one pass over some rows.
cdef struct CrossSums:
    int64_t* counts  # the number of rows used, and the FR_ROW_ flags of the others
    DD* ranges  # each view's lowest and highest value
    double* hi  # the products' lower triangle, in a padded square
    double* lo


# All that one thread needs to sum a model's moments and factorise them.
cdef struct Aggregator:
    const Form* form
    void* job  # NULL, or the Job to ask about Ctrl-C
    # With no more products than this, a segment is summed in double-double from the start.
    Py_ssize_t max_dd_products
    bint is_partial  # the moments will be merged with others
    int passes
    BlockReader reader
    Plan plan
    CrossSums sums
    Moments* moments  # followed, for a polynomial, by the plan's basis
    Ldl ldl


cdef void alloc_sums(CrossSums* sums, Arena* arena, const Form* form) noexcept nogil
cdef void alloc_aggregator(Aggregator* agg, Arena* arena, const Form* form, Py_ssize_t max_rows,
                           void* job) noexcept nogil
cdef void clear_sums(CrossSums* sums, const BlockReader* reader) noexcept nogil
cdef void form_terms(BlockReader* reader, const Form* form, const Plan* plan) noexcept nogil
cdef void sum_rows(BlockReader* reader, const Form* form, const Plan* plan, const Segment* rows,
                   Py_ssize_t start, Py_ssize_t stop, CrossSums* sums, void* job) noexcept nogil
cdef void add_sums(CrossSums* total, const CrossSums* part,
                   const BlockReader* reader) noexcept nogil
cdef void make_plan(Aggregator* agg, const Segment* rows, bint from_every_row) noexcept nogil
cdef bint review_pass(Aggregator* agg, const Segment* rows) noexcept nogil
cdef void aggregate(Aggregator* agg, const Segment* rows) noexcept nogil


cdef inline size_t model_moments_bytes(const Form* form) noexcept nogil:
    """Return the size in bytes of a model's moments, with the basis that follows a polynomial's."""
    return moments_bytes(form.predictors + 1) + (sizeof(Basis) if form.degree else 0)


cdef inline Basis* basis_of(const Form* form, const Moments* moments) noexcept nogil:
    """Return the basis that is stored after a polynomial's moments."""
    return <Basis*>(<char*>moments + moments_bytes(form.predictors + 1))


cdef inline void begin_aggregation(Aggregator* agg, const Segment* rows) noexcept nogil:
    """Make the plan for the first pass over a segment."""
    make_plan(agg, rows, agg.is_partial)
