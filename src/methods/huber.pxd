# Huber's line. See huber.pyx.
from .sample cimport Estimate, Sample


cdef int huber(Sample* sample, double threshold, Estimate* out) noexcept nogil
