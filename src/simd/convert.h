/* Converting contiguous, aligned values of any dtype to doubles. The compiler vectorises these
   loops. */

/* Returns the value of a float16, given its bits. */
INLINE double from_half(uint64_t half)
{
    const uint64_t exponent = half >> 10 & 31, fraction = half & 1023;
    const double size = exponent == 0    ? (double)fraction / 16777216.0
                        : exponent == 31 ? fr_from_bits(UINT64_C(2047) << 52 | fraction << 42)
                                         : fr_from_bits((exponent + 1008) << 52 | fraction << 42);
    return half >> 15 ? -size : size;
}

#define WIDEN(type, convert)                                                                       \
    for (ptrdiff_t i = 0; i < n; i++)                                                              \
        out[i] = convert(((const type *)source)[i]);                                               \
    break

/* Converts n values to doubles. `kind` is any type from FR_FLOAT32 to FR_UINT32. */
static void widen(int kind, const void *source, ptrdiff_t n, double *out)
{
    switch (kind) {
    case FR_FLOAT32: WIDEN(float, (double));
    case FR_FLOAT16: WIDEN(uint16_t, from_half);
    case FR_LONG_DOUBLE: WIDEN(long double, (double));
    case FR_BOOL: WIDEN(uint8_t, !!);
    case FR_INT8: WIDEN(int8_t, (double));
    case FR_INT16: WIDEN(int16_t, (double));
    case FR_INT32: WIDEN(int32_t, (double));
    case FR_UINT8: WIDEN(uint8_t, (double));
    case FR_UINT16: WIDEN(uint16_t, (double));
    case FR_UINT32: WIDEN(uint32_t, (double));
    }
}

/* A 32-bit half, placed in the mantissa of 2^84 or 2^52, is converted by subtraction. */
#define UPPER_HALF(u) fr_from_bits(UINT64_C(0x4530000000000000) | (u) >> 32)
#define LOWER_HALF(u) fr_from_bits(UINT64_C(0x4330000000000000) | ((u) & 0xFFFFFFFF))

/* Writes out = value - origin and returns true, if every value is within 2^51 of the origin. An xor
   with `to_unsigned` makes the values unsigned; the origin is so already. */
INLINE int split_close(const uint64_t *values, ptrdiff_t n, uint64_t to_unsigned, uint64_t origin,
                       double *out)
{
    const uint64_t max_distance = UINT64_C(1) << 51, two_to_52 = UINT64_C(0x4330000000000000);
    const uint64_t below = origin < max_distance ? origin : max_distance,
                   base = (origin - below) ^ to_unsigned;
    const double zero = fr_from_bits(two_to_52 | below);
    uint64_t seen = (values[0] - base) | (values[n - 1] - base);
    if (seen >> 52 || origin > UINT64_MAX - 2 * max_distance)
        return 0;
    for (ptrdiff_t i = 0; i < n; i++) {
        const uint64_t step = values[i] - base;
        seen |= step;
        out[i] = fr_from_bits(two_to_52 | step) - zero;
    }
    return seen >> 52 == 0;
}

/* Converts n >= 1 64-bit integers, so that hi + lo = value - origin exactly. NaT gives NaN. The
   first and last times, which stand for infinity in databases, give an infinity. Returns FR_SPLIT_
   flags. Without FR_SPLIT_LOW_HALVES, every lo is 0 and may not have been written. */
static int split(int kind, const void *source, ptrdiff_t n, uint64_t origin, double *hi, double *lo)
{
    const uint64_t *values = source;
    const uint64_t to_unsigned = kind == FR_UINT64 ? 0 : UINT64_C(1) << 63;
    const int may_be_nat = kind >= FR_TICKS;
    if (!(may_be_nat && (origin ^ to_unsigned) >> 52 == 0) &&
        split_close(values, n, to_unsigned, origin ^ to_unsigned, hi))
        return 0;
    const double upper_origin = UPPER_HALF(origin ^ to_unsigned), lower_origin = LOWER_HALF(origin);
    uint64_t inexact = 0, extremes = 0;
    for (ptrdiff_t i = 0; i < n; i++) {
        const uint64_t u = values[i] ^ to_unsigned;
        const double upper = UPPER_HALF(u) - upper_origin, lower = LOWER_HALF(u) - lower_origin;
        const double sum = upper + lower, error = (upper - sum) + lower;
        hi[i] = sum;
        lo[i] = error;
        inexact |= fr_to_bits(error);
        extremes |= (u - 2) & ~(u + 1); /* its top bit is set by u = -1, 0 and 1, and few others */
    }
    int result_flags = inexact << 1 ? FR_SPLIT_LOW_HALVES : 0;
    for (ptrdiff_t i = 0; may_be_nat && extremes >> 63 && i < n; i++) {
        const uint64_t u = values[i] ^ to_unsigned;
        if (u + 1 <= 2) {
            hi[i] = u == 0 ? NAN : u == 1 ? -HUGE_VAL : HUGE_VAL;
            lo[i] = 0;
            result_flags |= u == 0 ? 0 : FR_SPLIT_INFINITY;
        }
    }
    return result_flags;
}

/* Copies n values of one of two interleaved columns. */
static void every_other(const double *source, ptrdiff_t n, double *out)
{
    for (ptrdiff_t i = 0; i < n; i++)
        out[i] = source[2 * i];
}

/* Copies n values, with `fill` in place of each whose byte of the mask is set. `out` may be
   `values`. */
static void apply_mask(const double *values, const char *mask, ptrdiff_t n, double fill,
                       double *out)
{
    ptrdiff_t i = 0;
    if (out != values)
        memcpy(out, values, (size_t)n * sizeof(double));
    for (; i + 64 <= n; i += 64) { /* Most masks are sparse, and most of the others are in runs. */
        uint64_t words[8];
        unsigned set = 0;
        memcpy(words, mask + i, 64);
        for (int k = 0; k < 8; k++)
            set |= (unsigned)(words[k] != 0) << k;
        for (; set; set &= set - 1) {
            const ptrdiff_t first = i + 8 * fr_lowest_bit(set);
            for (ptrdiff_t k = first; k < first + 8; k++) {
                const uint64_t chosen = UINT64_C(0) - (mask[k] != 0);
                out[k] = fr_from_bits((fr_to_bits(out[k]) & ~chosen) | (fr_to_bits(fill) & chosen));
            }
        }
    }
    for (; i < n; i++)
        out[i] = mask[i] ? fill : out[i];
}
