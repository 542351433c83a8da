# Deming's line. See deming.pyx.
from .sample cimport Estimate, Sample


cdef int deming(Sample* sample, double variance_ratio, Estimate* out) noexcept nogil
