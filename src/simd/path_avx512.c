/* The vector primitives for AVX-512, which have eight lanes. body.h has the loops. */
#include "kernels.h"
#ifdef FR_AVX512
#include <immintrin.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f,avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx512f,avx2,fma")
#endif

#define PATH avx512
#define LANES 8
typedef __m512d vec;
#define v_set _mm512_set1_pd
#define v_load _mm512_loadu_pd
#define v_store _mm512_storeu_pd
#define v_add _mm512_add_pd
#define v_sub _mm512_sub_pd
#define v_mul _mm512_mul_pd
#define v_min _mm512_min_pd
#define v_max _mm512_max_pd
#define v_fma _mm512_fmadd_pd
#define v_fnma _mm512_fnmadd_pd
#define v_div _mm512_div_pd
#define v_sqrt _mm512_sqrt_pd
#define v_abs _mm512_abs_pd

typedef __mmask8 mask;
#define v_less(a, b) _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ)
#define v_at_most(a, b) _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ)
#define v_equal(a, b) _mm512_cmp_pd_mask(a, b, _CMP_EQ_OQ)
#define v_select(m, yes, no) _mm512_mask_blend_pd(m, no, yes)
#define v_either_nan(a, b) _mm512_cmp_pd_mask(a, b, _CMP_UNORD_Q)
#define m_and(a, b) ((mask)((a) & (b)))
#define m_or(a, b) ((mask)((a) | (b)))
#define m_bits(m) ((int)(m))

static inline void v_load_transposed(const double *rows, ptrdiff_t step, vec *r)
{
    vec a[8], b[8];
    for (int k = 0; k < 4; k++) {
        const vec even = v_load(rows + 2 * k * step), odd = v_load(rows + (2 * k + 1) * step);
        a[k] = _mm512_unpacklo_pd(even, odd);
        a[k + 4] = _mm512_unpackhi_pd(even, odd);
    }
    for (int k = 0; k < 4; k++) {
        b[k] = _mm512_shuffle_f64x2(a[2 * k], a[2 * k + 1], 0x88);
        b[k + 4] = _mm512_shuffle_f64x2(a[2 * k], a[2 * k + 1], 0xDD);
    }
    for (int k = 0; k < 4; k++) {
        r[k] = _mm512_shuffle_f64x2(b[2 * k], b[2 * k + 1], 0x88);
        r[k + 4] = _mm512_shuffle_f64x2(b[2 * k], b[2 * k + 1], 0xDD);
    }
}

#define v_carry(a) _mm512_unpacklo_pd(v_set(0.0), a)
#define v_gather(v, at)                                                                            \
    _mm512_set_pd((v)[at[7]], (v)[at[6]], (v)[at[5]], (v)[at[4]], (v)[at[3]], (v)[at[2]],          \
                  (v)[at[1]], (v)[at[0]])
#define v_load_floats(values) _mm512_cvtps_pd(_mm256_loadu_ps(values))

static inline void v_load_pairs(const double *pairs, vec *r)
{
    const vec first = v_load(pairs), second = v_load(pairs + 8);
    r[0] = _mm512_permutex2var_pd(first, _mm512_set_epi64(14, 12, 10, 8, 6, 4, 2, 0), second);
    r[1] = _mm512_permutex2var_pd(first, _mm512_set_epi64(15, 13, 11, 9, 7, 5, 3, 1), second);
}

#define v_append append_compressed
static inline int append_compressed(double *out, int bits, vec values)
{
    v_store(out, _mm512_mask_compress_pd(values, (mask)bits, values));
    return __builtin_popcount((unsigned)bits);
}

#ifdef __GNUC__
#define IN_REGISTER(value) __asm__("" : "+v"(value))
#endif

#include "body.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
