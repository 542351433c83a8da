from libc.stdint cimport int64_t

from ..arith.double_double cimport DD
from ..arith.moments cimport Moments, moments_bytes
from ..read.blocks cimport BlockReader, Segment
from ..runtime.scratch cimport Arena
from .basis cimport Basis
from .layout cimport Form
from .ldl cimport Ldl


cdef struct Plan:
    # For the block's columns; the first stands for the weights.
    int* exponents
    DD* shifts
    double* provisional
    bint use_dd
    Basis* basis
    void* effect_means  # NULL, or the KeyMeans to take off the rows first


cdef struct CrossSums:
    int64_t* counts  # the rows used, and the FR_SAW_ flags of the others
    DD* ranges  # each view's lowest and highest value
    double* hi  # the products' lower triangle, in a padded square
    double* lo


cdef struct Aggregator:
    const Form* form
    void* job
    Py_ssize_t max_dd_products  # a segment with no more than these is summed exactly at once
    bint is_partial  # its record will be merged with others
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
    return moments_bytes(form.predictors + 1) + (sizeof(Basis) if form.degree else 0)


cdef inline Basis* basis_of(const Form* form, const Moments* moments) noexcept nogil:
    return <Basis*>(<char*>moments + moments_bytes(form.predictors + 1))


cdef inline void begin_aggregation(Aggregator* agg, const Segment* rows) noexcept nogil:
    make_plan(agg, rows, agg.is_partial)
