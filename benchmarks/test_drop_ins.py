import numpy as np
import pytest
import scipy.stats
import sklearn.linear_model

from fastreg import compat
from fastreg.bench.workloads import line
from fastreg.sklearn import LinearRegression


def beside(race, ours, original, target, *arguments, **keywords):
    contenders = {
        "fastreg": lambda: ours(*arguments, **keywords),
        "original": lambda: original(*arguments, **keywords),
    }
    race(contenders, {"original": target})


@pytest.mark.parametrize(("n", "target"), [(10_000_000, 10), (100, 20)])
def test_linregress(race, n, target):
    beside(race, compat.linregress, scipy.stats.linregress, target, *line(n))


@pytest.mark.skipif(
    np.lib.NumpyVersion(scipy.__version__) < "1.18.0", reason="older SciPy loops over the slices"
)
def test_linregress_along_an_axis(race):
    x, y = line(10_000_000)
    beside(race, compat.linregress, scipy.stats.linregress, 4, x[:100, None], y.reshape(100, -1))


@pytest.mark.parametrize(("n", "target"), [(10_000_000, 100), (100, 4)])
def test_polyfit(race, n, target):
    beside(race, compat.polyfit, np.polyfit, target, *line(n), 1)


def test_estimator(race):
    x = np.random.default_rng(0).normal(size=(1_000_000, 20))
    y = x @ np.arange(20) + np.cos(np.arange(len(x)))
    beside(race, LinearRegression().fit, sklearn.linear_model.LinearRegression().fit, 5, x, y)
