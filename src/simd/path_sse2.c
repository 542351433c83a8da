#include "kernels.h"
#ifdef FR_X86
#include <emmintrin.h>
#include <string.h>

#define PATH sse2
#define LANES 2
typedef __m128d vec;
#define v_set _mm_set1_pd
#define v_load _mm_loadu_pd
#define v_store _mm_storeu_pd
#define v_add _mm_add_pd
#define v_sub _mm_sub_pd
#define v_mul _mm_mul_pd
#define v_min _mm_min_pd
#define v_max _mm_max_pd
#define v_less_bits(a, b) _mm_movemask_pd(_mm_cmplt_pd(a, b))
#include "body.h"
#endif
