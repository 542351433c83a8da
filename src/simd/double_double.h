/* Error-free sums and products, and double-double arithmetic, in each lane of a vector. */

/* The double-double hi + lo in each lane. */
typedef struct {
    vec hi, lo;
} pair;

/* Returns a + b exactly, as the rounded sum and its error (Knuth's method). */
INLINE pair two_sum(vec a, vec b)
{
    pair s;
    s.hi = v_add(a, b);
    vec b_part = v_sub(s.hi, a);
    s.lo = v_add(v_sub(a, v_sub(s.hi, b_part)), v_sub(b, b_part));
    return s;
}

/* Returns large + small exactly, provided that |large| >= |small| (Dekker's method). */
INLINE pair renormalised(vec large, vec small)
{
    pair s;
    s.hi = v_add(large, small);
    s.lo = v_add(v_sub(large, s.hi), small);
    return s;
}

#ifdef v_fma
/* Returns c - a*b, rounded once. */
#define exact_fnma v_fnma

/* Returns a*b - product exactly, where `product` is the rounded a*b. */
INLINE vec product_error(vec a, vec b, vec product)
{
    return v_fma(a, b, v_sub(v_set(-0.0), product));
}
#else
#define v_fma(a, b, c) v_add(v_mul(a, b), c)
#define v_fnma(a, b, c) v_sub(c, v_mul(a, b))

/* Splits a into two parts of 26 bits, whose products are exact (Veltkamp's method). */
INLINE pair halves(vec a)
{
    vec spread = v_mul(a, v_set(134217729.0));
    pair h;
    h.hi = v_sub(spread, v_sub(spread, a));
    h.lo = v_sub(a, h.hi);
    return h;
}

INLINE vec product_error(vec a, vec b, vec product)
{
    pair p = halves(a), q = halves(b);
    vec error = v_sub(v_mul(p.hi, q.hi), product);
    return v_fma(p.lo, q.lo, v_fma(p.lo, q.hi, v_fma(p.hi, q.lo, error)));
}

/* Returns c - a*b, right to an ulp of the result however much cancels. */
INLINE vec exact_fnma(vec a, vec b, vec c)
{
    vec product = v_mul(a, b);
    return v_sub(v_sub(c, product), product_error(a, b, product));
}
#endif

/* Adds a term to a total, and keeps the rounding error in total->lo. Where the term is the larger,
   the error that is kept may be off by an ulp of the term, which is no more than the term's own
   error. */
INLINE void add_term(pair *total, vec term)
{
    pair s = renormalised(total->hi, term);
    total->hi = s.hi;
    total->lo = v_add(total->lo, s.lo);
}

/* Double-double arithmetic. Results are not renormalised: lo may be a few ulps of hi. */

INLINE pair pair_of(vec value)
{
    pair p = {value, v_set(0.0)};
    return p;
}

INLINE pair pair_add(pair a, pair b)
{
    pair s = two_sum(a.hi, b.hi);
    s.lo = v_add(a.lo, v_add(s.lo, b.lo));
    return s;
}

INLINE pair pair_mul(pair a, pair b)
{
    pair p;
    p.hi = v_mul(a.hi, b.hi);
    p.lo = v_fma(a.hi, b.lo, v_fma(a.lo, b.hi, product_error(a.hi, b.hi, p.hi)));
    return p;
}

/* Returns c - a*b, renormalised since it may cancel. */
INLINE pair pair_fnma(pair a, pair b, pair c)
{
    const pair minus_a = {v_sub(v_set(-0.0), a.hi), v_sub(v_set(-0.0), a.lo)};
    const pair s = pair_add(c, pair_mul(minus_a, b));
    return renormalised(s.hi, s.lo);
}

/* Returns a / b, given `inverse` = 1 / b.hi. */
INLINE pair pair_div(pair a, pair b, vec inverse)
{
    vec guess = v_mul(a.hi, inverse);
    vec rest = v_add(exact_fnma(guess, b.hi, a.hi), v_fnma(guess, b.lo, a.lo));
    return renormalised(guess, v_mul(rest, inverse));
}

/* The same operations, for code that is written once for both precisions. Unless `use_dd`, they
   work in float64 on the high halves. */

INLINE pair sum_as(pair a, pair b, const int use_dd)
{
    return use_dd ? pair_add(a, b) : pair_of(v_add(a.hi, b.hi));
}

INLINE pair product_as(pair a, pair b, const int use_dd)
{
    return use_dd ? pair_mul(a, b) : pair_of(v_mul(a.hi, b.hi));
}

/* Returns c + a*b. */
INLINE pair fma_as(pair a, pair b, pair c, const int use_dd)
{
    return use_dd ? pair_add(c, pair_mul(a, b)) : pair_of(v_fma(a.hi, b.hi, c.hi));
}

/* Returns c - a*b. */
INLINE pair fnma_as(pair a, pair b, pair c, const int use_dd)
{
    return use_dd ? pair_fnma(a, b, c) : pair_of(v_fnma(a.hi, b.hi, c.hi));
}

/* Stores a value. In float64, the low half is neither written nor read. */
INLINE void set_as(pair *target, pair value, const int use_dd)
{
    target->hi = value.hi;
    if (use_dd)
        target->lo = value.lo;
}
