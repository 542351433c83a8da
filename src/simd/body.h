/* The one kernel body. Each path_*.c defines PATH, LANES, vec and the v_ primitives, then
   includes this file. v_fma is a*b + c and v_fnma is c - a*b; only fused paths define them. */
#ifdef _MSC_VER
#define INLINE static __forceinline
#define UNROLLED
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 8")
#endif
#define ALL_LANES ((1 << LANES) - 1)

#include "exact.h"

#include "convert.h"
#include "screen.h"
#include "sweep.h"

#define QUOTE(name) #name
#define NAME_OF(path) QUOTE(path)
#define JOIN(prefix, name) prefix##name
#define TABLE_OF(path) JOIN(fr_, path)

const fr_kernels TABLE_OF(PATH) = {NAME_OF(PATH), sweep, screen, widen, split};
