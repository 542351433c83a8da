"""Calibrate an instrument whose noise grows with the signal, then read some samples from it."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import fastreg

rng = np.random.default_rng(1)
standards = pd.DataFrame({"conc": np.repeat([1, 2, 5, 10, 20, 50, 100], 3)})
standards["area"] = (52 * standards.conc - 0.08 * standards.conc**2) * rng.normal(1, 0.02, 21)

curve = fastreg.fit_polynomial("conc", "area", 2, data=standards, weights=lambda x: 1 / x**2)
print(curve.summary())

samples = pd.DataFrame({"area": [130, 1410, 3900]}, ["well 1", "well 2", "river"])
print(samples.join(curve.calibrate(data=samples).to_frame()).round(2))

figure, (left, right) = plt.subplots(1, 2, figsize=(7, 2.8), layout="constrained")
curve.plot(data=standards, band="prediction", ax=left)
curve.plot_residuals(data=standards, ax=right)
figure.savefig("calibration.png")
