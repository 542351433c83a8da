# The moments of one block of a line's rows.
#
# One sweep sums the block about a provisional line, which is subtracted so that neither an offset
# nor a close fit costs digits. That line is forecast from the blocks before. Failing that, it is
# found from a few sampled rows, which costs more, since reading ahead upsets the CPU's prefetcher.
#
# The sums themselves show whether one sweep was enough. If they cancel, overflow or hold a NaN, the
# block, which is now in cache, is swept again: skipping its missing values, without its unusable
# rows, rescaled, or about a better line.
from libc.math cimport fabs, isfinite
from libc.string cimport memcmp

from ..arith.double_double cimport (
    DD, NEGLIGIBLE, dd, dd_add, dd_div, dd_neg, dd_sub, dd_times, two_sum,
)
from ..arith.moments cimport Marginal, Moments, clear_moments, mean_difference, set_mean_from_offset
from ..arith.scaling cimport UNSCALED_HIGH, UNSCALED_LOW, scaled_down, scaling_exponent
from ..read.rows cimport Forecast, Reader, screen_rows
from ..simd.kernels cimport FR_ROW_MISSING, ProvisionalLine, Rows, Sums, simd

# The factors by which a raw sum of squares may exceed the centred one, and the residual one.
cdef double CENTRING_LOSS = 2.25, RESIDUAL_LOSS = 128
# The provisional line gets a slope where 1 - r^2 is below this. Otherwise it is horizontal.
cdef double CLOSE_FIT = 1.0 / 32


cdef inline double leading_bits(double value) noexcept nogil:
    """Return a value rounded to its five leading bits, or 0 if it is too large for that."""
    cdef double spread = value * (2.0 ** 48 + 1)
    return spread - (spread - value) if fabs(value) < UNSCALED_HIGH else 0


cdef ProvisionalLine provisional_from_sample(const Rows* rows) noexcept nogil:
    """Return a provisional line from a few evenly spaced rows.

    Its point is near their mean, and differs from a stored value by a number of only a few bits, so
    that sums of whole numbers stay exact.
    """
    cdef Py_ssize_t count = min(rows.n, <Py_ssize_t>SAMPLES), step = rows.n // count
    cdef Py_ssize_t first = (rows.n - 1 - (count - 1) * step) // 2, k, near_x = 0, near_y = 0
    cdef double[SAMPLES] x, y, w
    cdef double weight = 0, x_mean = 0, y_mean = 0, sxx = 0, sxy = 0, syy = 0
    cdef ProvisionalLine provisional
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
    provisional.slope = provisional.y_lo = 0
    if (sxx > 0 and fabs(sxy) < UNSCALED_HIGH * UNSCALED_HIGH * sxx
            and (sxy / sxx * sxy > (1 - CLOSE_FIT) * syy)):
        provisional.slope = sxy / sxx
        provisional.x, provisional.y = rows.x[first + near_x * step], rows.y[first + near_x * step]
    else:
        provisional.x = rows.x[first + near_x * step] - leading_bits(x[near_x])
        provisional.y = rows.y[first + near_y * step] - leading_bits(y[near_y])
    return provisional


cdef ProvisionalLine provisional_from_forecast(const Forecast* f, DD x_origin,
                                               DD y_origin) noexcept nogil:
    """Return the provisional line through the forecast mean, measured from these origins."""
    cdef DD x = dd_add(dd_sub(dd(f.x.base, 0), x_origin), f.x.rest)
    cdef DD y = dd_add(dd_sub(dd(f.y.base, 0), y_origin), f.y.rest)
    cdef ProvisionalLine provisional
    provisional.x = x.hi + f.x_step
    provisional.y = y.hi + f.y_step
    provisional.y_lo = 0
    provisional.slope = f.slope
    if f.slope != 0:
        y = dd_add(y, dd_times(dd_sub(dd(provisional.x, 0), x), f.slope))
        provisional.y, provisional.y_lo = y.hi, y.lo
    return provisional


cdef void update_forecast(Forecast* f, const Moments* m) noexcept nogil:
    """Update the forecast with the moments of the block that was just summed."""
    if f.blocks < 0:
        return
    if m.n == 0 or m.x.exponent or m.y.exponent or m.weight_exponent:
        f.blocks = 0
        return
    if f.blocks:
        f.x_step, f.y_step = mean_difference(&f.x, &m.x).hi, mean_difference(&f.y, &m.y).hi
    f.x, f.y, f.blocks, f.slope = m.x, m.y, min(f.blocks + 1, 2), m.sxy.hi / m.sxx.hi
    if not (f.slope * m.sxy.hi > (1 - CLOSE_FIT) * m.syy.hi and fabs(f.slope) < UNSCALED_HIGH ** 2):
        f.slope = 0


# A sweep's sums, centred on the block's mean, and converted from the provisional residual e back to
# y.
cdef struct Centred:
    DD dx, dy  # the mean, measured from the provisional line's point
    DD sxx, sxy, syy
    double slope, sse


cdef inline void set_sums(Moments* m, Py_ssize_t n, double weight,
                          const ProvisionalLine* provisional, const Centred* c, DD x_origin,
                          DD y_origin) noexcept nogil:
    """Write a block's count, weight, means and centred products to m."""
    m.n, m.weight = n, dd(weight, 0)
    m.sxx, m.sxy, m.syy = c.sxx, c.sxy, c.syy
    set_mean_from_offset(&m.x, x_origin, provisional.x, c.dx)
    set_mean_from_offset(&m.y, y_origin, provisional.y, c.dy)


cdef inline void first_sweep(const Reader* reader, ProvisionalLine* provisional,
                             Sums* sums) noexcept nogil:
    """Choose a provisional line, from the forecast or a sample, and sweep the block about it."""
    if has_forecast(reader):
        provisional[0] = provisional_from_forecast(&reader.forecast, reader.x_origin,
                                                   reader.y_origin)
    else:
        provisional[0] = provisional_from_sample(&reader.rows)
    simd.sweep(&reader.rows, provisional, &reader.ahead, sums)


cdef inline Centred centre_sums(const Sums* sums,
                                const ProvisionalLine* provisional) noexcept nogil:
    """Return the centred sums of x and y, given a sweep's sums about a provisional line."""
    cdef Centred c
    cdef double b = provisional.slope
    c.dx = dd_div(dd(sums.d, 0), dd(sums.w, 0))
    c.dy = dd_div(dd(sums.e, 0), dd(sums.w, 0))
    c.sxx = dd_sub(dd(sums.dd, 0), dd_times(c.dx, sums.d))
    cdef DD sxe = dd_sub(dd(sums.de, 0), dd_times(c.dx, sums.e))
    cdef DD see = dd_sub(dd(sums.ee, 0), dd_times(c.dy, sums.e))
    cdef double slope_correction = sxe.hi / c.sxx.hi if c.sxx.hi > 0 else 0
    c.slope, c.sse = b + slope_correction, see.hi - slope_correction * sxe.hi
    c.sxy, c.syy = sxe, see
    if b != 0:
        # y = e + b x. An error in Sxx enters all three alike, so it leaves the residual alone.
        c.dy = dd_add(dd_add(c.dy, dd(provisional.y_lo, 0)), dd_times(c.dx, b))
        c.sxy = dd_add(sxe, dd_times(c.sxx, b))
        c.syy = dd_add(see, dd_times(dd_add(c.sxy, sxe), b))
    return c


cdef inline bint is_accurate(const Sums* sums, const ProvisionalLine* provisional,
                             const Centred* c) noexcept nogil:
    """Return whether a sweep's sums cancel little enough, when they are centred, to be kept."""
    # Centring subtracts from Sxy a term whose square is this share of Sxx Syy. Sxy itself is only r
    # sqrt(Sxx Syy), so it may cancel although the sums of squares do not.
    cdef double cross_loss = (sums.dd / c.sxx.hi - 1) * (sums.ee / c.syy.hi - 1)
    if cross_loss > 0.1 + (c.sxy.hi / c.sxx.hi) * (c.sxy.hi / c.syy.hi):
        return False
    return (sums.dd <= CENTRING_LOSS * c.sxx.hi
            and sums.ee <= (CENTRING_LOSS if provisional.slope == 0 else 0.25) * c.syy.hi
            and sums.ee <= RESIDUAL_LOSS * max(c.sse, 0.0) + NEGLIGIBLE * c.syy.hi)


cdef ProvisionalLine improved_provisional(const Sums* sums, const ProvisionalLine* old,
                                          const Centred* c) noexcept nogil:
    """Return a provisional line through the mean that a sweep found, sloped if the fit is close."""
    cdef ProvisionalLine provisional
    cdef DD x = two_sum(old.x, c.dx.hi), dy = c.dy
    provisional.x, provisional.slope = x.hi, 0
    if sums.dd < 1e6 * c.sxx.hi and c.sse < CLOSE_FIT * c.syy.hi:
        provisional.slope = c.slope
        dy = dd_sub(dy, dd_times(two_sum(x.lo, c.dx.lo), c.slope))
    cdef DD y = dd_add(dd(old.y, 0), dy)
    provisional.y, provisional.y_lo = y.hi, y.lo if provisional.slope != 0 else 0
    return provisional


cdef Py_ssize_t heaviest_row(const Rows* rows) noexcept nogil:
    """Return the index of the row with the largest weight, or 0 without weights."""
    cdef Py_ssize_t i, best = 0
    if rows.w != NULL:
        for i in range(rows.n):
            if rows.w[i] > rows.w[best]:
                best = i
    return best


cdef inline DD exact_integer_sum(DD a, DD b) noexcept nogil:
    """Return a + b, which is exact for double-doubles that hold 64-bit integers."""
    cdef DD total = two_sum(a.hi, b.hi)
    return two_sum(total.hi, total.lo + (a.lo + b.lo))


cdef void move_origin(double* hi, double* lo, Py_ssize_t n, Py_ssize_t row,
                      DD* origin) noexcept nogil:
    """Subtract one row's value from wide integers, so that lo is negligible beside their spread.

    That value is added to `origin`.
    """
    cdef Py_ssize_t i
    if lo == NULL or not fabs(hi[row]) >= 1:
        return
    cdef DD step = dd(hi[row], lo[row]), value
    origin[0] = exact_integer_sum(origin[0], step)
    for i in range(n):
        value = exact_integer_sum(dd(hi[i], lo[i]), dd_neg(step))
        hi[i], lo[i] = value.hi, value.lo


cdef void move_origins(Reader* reader) noexcept nogil:
    """Measure the block's wide integers, in x and in y, from its heaviest row."""
    cdef Rows* rows = &reader.rows
    cdef Py_ssize_t row = heaviest_row(rows)
    move_origin(rows.x, rows.x_lo, rows.n, row, &reader.x_origin)
    move_origin(rows.y, rows.y_lo, rows.n, row, &reader.y_origin)


cdef inline void set_range(Marginal* marginal, double low, double high, const double* hi,
                           const double* lo, Py_ssize_t n, DD origin,
                           const Marginal* earlier) noexcept nogil:
    """Set a marginal's range and exponent from the extremes of a block's high halves.

    The low halves are searched only if the block may hold an extreme of all the rows, as judged
    from the `earlier` ones.
    """
    cdef double below = 0, above = 0, slack = 2.0 ** 15  # several ulps of any 64-bit integer
    cdef Py_ssize_t i
    if lo != NULL and not (earlier != NULL and earlier.low.hi + slack < origin.hi + low
                           and origin.hi + high < earlier.high.hi - slack):
        below, above = UNSCALED_HIGH, -UNSCALED_HIGH
        for i in range(n):
            if hi[i] == low:
                below = min(below, lo[i])
            if hi[i] == high:
                above = max(above, lo[i])
    marginal.low, marginal.high = dd(low, below), dd(high, above)
    if origin.hi != 0:
        marginal.low = exact_integer_sum(origin, marginal.low)
        marginal.high = exact_integer_sum(origin, marginal.high)
    marginal.exponent = scaling_exponent(max(-low, high))


cdef bint moments_from_sweep(const Sums* sums, const ProvisionalLine* provisional, DD x_origin,
                             DD y_origin, Moments* m) noexcept nogil:
    """Write the moments that one sweep gives, for rows with no weights or low halves.

    Return False if that sweep was not enough, so that `block_moments` would do more.
    """
    if not (isfinite(sums.dd + sums.ee) and sums.w > 0):
        return False
    cdef Centred c = centre_sums(sums, provisional)
    clear_moments(m)
    set_range(&m.x, sums.x_min, sums.x_max, NULL, NULL, 0, x_origin, NULL)
    set_range(&m.y, sums.y_min, sums.y_max, NULL, NULL, 0, y_origin, NULL)
    set_sums(m, <Py_ssize_t>sums.w, sums.w, provisional, &c, x_origin, y_origin)
    return m.x.exponent == m.y.exponent == 0 and is_accurate(sums, provisional, &c)


cdef bint sample_skipping_missing(const Rows* rows, ProvisionalLine* provisional) noexcept nogil:
    """Do as `provisional_from_sample` does, but replace a missing row by the next that is present.

    Return False if no row was found.
    """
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
        provisional[0] = provisional_from_sample(&samples)
    return samples.n > 0


cdef bint sweep_skipping_missing(Reader* reader, Moments* m) noexcept nogil:
    """Write a block's moments from one sweep that skips the rows with a NaN.

    Return False if that was not enough, so that the usable rows must be packed together first.
    """
    cdef ProvisionalLine provisional
    cdef Sums sums
    if has_forecast(reader):
        provisional = provisional_from_forecast(&reader.forecast, reader.x_origin, reader.y_origin)
    elif not sample_skipping_missing(&reader.rows, &provisional):
        return False
    simd.sweep_present(&reader.rows, &provisional, &reader.ahead, &sums)
    if not moments_from_sweep(&sums, &provisional, reader.x_origin, reader.y_origin, m):
        clear_moments(m)
        return False
    reader.expects_missing = m.n < reader.rows.n
    if reader.expects_missing:
        m.row_flags = screen_rows(reader) if reader.has_masks else FR_ROW_MISSING
    return True


cdef void block_moments(Reader* reader, const Moments* total, Moments* m) noexcept nogil:
    """Write to m the moments of the reader's block.

    Their ranges are exact only as far as merging them into `total` needs.
    """
    cdef const Moments* earlier = total if total.n else NULL
    cdef Rows* rows = &reader.rows
    cdef bint wide = rows.x_lo != NULL or rows.y_lo != NULL
    cdef bint needs_screening = reader.expects_missing or (wide and rows.w != NULL)
    cdef ProvisionalLine provisional, better
    cdef Sums sums
    clear_moments(m)

    if not needs_screening:
        if wide:
            move_origins(reader)
        first_sweep(reader, &provisional, &sums)
        needs_screening = not (isfinite(sums.dd + sums.ee) and sums.w_min > 0)
    if needs_screening:
        if not wide and rows.w == NULL and sweep_skipping_missing(reader, m):
            return
        m.row_flags = screen_rows(reader)
        if rows.n == 0:
            return
        if wide:
            move_origins(reader)
        first_sweep(reader, &provisional, &sums)

    set_range(&m.x, sums.x_min, sums.x_max, rows.x, rows.x_lo, rows.n, reader.x_origin,
              &earlier.x if earlier != NULL else NULL)
    set_range(&m.y, sums.y_min, sums.y_max, rows.y, rows.y_lo, rows.n, reader.y_origin,
              &earlier.y if earlier != NULL else NULL)
    if not UNSCALED_LOW <= sums.w <= UNSCALED_HIGH:
        m.weight_exponent = scaling_exponent(rows.w[heaviest_row(rows)])
    if m.x.exponent or m.y.exponent or m.weight_exponent:
        reader.forecast.blocks = -1
        rows.x = scaled_down(rows.x, rows.n, m.x.exponent, reader.buffers.x)
        rows.y = scaled_down(rows.y, rows.n, m.y.exponent, reader.buffers.y)
        rows.w = scaled_down(rows.w, rows.n, m.weight_exponent, reader.buffers.w)
        first_sweep(reader, &provisional, &sums)

    cdef Centred c = centre_sums(&sums, &provisional)
    for _ in range(MAX_SWEEPS):
        if is_accurate(&sums, &provisional, &c):
            break
        if has_forecast(reader):
            reader.forecast.blocks = -1
            first_sweep(reader, &provisional, &sums)
            c = centre_sums(&sums, &provisional)
            continue
        better = improved_provisional(&sums, &provisional, &c)
        if memcmp(&better, &provisional, sizeof(ProvisionalLine)) == 0:
            break
        provisional = better
        simd.sweep(rows, &provisional, &reader.ahead, &sums)
        c = centre_sums(&sums, &provisional)

    set_sums(m, rows.n, sums.w, &provisional, &c, reader.x_origin, reader.y_origin)
