/* What the Cython core sees of the vector loops: their records, and one table of them per path. */
#ifndef FASTREG_KERNELS_H
#define FASTREG_KERNELS_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>

#if defined(_MSC_VER) && !defined(__clang__)
#pragma fp_contract(off)
#endif

#if (defined(__x86_64__) || defined(_M_X64)) && !defined(_M_ARM64EC)
#define FR_X86 1
/* AVX-512 stays off on Windows and macOS until it has been run there. */
#if !defined(_WIN32) && !defined(__APPLE__)
#define FR_AVX512 1
#endif
#elif defined(__aarch64__) || defined(_M_ARM64)
#define FR_ARM64 1
#endif

#if defined(__GNUC__) || defined(__clang__)
#define fr_prefetch(address) __builtin_prefetch(address)
#elif defined(FR_X86)
#include <xmmintrin.h>
#define fr_prefetch(address) _mm_prefetch((const char *)(address), _MM_HINT_T0)
#else
#define fr_prefetch(address) ((void)(address))
#endif

/* How a column stores its values. */
enum {
    FR_FLOAT64, FR_FLOAT32, FR_FLOAT16, FR_LONG_DOUBLE, FR_BOOL,
    FR_INT8, FR_INT16, FR_INT32, FR_UINT8, FR_UINT16, FR_UINT32,
    FR_INT64, FR_UINT64, FR_TICKS, FR_MONTHS
};

/* What was wrong with rows that were left out. */
enum { FR_SAW_MISSING = 1, FR_SAW_INFINITY = 2, FR_SAW_NEGATIVE_WEIGHT = 4 };

/* A row with a gap is missing as a whole, whatever its other values are. */
static inline int fr_row_faults(double x, double y, double w)
{
    const int missing = (x != x) | (y != y) | (w != w);
    const int infinite = (fabs(x) == HUGE_VAL) | (fabs(y) == HUGE_VAL) | (w == HUGE_VAL);
    return missing * FR_SAW_MISSING | (infinite & !missing) * FR_SAW_INFINITY |
           (w < 0) * FR_SAW_NEGATIVE_WEIGHT;
}

/* A block as contiguous doubles. A 64-bit integer is x + x_lo. w, x_lo and y_lo may be NULL. */
typedef struct {
    double *x, *y, *w, *x_lo, *y_lo;
    ptrdiff_t n;
} fr_rows;

/* A provisional line through (x, y + y_lo). */
typedef struct {
    double x, y, y_lo, slope;
} fr_pilot;

/* Weighted sums of 1, d, e, d*d, d*e and e*e, where d = x - pilot.x and e = y - pilot(x). */
typedef struct {
    double w, d, e, dd, de, ee;
    double x_min, x_max, y_min, y_max, w_min;
} fr_sums;

typedef struct {
    const char *name;
    void (*sweep)(const fr_rows *rows, const fr_pilot *pilot, fr_sums *sums);
    int (*screen)(const fr_rows *rows, fr_rows *kept);
    void (*widen)(int kind, const void *source, ptrdiff_t n, double *out);
    int (*split)(int kind, const void *source, ptrdiff_t n, uint64_t origin, double *hi,
                 double *lo);
} fr_kernels;

extern const fr_kernels fr_avx512, fr_avx2, fr_sse2, fr_neon, fr_scalar;

/* The paths that this CPU can run, fastest first; NULL past the last. */
const fr_kernels *fr_path(int rank);

#endif
