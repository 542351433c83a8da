import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from fastreg import fit_multiple, fit_polynomial


@pytest.mark.parametrize("ill", [False, True], ids=["well-conditioned", "ill-conditioned"])
@pytest.mark.parametrize("shape", [(2_000_000, 5), (1_000_000, 20), (200_000, 100)], ids=str)
def test_multiple(race, shape, ill):
    rng = np.random.default_rng(0)
    x = rng.normal(size=shape)
    if ill:
        x[:, 1] = x[:, 0] + 1e-6 * x[:, 1]
    y = x @ rng.normal(size=shape[1]) + rng.normal(size=shape[0])
    with_ones = np.c_[np.ones(len(x)), x]
    contenders = {
        "fastreg": lambda: fit_multiple(x, y).coef,
        "numpy.linalg.lstsq": lambda: np.linalg.lstsq(with_ones, y),
        "scikit-learn": lambda: LinearRegression().fit(x, y),
        "bare normal equations": lambda: np.linalg.solve(x.T @ x, x.T @ y),
    }
    if ill:
        del contenders["scikit-learn"], contenders["bare normal equations"]
    race(contenders, {} if ill else {"numpy.linalg.lstsq": 8, "scikit-learn": 8})


def test_cubic(race):
    x, noise = np.random.default_rng(0).normal(size=(2, 10_000_000))
    y = 1 + x - x**2 + 0.1 * x**3 + noise
    contenders = {
        "fastreg": lambda: fit_polynomial(x, y, 3).coef,
        "numpy.polyfit": lambda: np.polyfit(x, y, 3),
    }
    race(contenders, {"numpy.polyfit": 20})
