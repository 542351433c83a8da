import numpy as np
import pytest

from fastreg import compat, fit_polynomial
from fastreg.bench import workloads

shapes = pytest.mark.parametrize(
    "shape", [(2_000_000, 5), (1_000_000, 20), (200_000, 100)], ids=str
)


@shapes
def test_multiple(race, shape):
    race(workloads.multiple(*shape).contenders(), {"numpy.linalg.lstsq": 8, "scikit-learn": 8})


@shapes
def test_ill_conditioned(race, shape):
    race(workloads.multiple(*shape, collinearity=1e-6).contenders("numpy.linalg.lstsq"))


def test_one_small_model(race):
    race(workloads.multiple(100, 3).contenders("numpy.linalg.lstsq"), {"numpy.linalg.lstsq": 1})


@pytest.mark.parametrize(("n", "drop_in"), [(10_000_000, False), (100, False), (100, True)])
def test_cubic(race, n, drop_in):
    x, noise = np.random.default_rng(0).normal(size=(2, n))
    y = 1 + x - x**2 + 0.1 * x**3 + noise
    contenders = {
        "fastreg": lambda: fit_polynomial(x, y, 3).coef,
        "numpy.polyfit": lambda: np.polyfit(x, y, 3),
    }
    if drop_in:
        contenders["fastreg"] = lambda: compat.polyfit(x, y, 3)
    race(contenders, {"numpy.polyfit": 20 if n > 100 else 2})
