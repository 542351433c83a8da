/* The primitives in portable C, with one lane, for any processor. body.h has the loops. */
#include "kernels.h"

#define PATH scalar
#define LANES 1
typedef double vec;
#define v_set(value) ((double)(value))
#define v_load(address) (*(address))
#define v_store(address, value) (*(address) = (value))
#define v_add(a, b) ((a) + (b))
#define v_sub(a, b) ((a) - (b))
#define v_mul(a, b) ((a) * (b))
static inline vec v_min(vec a, vec b)
{
    return a < b ? a : b;
}
static inline vec v_max(vec a, vec b)
{
    return a > b ? a : b;
}
#define v_div(a, b) ((a) / (b))
#define v_sqrt sqrt
#define v_abs fabs

typedef int mask;
#define v_less(a, b) ((a) < (b))
#define v_at_most(a, b) ((a) <= (b))
#define v_equal(a, b) ((a) == (b))
#define v_select(m, yes, no) ((m) ? (yes) : (no))
#define v_either_nan(a, b) ((a) != (a) || (b) != (b))
#define m_and(a, b) ((a) & (b))
#define m_or(a, b) ((a) | (b))
#define m_bits(m) (m)
#define v_load_transposed(rows, step, r) ((r)[0] = *(rows))

#define v_gather(v, at) ((v)[at[0]])
#define v_load_floats(values) ((double)*(values))
#define v_load_pairs(pairs, r) ((r)[0] = (pairs)[0], (r)[1] = (pairs)[1])

#include "body.h"
