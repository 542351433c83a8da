/* The vector primitives for AVX2 with FMA, which have four lanes. body.h has the loops. */
#include "kernels.h"
#ifdef FR_X86
#include <immintrin.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#elif defined(__GNUC__)
#pragma GCC target("avx2,fma")
#endif

#define PATH avx2
#define LANES 4
typedef __m256d vec;
#define v_set _mm256_set1_pd
#define v_load _mm256_loadu_pd
#define v_store _mm256_storeu_pd
#define v_add _mm256_add_pd
#define v_sub _mm256_sub_pd
#define v_mul _mm256_mul_pd
#define v_min _mm256_min_pd
#define v_max _mm256_max_pd
#define v_fma _mm256_fmadd_pd
#define v_fnma _mm256_fnmadd_pd
#define v_div _mm256_div_pd
#define v_sqrt _mm256_sqrt_pd
#define v_abs(a) _mm256_andnot_pd(v_set(-0.0), a)

typedef __m256d mask;
#define v_less(a, b) _mm256_cmp_pd(a, b, _CMP_LT_OQ)
#define v_at_most(a, b) _mm256_cmp_pd(a, b, _CMP_LE_OQ)
#define v_equal(a, b) _mm256_cmp_pd(a, b, _CMP_EQ_OQ)
#define v_select(m, yes, no) _mm256_blendv_pd(no, yes, m)
#define v_either_nan(a, b) _mm256_cmp_pd(a, b, _CMP_UNORD_Q)
#define v_or_nan _mm256_or_pd
#define v_unless _mm256_andnot_pd
#define m_and _mm256_and_pd
#define m_or _mm256_or_pd
#define m_bits _mm256_movemask_pd

static inline void load_two_columns(const double *rows, ptrdiff_t step, vec *r)
{
    vec even = _mm256_castpd128_pd256(_mm_loadu_pd(rows));
    vec odd = _mm256_castpd128_pd256(_mm_loadu_pd(rows + step));
    even = _mm256_insertf128_pd(even, _mm_loadu_pd(rows + 2 * step), 1);
    odd = _mm256_insertf128_pd(odd, _mm_loadu_pd(rows + 3 * step), 1);
    r[0] = _mm256_unpacklo_pd(even, odd);
    r[1] = _mm256_unpackhi_pd(even, odd);
}

static inline void v_load_transposed(const double *rows, ptrdiff_t step, vec *r)
{
    load_two_columns(rows, step, r);
    load_two_columns(rows + 2, step, r + 2);
}

#define v_carry(a) _mm256_unpacklo_pd(v_set(0.0), a)
#define v_gather(v, at) _mm256_setr_pd((v)[at[0]], (v)[at[1]], (v)[at[2]], (v)[at[3]])
#define v_load_floats(values) _mm256_cvtps_pd(_mm_loadu_ps(values))
#define v_load_pairs(pairs, r) load_two_columns(pairs, 2, r)

#define v_append append_permuted
static inline int append_permuted(double *out, int bits, vec values)
{
    /* From the right, each hexadecimal digit names the half of a lane that comes next. */
    static const int halves[16] = {0x0,    0x10,     0x32,     0x3210,    0x54,   0x5410,
                                   0x5432, 0x543210, 0x76,     0x7610,    0x7632, 0x763210,
                                   0x7654, 0x765410, 0x765432, 0x76543210};
    const __m256i order = _mm256_srlv_epi32(_mm256_set1_epi32(halves[bits]),
                                            _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28));
    v_store(out, _mm256_castps_pd(_mm256_permutevar8x32_ps(_mm256_castpd_ps(values), order)));
    return (int)(0x4332322132212110 >> 4 * bits & 15); /* how many bits are set */
}

#ifdef __GNUC__
#define IN_REGISTER(value) __asm__("" : "+v"(value))
#endif

#include "body.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
