import fereg
import numpy as np
import pandas as pd
import pytest

from fastreg import fit, fit_multiple


def frame(rows, width, keys):
    """Both take this pandas frame."""
    rng = np.random.default_rng(0)
    x, key = rng.standard_normal((width, rows)), rng.integers(0, keys, rows)
    y = x.sum(axis=0) + rng.standard_normal(keys)[key] + rng.standard_normal(rows)
    names = [f"x{j}" for j in range(width)]
    others = {"y": y, "key": key, "time": np.arange(rows)}
    return pd.DataFrame(dict(zip(names, x, strict=True)) | others), names


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"cov": "HC1"}, {"vcov": "HC1"}),
        ({"cov": "HC3"}, {"vcov": "HC3"}),
        ({"cluster": "key"}, {"vcov": {"CRV1": "key"}}),
        ({"cov": "HAC", "lags": 10}, {"vcov": "NW", "vcov_kwargs": {"time_id": "time", "lag": 10}}),
    ],
    ids=["HC1", "HC3", "clusters", "lags"],
)
def test_robust_errors(race, ours, theirs):
    data, names = frame(2_000_000, 10, 10_000)
    formula = f"y ~ {' + '.join(names)}"
    contenders = {
        "fastreg": lambda: fit_multiple(names, "y", data=data, **ours).coef_stderr,
        "fereg": lambda: fereg.feols(formula, data, lean=True, **theirs).se(),
    }
    assert contenders["fastreg"]() == pytest.approx(contenders["fereg"]().to_numpy()[1:], rel=1e-4)
    race(contenders, {"fereg": 2.5})


def test_absorbing(race):
    data, names = frame(5_000_000, 3, 100_000)
    formula = f"y ~ {' + '.join(names)} | key"
    contenders = {
        "fastreg": lambda: fit_multiple(names, "y", data=data, absorb="key").coef_stderr,
        "fereg": lambda: fereg.feols(formula, data, vcov="iid", lean=True).se(),
    }
    assert contenders["fastreg"]() == pytest.approx(contenders["fereg"]().to_numpy(), rel=1e-9)
    race(contenders, {"fereg": 4})


@pytest.mark.parametrize("order", "CF")
def test_lags_along_an_axis(race, order):
    x = np.arange(100.0)
    y = np.asarray(np.random.default_rng(0).standard_normal((100, 100_000)), order=order)
    contenders = {
        "fastreg": lambda: fit(x, y, axis=0, cov="HAC", lags=4).slope_stderr,
        "the plain fit": lambda: fit(x, y, axis=0).slope_stderr,
    }
    race(contenders, at_most={"the plain fit": 4})
