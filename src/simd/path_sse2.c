/* The vector primitives for SSE2, which have two lanes and no FMA. body.h has the loops. */
#include "kernels.h"
#ifdef FR_X86
#include <emmintrin.h>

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
#define v_div _mm_div_pd
#define v_sqrt _mm_sqrt_pd
#define v_abs(a) _mm_andnot_pd(v_set(-0.0), a)

typedef __m128d mask;
#define v_less _mm_cmplt_pd
#define v_at_most _mm_cmple_pd
#define v_equal _mm_cmpeq_pd
#define v_either_nan _mm_cmpunord_pd
#define v_or_nan _mm_or_pd
#define v_unless _mm_andnot_pd
#define m_and _mm_and_pd
#define m_or _mm_or_pd
#define m_bits _mm_movemask_pd

static inline vec v_select(mask m, vec yes, vec no)
{
    return _mm_or_pd(_mm_and_pd(m, yes), _mm_andnot_pd(m, no));
}

static inline void v_load_transposed(const double *rows, ptrdiff_t step, vec *r)
{
    r[0] = _mm_unpacklo_pd(v_load(rows), v_load(rows + step));
    r[1] = _mm_unpackhi_pd(v_load(rows), v_load(rows + step));
}

#define v_carry(a) _mm_unpacklo_pd(v_set(0.0), a)
#define v_gather(v, at) _mm_setr_pd((v)[at[0]], (v)[at[1]])
#define v_load_floats(values)                                                                      \
    _mm_cvtps_pd(_mm_castsi128_ps(_mm_loadl_epi64((const __m128i *)(values))))
#define v_load_pairs(pairs, r) v_load_transposed(pairs, 2, r)

#include "body.h"
#endif
