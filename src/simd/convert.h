/* Contiguous, aligned values of any dtype to doubles. The compiler vectorises these loops. */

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

/* hi + lo = value - origin exactly, for 64-bit integers; NaT gives NaN. True if any lo is not 0. */
static int split(int kind, const void *source, ptrdiff_t n, uint64_t origin, double *hi, double *lo)
{
    const uint64_t to_unsigned = kind == FR_UINT64 ? 0 : UINT64_C(1) << 63;
    const uint64_t nat_bits = kind >= FR_TICKS ? UINT64_C(0x7FF8000000000000) : 0;
    const double upper_origin = UPPER_HALF(origin ^ to_unsigned), lower_origin = LOWER_HALF(origin);
    uint64_t inexact = 0;
    for (ptrdiff_t i = 0; i < n; i++) {
        const uint64_t u = ((const uint64_t *)source)[i] ^ to_unsigned;
        const uint64_t nat = u == 0 ? nat_bits : 0;
        const double upper = UPPER_HALF(u) - upper_origin, lower = LOWER_HALF(u) - lower_origin;
        const double sum = upper + lower, error = (upper - sum) + lower;
        hi[i] = fr_from_bits(fr_to_bits(sum) | nat);
        lo[i] = fr_from_bits(nat ? 0 : fr_to_bits(error));
        inexact |= fr_to_bits(lo[i]);
    }
    return inexact << 1 != 0;
}
