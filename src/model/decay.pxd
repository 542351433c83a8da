from ..arith.double_double cimport DD
from ..arith.moments cimport Moments
from .layout cimport Form
from .merging cimport Merger


cdef struct DecayWeights:
    # The sums of the rows' factors of decay, and of their squares, in units of 2^exponent.
    DD total, squares
    int exponent
    int lift  # the record's products are held 2^lift too large


cdef void age_moments(const Form* form, Moments* m, DecayWeights* decay,
                      double halflives) noexcept nogil
cdef void merge_later_part(const Merger* merger, Moments* total, DecayWeights* decay,
                           const Moments* part, const DecayWeights* part_decay) noexcept nogil
cdef void normalise(const Form* form, Moments* m, const DecayWeights* decay, double latest,
                    double* effective, double* unit) noexcept nogil
