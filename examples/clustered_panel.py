"""The effect of training on wages in a panel of firms, as a table for a paper."""

from pathlib import Path

import numpy as np
import pandas as pd

import fastreg

rng = np.random.default_rng(2)
firm, year = np.divmod(np.arange(200 * 8), 8)
quality = rng.normal(size=200)[firm]  # unseen, and it raises both training and wages
panel = pd.DataFrame({"firm": firm, "trend": year, "training": quality + rng.normal(size=1600)})
panel["wage"] = 20 + 0.5 * panel.training + 0.2 * year + 2 * quality + rng.normal(size=1600)

X = ["training", "trend"]
models = {
    "pooled": fastreg.fit_multiple(X, "wage", data=panel),
    "clustered": fastreg.fit_multiple(X, "wage", data=panel, cluster="firm"),
    "within": fastreg.fit_multiple(X, "wage", data=panel, cluster="firm", absorb="firm"),
}
table = fastreg.compare(models, keep=X, labels={"firm": "Firm"}, stars=[0.1, 0.05, 0.01])
Path("wages.tex").write_text(table.to_latex(booktabs=True), encoding="utf-8")
effect = models["within"]["training"]
print(table, f"Training: {effect.estimate:.2f} ({effect.low:.2f} to {effect.high:.2f})", sep="\n\n")
