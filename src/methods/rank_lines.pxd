# The lines of Theil and Sen, and of Passing and Bablok. See rank_lines.pyx.
from .sample cimport Estimate, Sample


cdef int theil_sen(Sample* sample, double z, Estimate* out) noexcept nogil
cdef int passing_bablok(Sample* sample, double z, Estimate* out) noexcept nogil
