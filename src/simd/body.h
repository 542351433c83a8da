/* The one kernel body. Each path_*.c defines PATH, LANES, vec, mask and the v_ and m_
   primitives, then includes this file.
   v_fma is a*b + c and v_fnma is c - a*b; only fused paths define them. */
#ifdef _MSC_VER
#define INLINE static __forceinline
#define UNROLLED
#define FEW_UNROLLED
#define NOT_UNROLLED
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
#define FEW_UNROLLED _Pragma("GCC unroll 7")
#define NOT_UNROLLED _Pragma("GCC unroll 1")
#endif
/* The address need not be valid, so it is not formed as a pointer sum. */
#define prefetch_at(values, i) fr_prefetch((const void *)((uintptr_t)(values) + 8 * (uintptr_t)(i)))
#define ALL_LANES ((1 << LANES) - 1)

#ifndef v_unless
#define v_or_nan(m, a) v_select(m, v_set(NAN), a)
#define v_unless(m, a) v_select(m, v_set(0.0), a)
#endif
#ifndef v_min_number /* these give their second argument if the first is a quiet NaN */
#define v_quiet(a) (a)
#define v_min_number v_min
#define v_max_number v_max
#endif

#include "exact.h"

#include "convert.h"
#include "screen.h"
#include "sigma.h"
#include "sweep.h"

#include "lanes.h"

#include "cross.h"
#include "orthogonalise.h"
#include "panel.h"
#include "project.h"
#include "roll.h"
#include "stage.h"

#include "lane_model.h"
#include "scatter.h"
#include "score.h"

#include "stints.h"
#include "points.h"
#include "tails.h"

#define QUOTE(name) #name
#define NAME_OF(path) QUOTE(path)
#define JOIN(prefix, name) prefix##name
#define TABLE_OF(path) JOIN(fr_, path)

const fr_kernels TABLE_OF(PATH) = {
    NAME_OF(PATH), LANES,       sweep,         sweep_present, sweep_stored, screen,
    widen,         every_other, precisions,    multiply_all,  split,        is_tame,
    tameness,      magnitudes,  stage,         transpose,     add_strip,    solve_panel,
    roll,          extent,      powers,        centre,        cross,        dot_lanes,
    shift,         whiten,      orthogonalise, project,       scatter,      scan_stints,
    has_tags,      deal,        take_means,    score,         score_lines,  put_points,
    t_tails,
};
