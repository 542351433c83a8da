#include "kernels.h"
#ifdef FR_ARM64
#include <arm_neon.h>
#include <string.h>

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
#define v_fma(a, b, c) vfmaq_f64(c, a, b)
#define v_fnma(a, b, c) vfmsq_f64(c, a, b)

static inline int v_less_bits(vec a, vec b)
{
    uint64x2_t less = vcltq_f64(a, b);
    return (int)((vgetq_lane_u64(less, 0) & 1) | (vgetq_lane_u64(less, 1) & 2));
}
#include "body.h"
#endif
