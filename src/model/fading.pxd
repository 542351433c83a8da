from ..arith.double_double cimport DD
from ..arith.moments cimport Moments
from .layout cimport Form
from .merging cimport Merger


cdef struct Fade:
    # The sums of the rows' factors of decay, and of their squares, in units of 2^exponent.
    DD total, squares
    int exponent
    int lift  # the record's products are held 2^lift too large


cdef void age_record(const Form* form, Moments* m, Fade* fade, double halflives) noexcept nogil
cdef void append_part(const Merger* merger, Moments* total, Fade* fade, const Moments* part,
                      const Fade* part_fade) noexcept nogil
cdef void normalise(const Form* form, Moments* m, const Fade* fade, double latest,
                    double* effective, double* unit) noexcept nogil
