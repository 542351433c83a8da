/* Two-sided p-values of Student's t with v degrees of freedom.

   The p-value is the incomplete beta function I_x(a, 1/2), where a = v / 2 and x = v / (v + t^2) =
   1 - y. Near the centre that is 1 less a power series in y, and further out it is a continued
   fraction in x / y. The terms of both are all positive. A lane that has converged stops changing,
   so no value affects a bit of another. */

/* The series is used up to this t^2, where subtracting it from 1 loses a digit and a half at
   most. */
#define CENTRE_OF_T 4.5

/* MinGW takes a whole power by squaring, which loses as many digits as the exponent has. */
#if defined(__MINGW32__) && defined(FR_X86)
#define power_of(x, a) ((double)expl((a) * logl(x)))
#else
#define power_of pow
#endif

/* Returns 1 / B(a, 1/2) = Gamma(a + 1/2) / (Gamma(a) sqrt(pi)), by its expansion in a - 1/4. */
static double inverse_beta(double a)
{
    double above = 0.56418958354775628695, below = 1;
    for (; a < 14; a++) {
        above *= a;
        below *= a + 0.5;
    }
    const double u = 1 / (64 * (a - 0.25) * (a - 0.25));
    const double series = u * (1 - u * (9.5 - u * (315.5 - u * (21789.625 - u * 2561472.875))));
    return sqrt(a - 0.25) * (1 + series) * above / below;
}

/* Writes the sums over k of y^k (a + 1/2)_k / (3/2)_k, for two vectors of t and v. */
INLINE void central_series(const double *ts, const double *vs, double *sums)
{
#define FOUR(k) 1 / (k + 1.5), 1 / (k + 2.5), 1 / (k + 3.5), 1 / (k + 4.5)
#define SIXTEEN(k) FOUR(k), FOUR(k + 4), FOUR(k + 8), FOUR(k + 12)
    enum { MAX_TERMS = 64 }; /* y is at most 1/2 */
    static const double inverses[MAX_TERMS] = {SIXTEEN(0), SIXTEEN(16), SIXTEEN(32), SIXTEEN(48)};
    vec rising[2], y[2], term[2], sum[2];
    for (int j = 0; j < 2; j++) {
        const vec t = v_load(ts + j * LANES), v = v_load(vs + j * LANES);
        rising[j] = v_fma(v, v_set(0.5), v_set(-0.5));
        y[j] = v_div(v_mul(t, t), v_fma(t, t, v));
        term[j] = sum[j] = v_set(1.0);
    }
    for (int k = 0; k < MAX_TERMS && m_bits(v_less(v_set(5e-17), v_max(term[0], term[1])));
         k += 4) {
        UNROLLED
        for (int step = 0; step < 8; step++) {
            const int j = step % 2;
            rising[j] = v_add(rising[j], v_set(1.0));
            term[j] = v_mul(term[j], v_mul(rising[j], v_mul(y[j], v_set(inverses[k + step / 2]))));
            sum[j] = v_add(sum[j], term[j]);
        }
    }
    v_store(sums, sum[0]);
    v_store(sums + LANES, sum[1]);
}

/* Returns 2F1(1/2, 1; a + 1; -z), by Gauss's continued fraction 1 / (1 + c1 / (1 + c2 / ...)). */
INLINE vec outer_fraction(vec a, vec z)
{
    const vec zero = v_set(0.0), one = v_set(1.0);
    vec top = one, last_top = zero, bottom = one, last_bottom = one, difference = one;
    for (double m = 0; m_bits(v_less(zero, z)); m++) {
        const vec middle = v_add(a, v_set(2 * m + 1));
        const vec left = v_add(a, v_set(2 * m)), right = v_add(middle, one);
        const vec shared = v_div(z, v_mul(v_mul(left, middle), right));
        const vec odd = v_mul(v_mul(v_add(a, v_set(m)), v_set(m + 0.5)), v_mul(shared, right));
        const vec even = v_mul(v_mul(v_add(a, v_set(m + 0.5)), v_set(m + 1)), v_mul(shared, left));
        last_top = v_fma(odd, last_top, top);
        last_bottom = v_fma(odd, last_bottom, bottom);
        top = v_fma(even, top, last_top);
        bottom = v_fma(even, bottom, last_bottom);
        difference = v_mul(difference,
                           /* This is the difference of the last two convergents, times their
                              denominators. */
                           v_mul(odd, even));
        z = v_select(v_less(v_mul(v_mul(top, last_bottom), v_set(1e-16)), difference), z, zero);
    }
    return v_div(top, bottom);
}

enum { CENTRAL_T = 1, OUTER_T = 2 };

/* Writes the p-values of those t that need the series, if `is_central`, or else the fraction. */
INLINE void p_values_of_kind(const double *all_ts, const double *dfs, const uint8_t *kinds,
                             int count, double *out, const int is_central)
{
    double ts[FR_P_VALUE_BLOCK + 2 * LANES], vs[FR_P_VALUE_BLOCK + 2 * LANES],
        xs[FR_P_VALUE_BLOCK + 2 * LANES];
    double rests[FR_P_VALUE_BLOCK + 2 * LANES], known = NAN, beta = NAN;
    int indices[FR_P_VALUE_BLOCK + 1], n = 0;
    for (int i = 0; i < count; i++) {
        indices[n] = i;
        n += kinds[i] == (is_central ? CENTRAL_T : OUTER_T);
    }
    for (int i = 0; i < n + 2 * LANES; i++) {
        ts[i] = i < n ? all_ts[indices[i]] : is_central ? 0 : 1e9;
        vs[i] = i < n ? dfs[indices[i]] : 1;
    }
    for (int i = 0; i < n && is_central; i += 2 * LANES)
        central_series(ts + i, vs + i, rests + i);
    for (int i = 0; i < n; i += LANES) {
        const vec t = v_load(ts + i), v = v_load(vs + i), a = v_mul(v, v_set(0.5));
        const pair square = pair_mul(pair_of(t), pair_of(t)), total = pair_add(pair_of(v), square);
        const vec inverse = v_div(v_set(1.0), total.hi), y = v_mul(square.hi, inverse);
        const pair x = pair_div(pair_of(v), total, inverse);
        /* A power of x would magnify its rounding, so that is put back as exp(a lo / hi). */
        const vec e = v_div(v_mul(a, x.lo), x.hi);
        const vec correction = v_fma(v_fma(e, v_set(1.0 / 6), v_set(0.5)), v_mul(e, e), e);
        const vec rest = is_central
                             ? v_mul(v_load(rests + i), v_add(v_sqrt(y), v_sqrt(y)))
                             : v_div(outer_fraction(a, v_div(v, square.hi)), v_mul(a, v_sqrt(y)));
        v_store(xs + i, x.hi);
        v_store(rests + i, v_fma(rest, correction, rest));
    }
    for (int i = 0; i < n; i++) {
        if (vs[i] != known) {
            known = vs[i];
            beta = inverse_beta(known / 2);
        }
        const double area = power_of(xs[i], known / 2) * (rests[i] * beta);
        out[indices[i]] = is_central ? 1 - area : area < 1 ? area : 1;
    }
}

/* Returns the p-value of a t >= 0 where t or v is NaN, or is beyond the range of the other
   methods. */
static double edge_case_p_value(double t, double v)
{
    if (!(t >= 0 && v > 0))
        return NAN;
    if (v <= 1e-90)
        return t < HUGE_VAL;
    if (v < FR_NORMAL_DF)
        return pow(sqrt(v) / t, v) * inverse_beta(v / 2) / (v / 2);
    if (t > 40)
        return 0;
    /* This is erfc(t / sqrt(2)), corrected by its slope times the rounding error of that
       quotient. */
    const double root = 0.70710678118654757, root_lo = -4.8336466567264567e-17, h = t * root;
    return erfc(h) - (fma(t, root, -h) + t * root_lo) * 1.1283791670955126 * exp(-h * h);
}

/* Writes the two-sided p-values of n <= FR_P_VALUE_BLOCK t statistics. */
static void t_p_values(const double *given, const double *given_dfs, ptrdiff_t n, double *out)
{
    double ts[FR_P_VALUE_BLOCK],
        dfs[FR_P_VALUE_BLOCK]; /* copies, which no other thread can change */
    uint8_t kinds[FR_P_VALUE_BLOCK];
    for (int i = 0; i < n; i++) {
        const double t = ts[i] = fabs(given[i]), v = dfs[i] = given_dfs[i];
        const int is_usual = (t < 1e100) & (v > 1e-90) & (v < FR_NORMAL_DF);
        kinds[i] = (uint8_t)(is_usual * (OUTER_T - ((t * t <= CENTRE_OF_T) & (t * t <= v))));
    }
    for (int i = 0; i < n; i++)
        if (!kinds[i])
            out[i] = edge_case_p_value(ts[i], dfs[i]);
    p_values_of_kind(ts, dfs, kinds, (int)n, out, 1);
    p_values_of_kind(ts, dfs, kinds, (int)n, out, 0);
}
