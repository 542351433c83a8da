"""Each asset's exposure to two factors, over the whole sample and as it drifts."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import fastreg

rng = np.random.default_rng(0)
days = pd.bdate_range("2020-01-01", periods=1000, name="day")
returns = pd.DataFrame(rng.normal(0, 0.01, (1000, 2)), days, ["market", "value"])
returns["bank"] = np.linspace(0.8, 1.6, 1000) * returns.market + 0.5 * returns.value
returns["utility"] = 0.4 * returns.market
returns[["bank", "utility"]] += rng.normal(0, 0.008, (1000, 2))

factors, assets = ["market", "value"], ["bank", "utility"]
betas = fastreg.fit_multiple(factors, assets, data=returns, axis=0, cov="HAC")
print(fastreg.compare(betas))
print("Specific risk a year:", betas.residuals(data=returns).std() * 252**0.5, sep="\n")

moving = fastreg.fit_multiple(factors, "bank", data=returns, window=250)
returns["bank_beta"] = moving["market"].estimate
print(returns.bank_beta.iloc[249::250])
moving.plot()
plt.savefig("betas.png")
