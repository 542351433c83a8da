"""A difference-in-differences event study of a policy that half of the counties adopt in 2016."""

import numpy as np
import pandas as pd

import fastreg

rng = np.random.default_rng(4)
county, year = np.divmod(np.arange(400 * 10), 10)
panel = pd.DataFrame({"county": county, "year": year + 2011})
is_treated, since = county < 200, panel.year - 2016
effect = 0.5 * is_treated * (since + 1).clip(lower=0)  # It grows by 0.5 a year.
shocks = rng.normal(size=400)[county] + rng.normal(size=10)[year] + rng.normal(size=4000)
panel["jobs"] = 50 + 2 * is_treated + effect + shocks

# One indicator for each year from the policy. The year before it is the reference.
leads, lags = [f"lead{k}" for k in range(5, 1, -1)], [f"lag{k}" for k in range(5)]
for name, k in zip(leads + lags, [*range(-5, -1), *range(5)], strict=True):
    panel[name] = (is_treated & (since == k)).astype(int)
formula = f"jobs ~ {' + '.join(leads + lags)} | county + year"
study = fastreg.fit_formula(formula, panel, cluster="county")
print(study.summary())

before = study.test(dict.fromkeys(leads, 0))
after = study.test(f"({' + '.join(lags)}) / 5 = 0")
print(f"\nParallel trends before the policy: p = {before.p_value:.2f}")
print(f"Average effect after it: {after.estimate:.2f} ± {after.stderr:.2f}")
