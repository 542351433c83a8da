"""Draw a fit, a curve over dates, groups, and a slope that drifts. Saves plots.png."""

import matplotlib.pyplot as plt
import numpy as np

import fastreg

rng = np.random.default_rng(3)
figure, axes = plt.subplots(2, 2, figsize=(7, 5.4), layout="constrained")

x = rng.normal(size=1_000_000)
y = 1 + 2 * x + rng.standard_t(6, x.size)
fastreg.fit(x, y).plot(x, y, ax=axes[0, 0], band="prediction")

weeks = np.arange("2024-01", "2025-01", 7, dtype="datetime64[D]")
site = {"week": weeks, "users": 200 * np.exp(0.04 * np.arange(53) + rng.normal(0, 0.1, 53))}
growth = fastreg.fit_curve("week", "users", "exponential", data=site, per="week")
span = np.array(["2023-12", "2025-03"], "datetime64[D]")
growth.plot(data=site, ax=axes[0, 1], band="prediction", xlim=span)

trial = {"dose": rng.uniform(0, 10, 60), "arm": np.repeat(["drug", "placebo"], 30)}
trial["effect"] = 2 + np.repeat([1.2, 0.1], 30) * trial["dose"] + rng.normal(0, 1.5, 60)
fastreg.fit("dose", "effect", by="arm", data=trial).plot(data=trial, ax=axes[1, 0])

days, market = np.arange("2021", "2025", dtype="datetime64[D]"), rng.normal(size=1461)
stock = (1 + 0.5 * np.sin(np.arange(1461) / 200)) * market + rng.normal(size=1461)
fastreg.fit(market, stock, window=120).plot(on=days, ax=axes[1, 1])

figure.savefig("plots.png", dpi=110)
print("Saved plots.png")
