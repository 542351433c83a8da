import numpy as np
import polars as pl
import polars_ds as pds
import pytest
import xarray as xr

from fastreg import fit_multiple, fit_polynomial

SOLVERS = "qr", "choleskey", "svd"  # as polars-ds spells them


def slopes(count):
    return np.resize([1.0, -2, 1.5, -0.5], count)


@pytest.mark.parametrize(
    ("groups", "rows", "width", "order", "target"),
    [
        (50_000, 100, 5, "sorted", 35),
        (50_000, 100, 5, "shuffled", 10),
        (2000, 2500, 20, "sorted", 3),
    ],
)
@pytest.mark.parametrize("when", ["in a loop", "after a pause"])
def test_by_group(race, groups, rows, width, order, target, when):
    """Both take the same Polars frame. The target is against the fastest of the peer's solvers."""
    rng = np.random.default_rng(0)
    x, key = rng.standard_normal((width, groups * rows)), np.repeat(np.arange(groups), rows)
    columns = {f"x{j}": column for j, column in enumerate(x)}
    y = slopes(width) @ x + rng.standard_normal(len(key))
    frame = pl.DataFrame(
        columns | {"y": y, "key": key if order == "sorted" else rng.permutation(key)}
    )
    frame = frame.set_sorted("key") if order == "sorted" else frame

    def peer(solver):
        coef = pds.lin_reg(*columns, target="y", add_bias=True, solver=solver)
        return lambda: frame.group_by("key").agg(coef)

    peers = {f"polars-ds, {solver}": peer(solver) for solver in SOLVERS}
    contenders = {"fastreg": lambda: fit_multiple([*columns], "y", by="key", data=frame).coef}
    race(contenders | peers, dict.fromkeys(peers, target), after_a_pause=when == "after a pause")


def series(x, count=50_000):
    rng = np.random.default_rng(1)
    return x @ rng.standard_normal((x.shape[1], count)) + rng.standard_normal((len(x), count))


@pytest.mark.parametrize("order", "CF")
def test_one_design(race, order):
    x = np.random.default_rng(0).standard_normal((1000, 5))
    y, design = np.asarray(series(x), order=order), np.c_[x, np.ones(len(x))]
    contenders = {
        "fastreg": lambda: fit_multiple(x, y, axis=0).coef,
        "numpy.linalg.lstsq": lambda: np.linalg.lstsq(design, y)[0],
        "pinv(X) @ Y": lambda: np.linalg.pinv(design) @ y,
    }
    race(contenders, {"numpy.linalg.lstsq": 15})


def test_one_design_with_gaps(race):
    """xarray fits only powers, so the five predictors are those."""
    t = np.linspace(-1, 1, 1000)
    y = series(np.vander(t, 6)[:, :5])
    y[np.random.default_rng(2).random(y.shape) < 0.05] = np.nan
    cube = xr.DataArray(y, {"t": t}, ["t", "pixel"])
    contenders = {
        "fastreg": lambda: fit_polynomial(cube.t, cube, 5, axis="t", nan_policy="omit").coef,
        "xarray polyfit": lambda: cube.polyfit("t", 5, skipna=True),
    }
    race(contenders, {"xarray polyfit": 30})
