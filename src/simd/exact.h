/* Error-free sums and products, lane by lane. */

typedef struct {
    vec hi, lo;
} pair;

/* Knuth: hi + lo == a + b */
INLINE pair two_sum(vec a, vec b)
{
    pair s;
    s.hi = v_add(a, b);
    vec b_part = v_sub(s.hi, a);
    s.lo = v_add(v_sub(a, v_sub(s.hi, b_part)), v_sub(b, b_part));
    return s;
}

#ifdef v_fma
/* c - a*b, rounded once */
#define exact_fnma v_fnma
#else
#define v_fma(a, b, c) v_add(v_mul(a, b), c)
#define v_fnma(a, b, c) v_sub(c, v_mul(a, b))

/* Veltkamp: halves of 26 bits, whose products are exact. */
INLINE pair halves(vec a)
{
    vec spread = v_mul(a, v_set(134217729.0));
    pair h;
    h.hi = v_sub(spread, v_sub(spread, a));
    h.lo = v_sub(a, h.hi);
    return h;
}

/* c - a*b, right to an ulp of the result however much cancels (Dekker). */
INLINE vec exact_fnma(vec a, vec b, vec c)
{
    pair p = halves(a), q = halves(b);
    vec product = v_mul(a, b);
    vec error = v_sub(v_mul(p.hi, q.hi), product);
    error = v_fma(p.lo, q.lo, v_fma(p.lo, q.hi, v_fma(p.hi, q.lo, error)));
    return v_sub(v_sub(c, product), error);
}
#endif

/* total += term, keeping the rounding error in total->lo (Dekker). Where term is the larger, the
   error kept may be off by an ulp of term, which is no more than term's own. */
INLINE void add_term(pair *total, vec term)
{
    vec sum = v_add(total->hi, term);
    total->lo = v_add(total->lo, v_add(v_sub(total->hi, sum), term));
    total->hi = sum;
}
