from ..arith.double_double cimport DD, dd
from ..arith.moments cimport Margin, Moments, place_mean
from ..read.rows cimport Forecast, Reader
from ..simd.kernels cimport Pilot, Rows, Sums

cdef enum:
    SAMPLES = 8
    MOST_SWEEPS = 24  # each brings the pilot 16 digits closer; only extreme weights need over 3


cdef struct Centred:
    # A sweep's sums, moved to the block's mean and turned back from e to y.
    DD dx, dy  # the mean, measured from the pilot's point
    DD sxx, sxy, syy
    double slope, sse


cdef Pilot sample_pilot(const Rows* rows) noexcept nogil
cdef Pilot forecast_pilot(const Forecast* f, DD x_origin, DD y_origin) noexcept nogil
cdef void update_forecast(Forecast* f, const Moments* m) noexcept nogil
cdef Centred centre_sums(const Sums* sums, const Pilot* pilot) noexcept nogil
cdef bint kept_digits(const Sums* sums, const Pilot* pilot, const Centred* c) noexcept nogil
cdef void set_range(Margin* margin, double low, double high, const double* hi, const double* lo,
                    Py_ssize_t n, DD origin, const Margin* earlier) noexcept nogil
cdef void block_moments(Reader* reader, const Moments* total, Moments* m) noexcept nogil


cdef inline bint has_forecast(const Reader* reader) noexcept nogil:
    return reader.forecast.blocks >= 2


cdef inline void set_sums(Moments* m, Py_ssize_t n, double weight, const Pilot* pilot,
                          const Centred* c, DD x_origin, DD y_origin) noexcept nogil:
    m.n, m.weight = n, dd(weight, 0)
    m.sxx, m.sxy, m.syy = c.sxx, c.sxy, c.syy
    place_mean(&m.x, x_origin, pilot.x, c.dx)
    place_mean(&m.y, y_origin, pilot.y, c.dy)
