# The moments of one block of rows.
#
# One sweep sums the block about a pilot line. That is forecast from the blocks before or, failing
# that, found from a few sampled rows, which costs more: reading ahead upsets the CPU's prefetcher.
# The sums themselves show whether it was enough: if they cancel, overflow or hold a NaN, the
# block, now in cache, is swept again: past its gaps, screened, rescaled or about a better line.
from libc.math cimport fabs, isfinite
from libc.string cimport memcmp

from ..arith.double_double cimport (
    DD, NEGLIGIBLE, dd, dd_add, dd_div, dd_neg, dd_sub, dd_times, two_sum,
)
from ..arith.moments cimport Margin, Moments, clear_moments, mean_gap, place_mean
from ..arith.scaling cimport SAFE_HIGH, SAFE_LOW, safe_exponent, scaled_down
from ..read.rows cimport Forecast, Reader, screen_rows
from ..simd.kernels cimport FR_SAW_MISSING, Pilot, Rows, Sums, simd

# How far a raw sum of squares may exceed the centred one, and the residual one.
cdef double CENTRING_LOSS = 2.25, RESIDUAL_LOSS = 128
# A pilot is sloped where 1 - r^2 is below this.
cdef double STRAIGHT = 1.0 / 32


cdef inline double leading_bits(double value) noexcept nogil:
    cdef double spread = value * (2.0 ** 48 + 1)
    return spread - (spread - value) if fabs(value) < SAFE_HIGH else 0


cdef Pilot sample_pilot(const Rows* rows) noexcept nogil:
    """Near the mean, and a few bits from a stored value, so sums of whole numbers stay exact."""
    cdef Py_ssize_t count = min(rows.n, <Py_ssize_t>SAMPLES), step = rows.n // count
    cdef Py_ssize_t first = (rows.n - 1 - (count - 1) * step) // 2, k, near_x = 0, near_y = 0
    cdef double[SAMPLES] x, y, w
    cdef double weight = 0, x_mean = 0, y_mean = 0, sxx = 0, sxy = 0, syy = 0
    cdef Pilot pilot
    x[0] = y[0] = 0
    for k in range(count):
        x[k] = rows.x[first + k * step] - rows.x[first]
        y[k] = rows.y[first + k * step] - rows.y[first]
        w[k] = rows.w[first + k * step] if rows.w != NULL else 1
        weight += w[k]
        x_mean += w[k] * x[k]
        y_mean += w[k] * y[k]
    x_mean /= weight
    y_mean /= weight
    for k in range(count):
        x[k] -= x_mean
        y[k] -= y_mean
        sxx += w[k] * x[k] * x[k]
        sxy += w[k] * x[k] * y[k]
        syy += w[k] * y[k] * y[k]
        near_x = k if fabs(x[k]) < fabs(x[near_x]) else near_x
        near_y = k if fabs(y[k]) < fabs(y[near_y]) else near_y
    pilot.slope = pilot.y_lo = 0
    if sxx > 0 and fabs(sxy) < SAFE_HIGH * SAFE_HIGH * sxx and (
            sxy / sxx * sxy > (1 - STRAIGHT) * syy):
        pilot.slope = sxy / sxx
        pilot.x, pilot.y = rows.x[first + near_x * step], rows.y[first + near_x * step]
    else:
        pilot.x = rows.x[first + near_x * step] - leading_bits(x[near_x])
        pilot.y = rows.y[first + near_y * step] - leading_bits(y[near_y])
    return pilot


cdef Pilot forecast_pilot(const Forecast* f, DD x_origin, DD y_origin) noexcept nogil:
    cdef DD x = dd_add(dd_sub(dd(f.x.base, 0), x_origin), f.x.rest)
    cdef DD y = dd_add(dd_sub(dd(f.y.base, 0), y_origin), f.y.rest)
    cdef Pilot pilot
    pilot.x, pilot.y, pilot.y_lo, pilot.slope = x.hi + f.x_step, y.hi + f.y_step, 0, f.slope
    if f.slope != 0:
        y = dd_add(y, dd_times(dd_sub(dd(pilot.x, 0), x), f.slope))
        pilot.y, pilot.y_lo = y.hi, y.lo
    return pilot


cdef void update_forecast(Forecast* f, const Moments* m) noexcept nogil:
    if f.blocks < 0:
        return
    if m.n == 0 or m.x.exponent or m.y.exponent or m.weight_exponent:
        f.blocks = 0
        return
    if f.blocks:
        f.x_step, f.y_step = mean_gap(&f.x, &m.x).hi, mean_gap(&f.y, &m.y).hi
    f.x, f.y, f.blocks, f.slope = m.x, m.y, min(f.blocks + 1, 2), m.sxy.hi / m.sxx.hi
    if not (f.slope * m.sxy.hi > (1 - STRAIGHT) * m.syy.hi and fabs(f.slope) < SAFE_HIGH ** 2):
        f.slope = 0


cdef struct Centred:
    # A sweep's sums, moved to the block's mean and turned back from e to y.
    DD dx, dy  # the mean, measured from the pilot's point
    DD sxx, sxy, syy
    double slope, sse


cdef inline void set_sums(Moments* m, Py_ssize_t n, double weight, const Pilot* pilot,
                          const Centred* c, DD x_origin, DD y_origin) noexcept nogil:
    m.n, m.weight = n, dd(weight, 0)
    m.sxx, m.sxy, m.syy = c.sxx, c.sxy, c.syy
    place_mean(&m.x, x_origin, pilot.x, c.dx)
    place_mean(&m.y, y_origin, pilot.y, c.dy)


cdef inline void first_sweep(const Reader* reader, Pilot* pilot, Sums* sums) noexcept nogil:
    if has_forecast(reader):
        pilot[0] = forecast_pilot(&reader.forecast, reader.x_origin, reader.y_origin)
    else:
        pilot[0] = sample_pilot(&reader.rows)
    simd.sweep(&reader.rows, pilot, &reader.ahead, sums)


cdef inline Centred centre_sums(const Sums* sums, const Pilot* pilot) noexcept nogil:
    cdef Centred c
    cdef double b = pilot.slope
    c.dx = dd_div(dd(sums.d, 0), dd(sums.w, 0))
    c.dy = dd_div(dd(sums.e, 0), dd(sums.w, 0))
    c.sxx = dd_sub(dd(sums.dd, 0), dd_times(c.dx, sums.d))
    cdef DD sxe = dd_sub(dd(sums.de, 0), dd_times(c.dx, sums.e))
    cdef DD see = dd_sub(dd(sums.ee, 0), dd_times(c.dy, sums.e))
    cdef double tilt = sxe.hi / c.sxx.hi if c.sxx.hi > 0 else 0
    c.slope, c.sse = b + tilt, see.hi - tilt * sxe.hi
    c.sxy, c.syy = sxe, see
    if b != 0:
        # y = e + b x. An error in Sxx enters all three alike, so it leaves the residual alone.
        c.dy = dd_add(dd_add(c.dy, dd(pilot.y_lo, 0)), dd_times(c.dx, b))
        c.sxy = dd_add(sxe, dd_times(c.sxx, b))
        c.syy = dd_add(see, dd_times(dd_add(c.sxy, sxe), b))
    return c


cdef inline bint kept_digits(const Sums* sums, const Pilot* pilot, const Centred* c) noexcept nogil:
    # Moving to the mean takes this share of sqrt(Sxx Syy), squared, off a sum as small as r.
    cdef double cross_loss = (sums.dd / c.sxx.hi - 1) * (sums.ee / c.syy.hi - 1)
    if cross_loss > 0.1 + (c.sxy.hi / c.sxx.hi) * (c.sxy.hi / c.syy.hi):
        return False
    return (sums.dd <= CENTRING_LOSS * c.sxx.hi
            and sums.ee <= (CENTRING_LOSS if pilot.slope == 0 else 0.25) * c.syy.hi
            and sums.ee <= RESIDUAL_LOSS * max(c.sse, 0.0) + NEGLIGIBLE * c.syy.hi)


cdef Pilot better_pilot(const Sums* sums, const Pilot* old, const Centred* c) noexcept nogil:
    cdef Pilot pilot
    cdef DD x = two_sum(old.x, c.dx.hi), rise = c.dy
    pilot.x, pilot.slope = x.hi, 0
    if sums.dd < 1e6 * c.sxx.hi and c.sse < STRAIGHT * c.syy.hi:
        pilot.slope = c.slope
        rise = dd_sub(rise, dd_times(two_sum(x.lo, c.dx.lo), c.slope))
    cdef DD y = dd_add(dd(old.y, 0), rise)
    pilot.y, pilot.y_lo = y.hi, y.lo if pilot.slope != 0 else 0
    return pilot


cdef Py_ssize_t heaviest_row(const Rows* rows) noexcept nogil:
    cdef Py_ssize_t i, best = 0
    if rows.w != NULL:
        for i in range(rows.n):
            if rows.w[i] > rows.w[best]:
                best = i
    return best


cdef inline DD exact_integer_sum(DD a, DD b) noexcept nogil:
    cdef DD total = two_sum(a.hi, b.hi)
    return two_sum(total.hi, total.lo + (a.lo + b.lo))


cdef void move_origin(double* hi, double* lo, Py_ssize_t n, Py_ssize_t row,
                      DD* origin) noexcept nogil:
    """Measures integers from one of them, so that lo is negligible beside their spread."""
    cdef Py_ssize_t i
    if lo == NULL or not fabs(hi[row]) >= 1:
        return
    cdef DD step = dd(hi[row], lo[row]), value
    origin[0] = exact_integer_sum(origin[0], step)
    for i in range(n):
        value = exact_integer_sum(dd(hi[i], lo[i]), dd_neg(step))
        hi[i], lo[i] = value.hi, value.lo


cdef void move_origins(Reader* reader) noexcept nogil:
    cdef Rows* rows = &reader.rows
    cdef Py_ssize_t row = heaviest_row(rows)
    move_origin(rows.x, rows.x_lo, rows.n, row, &reader.x_origin)
    move_origin(rows.y, rows.y_lo, rows.n, row, &reader.y_origin)


cdef inline void set_range(Margin* margin, double low, double high, const double* hi,
                           const double* lo, Py_ssize_t n, DD origin,
                           const Margin* earlier) noexcept nogil:
    """The low halves are searched only if the block may hold an extreme of all the rows."""
    cdef double below = 0, above = 0, slack = 2.0 ** 15  # several ulps of any 64-bit integer
    cdef Py_ssize_t i
    if lo != NULL and not (earlier != NULL and earlier.low.hi + slack < origin.hi + low
                           and origin.hi + high < earlier.high.hi - slack):
        below, above = SAFE_HIGH, -SAFE_HIGH
        for i in range(n):
            if hi[i] == low:
                below = min(below, lo[i])
            if hi[i] == high:
                above = max(above, lo[i])
    margin.low, margin.high = dd(low, below), dd(high, above)
    if origin.hi != 0:
        margin.low = exact_integer_sum(origin, margin.low)
        margin.high = exact_integer_sum(origin, margin.high)
    margin.exponent = safe_exponent(max(-low, high))


cdef bint took_one_sweep(const Sums* sums, const Pilot* pilot, DD x_origin, DD y_origin,
                         Moments* m) noexcept nogil:
    """Of rows with no weights or low halves. False if `block_moments` would do more."""
    if not (isfinite(sums.dd + sums.ee) and sums.w > 0):
        return False
    cdef Centred c = centre_sums(sums, pilot)
    clear_moments(m)
    set_range(&m.x, sums.x_min, sums.x_max, NULL, NULL, 0, x_origin, NULL)
    set_range(&m.y, sums.y_min, sums.y_max, NULL, NULL, 0, y_origin, NULL)
    set_sums(m, <Py_ssize_t>sums.w, sums.w, pilot, &c, x_origin, y_origin)
    return m.x.exponent == m.y.exponent == 0 and kept_digits(sums, pilot, &c)


cdef bint sample_past_gaps(const Rows* rows, Pilot* pilot) noexcept nogil:
    """As `sample_pilot`, but a gap gives way to the next row. False if it found none."""
    cdef Py_ssize_t count = min(rows.n, <Py_ssize_t>SAMPLES), step = rows.n // count
    cdef Py_ssize_t first = (rows.n - 1 - (count - 1) * step) // 2, k, i
    cdef double[SAMPLES] x, y
    cdef Rows samples
    samples.x, samples.y, samples.w, samples.n = x, y, NULL, 0
    for k in range(count):
        for i in range(first + k * step, min(first + (k + 1) * step, rows.n)):
            if rows.x[i] == rows.x[i] and rows.y[i] == rows.y[i]:
                x[samples.n], y[samples.n], samples.n = rows.x[i], rows.y[i], samples.n + 1
                break
    if samples.n:
        pilot[0] = sample_pilot(&samples)
    return samples.n > 0


cdef bint swept_past_gaps(Reader* reader, Moments* m) noexcept nogil:
    """Without packing the other rows together first. False if they need that."""
    cdef Pilot pilot
    cdef Sums sums
    if has_forecast(reader):
        pilot = forecast_pilot(&reader.forecast, reader.x_origin, reader.y_origin)
    elif not sample_past_gaps(&reader.rows, &pilot):
        return False
    simd.sweep_present(&reader.rows, &pilot, &reader.ahead, &sums)
    if not took_one_sweep(&sums, &pilot, reader.x_origin, reader.y_origin, m):
        clear_moments(m)
        return False
    reader.expects_gaps = m.n < reader.rows.n
    if reader.expects_gaps:
        m.row_flags = screen_rows(reader) if reader.has_masks else FR_SAW_MISSING
    return True


cdef void block_moments(Reader* reader, const Moments* total, Moments* m) noexcept nogil:
    """The moments of the reader's block, fit for merging into `total`."""
    cdef const Moments* earlier = total if total.n else NULL
    cdef Rows* rows = &reader.rows
    cdef bint wide = rows.x_lo != NULL or rows.y_lo != NULL
    cdef bint doubtful = reader.expects_gaps or (wide and rows.w != NULL)
    cdef Pilot pilot, better
    cdef Sums sums
    clear_moments(m)

    if not doubtful:
        if wide:
            move_origins(reader)
        first_sweep(reader, &pilot, &sums)
        doubtful = not (isfinite(sums.dd + sums.ee) and sums.w_min > 0)
    if doubtful:
        if not wide and rows.w == NULL and swept_past_gaps(reader, m):
            return
        m.row_flags = screen_rows(reader)
        if rows.n == 0:
            return
        if wide:
            move_origins(reader)
        first_sweep(reader, &pilot, &sums)

    set_range(&m.x, sums.x_min, sums.x_max, rows.x, rows.x_lo, rows.n, reader.x_origin,
              &earlier.x if earlier != NULL else NULL)
    set_range(&m.y, sums.y_min, sums.y_max, rows.y, rows.y_lo, rows.n, reader.y_origin,
              &earlier.y if earlier != NULL else NULL)
    if not SAFE_LOW <= sums.w <= SAFE_HIGH:
        m.weight_exponent = safe_exponent(rows.w[heaviest_row(rows)])
    if m.x.exponent or m.y.exponent or m.weight_exponent:
        reader.forecast.blocks = -1
        rows.x = scaled_down(rows.x, rows.n, m.x.exponent, reader.buffers.x)
        rows.y = scaled_down(rows.y, rows.n, m.y.exponent, reader.buffers.y)
        rows.w = scaled_down(rows.w, rows.n, m.weight_exponent, reader.buffers.w)
        first_sweep(reader, &pilot, &sums)

    cdef Centred c = centre_sums(&sums, &pilot)
    for _ in range(MOST_SWEEPS):
        if kept_digits(&sums, &pilot, &c):
            break
        if has_forecast(reader):
            reader.forecast.blocks = -1
            first_sweep(reader, &pilot, &sums)
            c = centre_sums(&sums, &pilot)
            continue
        better = better_pilot(&sums, &pilot, &c)
        if memcmp(&better, &pilot, sizeof(Pilot)) == 0:
            break
        pilot = better
        simd.sweep(rows, &pilot, &reader.ahead, &sums)
        c = centre_sums(&sums, &pilot)

    set_sums(m, rows.n, sums.w, &pilot, &c, reader.x_origin, reader.y_origin)
