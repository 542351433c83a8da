from libc.stdint cimport int64_t

from ..arith.double_double cimport DD
from ..arith.moments cimport Moments, moments_bytes
from ..read.blocks cimport BlockReader, Segment
from ..runtime.scratch cimport Arena
from .basis cimport Basis
from .factor cimport Factor
from .layout cimport Form


cdef struct Plan:
    # For the block's columns; the first stands for the weights.
    int* exponents
    DD* anchors
    double* pilot
    bint exact
    Basis* basis
    void* effect_means  # NULL, or the KeyMeans to take off the rows first


cdef struct CrossSums:
    int64_t* counts  # the rows used, and the FR_SAW_ flags of the others
    DD* ranges  # each view's lowest and highest value
    double* hi  # the products' lower triangle, in a padded square
    double* lo


cdef struct Gatherer:
    const Form* form
    void* job
    Py_ssize_t exact_products  # a segment with no more than these is summed exactly at once
    bint is_partial  # its record will be merged with others
    int passes
    BlockReader reader
    Plan plan
    CrossSums sums
    Moments* record  # followed, for a polynomial, by the plan's basis
    Factor factor


cdef void carve_sums(CrossSums* sums, Arena* arena, const Form* form) noexcept nogil
cdef void carve_gatherer(Gatherer* g, Arena* arena, const Form* form, Py_ssize_t most_rows,
                         void* job) noexcept nogil
cdef void clear_sums(CrossSums* sums, const BlockReader* reader) noexcept nogil
cdef void form_terms(BlockReader* reader, const Form* form, const Plan* plan) noexcept nogil
cdef void sum_rows(BlockReader* reader, const Form* form, const Plan* plan, const Segment* rows,
                   Py_ssize_t start, Py_ssize_t stop, CrossSums* sums, void* job) noexcept nogil
cdef void add_sums(CrossSums* total, const CrossSums* part,
                   const BlockReader* reader) noexcept nogil
cdef void make_plan(Gatherer* g, const Segment* rows, bint from_every_row) noexcept nogil
cdef bint review_pass(Gatherer* g, const Segment* rows) noexcept nogil
cdef void gather(Gatherer* g, const Segment* rows) noexcept nogil


cdef inline size_t record_bytes(const Form* form) noexcept nogil:
    return moments_bytes(form.predictors + 1) + (sizeof(Basis) if form.degree else 0)


cdef inline Basis* basis_of(const Form* form, const Moments* record) noexcept nogil:
    return <Basis*>(<char*>record + moments_bytes(form.predictors + 1))


cdef inline void begin_gathering(Gatherer* g, const Segment* rows) noexcept nogil:
    make_plan(g, rows, g.is_partial)
