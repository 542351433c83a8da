# The panels in which the vector loops sum and solve many lines; simd/kernels.h describes them.
from ..arith.double_double cimport DD
from ..simd.kernels cimport FR_PITCH, FR_RETRY, FR_TAG_BASE


cdef inline bint needs_retry(double tag) noexcept nogil:
    return tag == FR_TAG_BASE + FR_RETRY


cdef inline void set_field(double* panel, int field, DD value) noexcept nogil:
    panel[field * FR_PITCH] = value.hi
    panel[(field + 1) * FR_PITCH] = value.lo
