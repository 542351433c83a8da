# York's line. See york.pyx.
from .sample cimport Estimate, Sample


cdef int york(Sample* sample, Estimate* out) noexcept nogil
