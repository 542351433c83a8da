import numpy as np
import pytest

from fastreg import fit, fit_groups
from fastreg.bench import workloads


def test_p_values(race):
    x, y = np.arange(40.0), np.random.default_rng(0).standard_normal((40, 1_000_000))
    contenders = {
        "fastreg": lambda: fit(x, y, axis=0).p_value,
        "the fit alone": lambda: fit(x, y, axis=0).slope,
    }
    race(contenders, at_most={"the fit alone": 2})


@pytest.mark.parametrize("noise", [1, 1e-7])
@pytest.mark.parametrize("method", ["predict", "residuals"])
def test_at_each_row(race, method, noise):
    x, y = workloads.line(10_000_000, noise)
    line = fit(x, y)
    a, b = line.intercept, line.slope
    ours, by_hand = {
        "predict": (lambda: line.predict(x), lambda: a + b * x),
        "residuals": (lambda: line.residuals(x, y), lambda: y - (a + b * x)),
    }[method]
    race({"fastreg": ours, "NumPy": by_hand}, {"NumPy": 1.3})


def test_residuals_from_each_rows_group(race, xy):
    by = workloads.random_keys(len(xy[0]), 100_000)
    lines = fit_groups(*xy, by)
    contenders = {
        "fastreg": lambda: lines.for_key(by).residuals(*xy),
        "the grouped fit": lambda: fit_groups(*xy, by).slope,
    }
    race(contenders, at_most={"the grouped fit": 2.5})
