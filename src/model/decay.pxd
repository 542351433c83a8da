# Moments whose rows decay exponentially with age. See decay.pyx.
from ..arith.double_double cimport DD
from ..arith.moments cimport Moments
from .layout cimport Form
from .merging cimport Merger


# What is kept beside moments that decay. Python saves it as a dictionary, so the names of its
# fields must not change.
cdef struct DecayWeights:
    # The sums of the rows' decay factors, in units of 2^exponent, and of their squares.
    DD total, squares
    int exponent
    int lift  # the moments' products are stored 2^lift times too large, lest they underflow


cdef void age_moments(const Form* form, Moments* m, DecayWeights* decay,
                      double halflives) noexcept nogil
cdef void merge_later_part(const Merger* merger, Moments* total, DecayWeights* decay,
                           const Moments* part, const DecayWeights* part_decay) noexcept nogil
cdef void normalise(const Form* form, Moments* m, const DecayWeights* decay, double latest,
                    double* effective, double* unit) noexcept nogil
