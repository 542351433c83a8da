/* The vector primitives for ARM64's NEON, which have two lanes. body.h has the loops. */
#include "kernels.h"
#ifdef FR_ARM64
#include <arm_neon.h>

#define PATH neon
#define LANES 2
typedef float64x2_t vec;
#define v_set vdupq_n_f64
#define v_load vld1q_f64
#define v_store vst1q_f64
#define v_add vaddq_f64
#define v_sub vsubq_f64
#define v_mul vmulq_f64
#define v_min vminq_f64
#define v_max vmaxq_f64
#define v_min_number vminnmq_f64
#define v_max_number vmaxnmq_f64
#define v_quiet(a) vbslq_f64(vceqq_f64(a, a), a, vdupq_n_f64(NAN))
#define v_fma(a, b, c) vfmaq_f64(c, a, b)
#define v_fnma(a, b, c) vfmsq_f64(c, a, b)
#define v_div vdivq_f64
#define v_sqrt vsqrtq_f64
#define v_abs vabsq_f64

typedef uint64x2_t mask;
#define v_less vcltq_f64
#define v_at_most vcleq_f64
#define v_equal vceqq_f64
#define v_select vbslq_f64
#define v_either_nan(a, b)                                                                         \
    veorq_u64(vandq_u64(vceqq_f64(a, a), vceqq_f64(b, b)), vdupq_n_u64(~0ULL))
#define m_and vandq_u64
#define m_or vorrq_u64

static inline int m_bits(mask m)
{
    return (int)((vgetq_lane_u64(m, 0) & 1) | (vgetq_lane_u64(m, 1) & 2));
}

static inline void v_load_transposed(const double *rows, ptrdiff_t step, vec *r)
{
    r[0] = vzip1q_f64(v_load(rows), v_load(rows + step));
    r[1] = vzip2q_f64(v_load(rows), v_load(rows + step));
}

#define v_carry(a) vzip1q_f64(v_set(0.0), a)
#define v_gather(v, at) vcombine_f64(vld1_f64((v) + at[0]), vld1_f64((v) + at[1]))
#define v_load_floats(values) vcvt_f64_f32(vld1_f32(values))
#define v_load_pairs(pairs, r) v_load_transposed(pairs, 2, r)

#include "body.h"
#endif
