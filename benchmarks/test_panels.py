"""Several fixed effects, and cross-sections. Each fit has three predictors and clustered errors."""

import fereg
import numpy as np
import pandas as pd
import polars as pl
import polars_ols  # noqa: F401  It adds the namespace least_squares to expressions.
import pytest

from fastreg import fit_multiple

NAMES = ["x0", "x1", "x2"]


def frame(rng, **keys):
    """Every variable has an effect for each level of each key."""
    rows = len(next(iter(keys.values())))
    *x, noise = rng.standard_normal((4, rows)) + sum(
        rng.standard_normal((4, key.max() + 1))[:, key] / 2 for key in keys.values()
    )
    return pd.DataFrame(dict(zip(NAMES, x, strict=True)) | {"y": sum(x) + noise} | keys)


def race_fereg(race, data, keys, target, weights=None):
    formula = f"y ~ {' + '.join(NAMES)} | {' + '.join(keys)}"
    ours = {"data": data, "absorb": keys, "cluster": keys[0], "weights": weights}
    theirs = {"vcov": {"CRV1": keys[0]}, "lean": True, "weights": weights}
    contenders = {
        "fastreg": lambda: fit_multiple(NAMES, "y", **ours).coef_stderr,
        "fereg": lambda: fereg.feols(formula, data, **theirs).se(),
    }
    assert contenders["fastreg"]() == pytest.approx(contenders["fereg"]().to_numpy(), rel=1e-3)
    race(contenders, {"fereg": target} if target else None)


@pytest.mark.parametrize("order", ["sorted", "shuffled"])
def test_units_and_periods(race, order):
    rng = np.random.default_rng(0)
    rows = np.arange(5_000_000) if order == "sorted" else rng.permutation(5_000_000)
    race_fereg(race, frame(rng, unit=rows // 50, period=rows % 50), ["unit", "period"], 3)


@pytest.mark.parametrize(
    ("firms", "target"), [("random", 2), ("chain", 2), ("few movers", None), ("weighted", None)]
)
def test_workers_firms_and_years(race, firms, target):
    rng, rows = np.random.default_rng(0), np.arange(1_000_000)
    worker, firm = rows // 10, rng.integers(0, 4348, len(rows))
    if firms == "chain":
        firm = rows % 4348
    elif firms == "few movers":  # In each year, one worker in fifty moves to a new firm.
        has_moved = (rows % 10 == 0) | (rng.random(len(rows)) < 0.02)
        firm = firm[np.maximum.accumulate(rows * has_moved)]
    data = frame(rng, worker=worker, firm=firm, year=rows % 10)
    data["w"] = rng.uniform(0.5, 2, len(rows))
    weights = "w" if firms == "weighted" else None
    race_fereg(race, data, ["worker", "firm", "year"], target, weights)


def test_cross_sections(race):
    """polars-ols gives only the coefficients, and its dummies are made before it is timed."""
    rng = np.random.default_rng(0)
    day, stock = np.divmod(np.arange(1000 * 850), 850)
    industry = rng.integers(0, 30, 850)[stock]
    industry[(industry == 7) & (day % 2 == 0)] = 8  # Every other day lacks one industry.
    data = pl.from_pandas(frame(rng, day=day, industry=industry))
    wide = data.to_dummies("industry").with_columns(pl.col("^industry_.*$").cast(pl.Float64))
    columns = [*NAMES, *(name for name in wide.columns if name.startswith("industry_"))]
    fitted = pl.col("y").least_squares.ols(*columns, mode="coefficients", solve_method="svd")
    keywords = {"data": data, "by": "day", "absorb": "industry", "cluster": "industry"}

    def ours():
        fits = fit_multiple(NAMES, "y", **keywords)
        return fits.coef, fits.coef_stderr

    contenders = {"fastreg": ours, "polars-ols": lambda: wide.group_by("day").agg(fitted)}
    theirs = contenders["polars-ols"]().sort("day").unnest("coefficients").select(NAMES)
    assert ours()[0] == pytest.approx(theirs.to_numpy(), rel=1e-9)
    race(contenders, {"polars-ols": 10})
