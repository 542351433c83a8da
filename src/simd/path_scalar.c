#include "kernels.h"
#include <string.h>

#define PATH scalar
#define LANES 1
typedef double vec;
#define v_set(value) ((double)(value))
#define v_load(address) (*(address))
#define v_store(address, value) (*(address) = (value))
#define v_add(a, b) ((a) + (b))
#define v_sub(a, b) ((a) - (b))
#define v_mul(a, b) ((a) * (b))
#define v_less_bits(a, b) ((a) < (b))
static inline vec v_min(vec a, vec b) { return a < b ? a : b; }
static inline vec v_max(vec a, vec b) { return a > b ? a : b; }
#include "body.h"
