"""Fama and MacBeth's estimate of what two characteristics earn, within industries."""

import numpy as np
import pandas as pd

import fastreg

rng = np.random.default_rng(5)
month, stock = np.divmod(np.arange(240 * 300), 300)
value, size, noise = rng.normal(size=(3, len(month)))
premium = rng.normal([0.4, 0], 1, (240, 2))[month]  # Value earns 0.4% a month, and size nothing.
industry = stock % 12
panel = pd.DataFrame({"month": month, "industry": industry, "value": value, "size": size})
panel["ret"] = premium[:, 0] * value + premium[:, 1] * size + 8 * noise
panel["ret"] += 4 * rng.normal(size=(240, 12))[month, industry]
panel = panel[(panel.industry > 0) | (panel.month >= 100)]  # One industry is listed late.

# First, one cross-section for each month, with an intercept for each industry that it has.
X = ["value", "size"]
sections = fastreg.fit_multiple(X, "ret", data=panel, by="month", absorb="industry")
slopes = pd.DataFrame(sections.coef, columns=X)

# Then the mean of each slope over the months, with Newey and West's standard error.
for name in X:
    mean = fastreg.fit_formula(f"{name} ~ 1", slopes, cov="HAC", lags=6)
    print(f"{name}: {mean.intercept:.2f}% a month, t = {mean.intercept_t_statistic:.1f}")
