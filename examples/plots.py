"""Draw a fit, its residuals, a curve over dates, and a million points. Saves plots.png."""

import matplotlib.pyplot as plt
import numpy as np

import fastreg

rng = np.random.default_rng(3)
figure, axes = plt.subplots(2, 2, figsize=(11, 7.5), layout="constrained")

x = rng.uniform(10, 30, 40)
y = 4 + 1.5 * x + rng.normal(0, 5, x.size)
line = fastreg.fit(x, y)
line.plot(x, y, ax=axes[0, 0], x_on_y=True, xlim=(2, 38))
line.plot_residuals(x, y, ax=axes[0, 1])

weeks = np.arange("2024-01", "2025-01", 7, dtype="datetime64[D]")
users = 200 * np.exp(0.04 * np.arange(weeks.size) + rng.normal(0, 0.1, weeks.size))
growth = fastreg.fit_curve(weeks, users, "exponential", per="year")
span = np.array(["2023-12", "2025-04"], "datetime64[D]")
growth.plot(weeks, users, ax=axes[1, 0], band="prediction", xlim=span)

x = rng.normal(size=1_000_000)
y = 2 * x + rng.standard_t(6, x.size)
fastreg.fit(x, y).plot(x, y, ax=axes[1, 1], band="prediction")

figure.savefig("plots.png", dpi=80)
print("Saved plots.png")
