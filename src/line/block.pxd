# The moments of one block of a line's rows. See block.pyx.
from ..arith.double_double cimport DD
from ..arith.moments cimport Moments
from ..read.rows cimport Forecast, Reader
from ..simd.kernels cimport ProvisionalLine, Rows, Sums

cdef enum:
    SAMPLES = 8  # rows from which a provisional line is found
    # Each sweep brings the provisional line 16 digits closer. Only extreme weights need over 3.
    MAX_SWEEPS = 24


cdef ProvisionalLine provisional_from_sample(const Rows* rows) noexcept nogil
cdef ProvisionalLine provisional_from_forecast(const Forecast* f, DD x_origin,
                                               DD y_origin) noexcept nogil
cdef void update_forecast(Forecast* f, const Moments* m) noexcept nogil
cdef bint moments_from_sweep(const Sums* sums, const ProvisionalLine* provisional, DD x_origin,
                             DD y_origin, Moments* m) noexcept nogil
cdef void block_moments(Reader* reader, const Moments* total, Moments* m) noexcept nogil


cdef inline bint has_forecast(const Reader* reader) noexcept nogil:
    """Return whether enough blocks have been seen to forecast the next."""
    return reader.forecast.blocks >= 2
