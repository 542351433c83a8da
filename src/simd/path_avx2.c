#include "kernels.h"
#ifdef FR_X86
#include <immintrin.h>
#include <string.h>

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
#define v_less_bits(a, b) _mm256_movemask_pd(_mm256_cmp_pd(a, b, _CMP_LT_OQ))
#include "body.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
