/* The body of all the vector loops, which is compiled once for each instruction set.

   Each path_*.c defines PATH, LANES, the types vec and mask, and the v_ and m_ primitives, and then
   includes this file. v_fma(a, b, c) is a*b + c and v_fnma(a, b, c) is c - a*b. Only paths with
   fused instructions define those two. v_carry(a) has each even lane of a in the next lane, and 0
   in the even lanes; a path of one lane lacks it.

   A function whose last parameters are `const int` flags is inlined into callers that pass
   constants, so that each combination is compiled as a loop of its own. */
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
/* Where a path defines this, it stops GCC from loading a vector again for each use of it. */
#ifndef IN_REGISTER
#define IN_REGISTER(value)
#endif
/* The address need not be valid, so it is not formed as a pointer sum. */
#define prefetch_at(values, i) fr_prefetch((const void *)((uintptr_t)(values) + 8 * (uintptr_t)(i)))
#define ALL_LANES ((1 << LANES) - 1)

/* Where the mask is set, v_or_nan gives NaN and v_unless gives 0. Elsewhere they give a. */
#ifndef v_unless
#define v_or_nan(m, a) v_select(m, v_set(NAN), a)
#define v_unless(m, a) v_select(m, v_set(0.0), a)
#endif
#ifndef v_min_number /* These return their second argument if the first is a quiet NaN. */
#define v_quiet(a) (a)
#define v_min_number v_min
#define v_max_number v_max
#endif

#ifndef v_append
/* Writes the lanes whose bits are set to consecutive places, and returns how many they are. It may
   overwrite the rest of a whole vector. */
INLINE int v_append(double *out, int bits, vec values)
{
    double lanes[LANES];
    int count = 0;
    v_store(lanes, values);
    for (int k = 0; k < LANES; k++) {
        out[count] = lanes[k];
        count += bits >> k & 1;
    }
    return count;
}
#endif

#include "double_double.h"

#include "convert.h"
#include "screen.h"
#include "sigma.h"
#include "sweep.h"

#include "lanes.h"

#include "cross.h"
#include "factorise.h"
#include "orthogonalise.h"
#include "panel.h"
#include "project.h"
#include "roll.h"
#include "stage.h"

#include "even_windows.h"

#include "model_store.h"

#include "lane_polynomial.h"

#include "lane_model.h"
#include "scatter.h"
#include "score.h"

#include "fixed_effects.h"

#include "windows.h"
#include "predict.h"
#include "formulas.h"
#include "p_values.h"

#include "select.h"

#include "residuals.h"
#include "slopes.h"

#define QUOTE(name) #name
#define NAME_OF(path) QUOTE(path)
#define JOIN(prefix, name) prefix##name
#define TABLE_OF(path) JOIN(fr_, path)

/* This path's table of functions, in the order in which fr_kernels declares them. */
const fr_kernels TABLE_OF(PATH) = {
    NAME_OF(PATH),
    LANES,
    sweep,
    sweep_present,
    sweep_stored,
    screen,
    widen,
    every_other,
    precisions,
    multiply_all,
    split,
    in_safe_range,
    range_class,
    magnitudes,
    stage,
    transpose,
    add_strip,
    solve_panel,
    roll,
    extent,
    powers,
    centre_dd,
    cross,
    dot_lanes,
    centre_float64,
    whiten,
    orthogonalise,
    project,
    scatter,
    scan_batches,
    has_tags,
    store_results,
    demean,
    add_to_levels,
    reduced_product,
    score,
    score_lines,
    store_models,
    fitted_values,
    fitted_errors,
    band,
    t_p_values,
    apply_mask,
    factorise_float64,
    sort_ranks,
    select_few,
    partition,
    all_slopes,
    pair_slopes,
    trial_residuals,
    huber_sums,
    jackknife_sums,
    york_sums,
    even_slopes,
    even_filter,
    {influence, interval, correlation_interval},
};
