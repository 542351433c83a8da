/* Known standard errors: the weights that they give, and the product that the likelihood needs. */

/* Does as `precisions` does, for one vector. */
INLINE vec precision_of(vec sigma)
{
    const mask is_allowed =
        m_and(v_at_most(v_set(1 / FR_SIGMA_LIMIT), sigma), v_at_most(sigma, v_set(FR_SIGMA_LIMIT)));
    const vec fault = v_select(v_less(sigma, v_set(HUGE_VAL)), v_set(-1.0), sigma);
    return v_select(is_allowed, v_div(v_set(1.0), v_mul(sigma, sigma)), fault);
}

/* Writes 1 / sigma^2. NaN and +inf pass through, and any other sigma outside the limits gives a
   negative weight, which is a fault under every nan_policy. */
static void precisions(const double *sigmas, ptrdiff_t n, double *out)
{
    double last[LANES] = {0};
    ptrdiff_t i = 0;
    for (; i + LANES <= n; i += LANES)
        v_store(out + i, precision_of(v_load(sigmas + i)));
    for (ptrdiff_t k = i; k < n; k++)
        last[k - i] = sigmas[k];
    v_store(last, precision_of(v_load(last)));
    for (ptrdiff_t k = i; k < n; k++)
        out[k] = last[k - i];
}

#define PRODUCT_CHAINS 16

/* Multiplies a product by up to 4,096 positive values. Each of several chains multiplies
   significands, which lie in [1, 2), and adds exponents, so that none can overflow. */
static void multiply_all(const double *values, ptrdiff_t n, fr_product *product)
{
    double significands[PRODUCT_CHAINS];
    uint64_t exponents[PRODUCT_CHAINS];
    const ptrdiff_t whole = n - n % PRODUCT_CHAINS;
    fr_product total = *product;
    for (int k = 0; k < PRODUCT_CHAINS; k++)
        significands[k] = 1, exponents[k] = 0;
    for (ptrdiff_t i = 0; i < whole; i += PRODUCT_CHAINS) {
        NOT_UNROLLED
        for (int k = 0; k < PRODUCT_CHAINS; k++) {
            significands[k] *= fr_significand(values[i + k]);
            exponents[k] += fr_to_bits(values[i + k]) >> 52;
        }
    }
    for (int k = 0; whole && k < PRODUCT_CHAINS; k++) {
        fr_multiply(&total, significands[k]);
        total.exponent += (int64_t)exponents[k];
    }
    total.exponent -= FR_EXPONENT_BIAS * (int64_t)whole;
    for (ptrdiff_t i = whole; i < n; i++)
        fr_multiply(&total, values[i]);
    *product = total;
}
