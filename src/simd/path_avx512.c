#include "kernels.h"
#ifdef FR_AVX512
#include <immintrin.h>
#include <string.h>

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
#define v_less_bits(a, b) ((int)_mm512_cmp_pd_mask(a, b, _CMP_LT_OQ))
#include "body.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
