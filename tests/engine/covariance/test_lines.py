"""The robust errors of many lines, by the kernel that scores them without their models."""

import numpy as np
import pytest
from numpy.testing import assert_equal
from sandwich import assert_errors, exact_errors

from fastreg import fit

ROWS, FITS = 37, 11
KINDS = [{"cov": f"HC{k}"} for k in range(4)] + [{"cov": "HAC", "lags": k} for k in (0, 4)]
KINDS.append({"cov": "AR1"})


def columns(offset, noise, has_gaps):
    """Return x, y and weights in shape (rows, fits). One row in each fit has the weight 0."""
    rng = np.random.default_rng(28)
    x, w = rng.normal(size=(ROWS, FITS)), rng.uniform(0.5, 2, (ROWS, FITS))
    y = 2 * x + noise * rng.normal(size=x.shape) * (1 + abs(x)) + offset
    w[5], x[9, 3] = 0, 300  # which has nearly all the leverage
    y[rng.random(y.shape) < 0.1 * has_gaps] = np.nan
    return x + offset, y, w


@pytest.mark.parametrize(("offset", "noise"), [(0, 1), (1e3, 1), (1e9, 1), (0, 1e-6)])
@pytest.mark.parametrize("is_messy", [False, True])
@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_against_exact_arithmetic(path, kind, is_messy, offset, noise):
    x, y, w = columns(offset, noise, is_messy)
    keys = np.broadcast_to(np.arange(FITS), x.shape)

    def fitted(arrange, **mode):
        weights = arrange(w) if is_messy else None
        return fit(arrange(x), arrange(y), weights=weights, nan_policy="omit", **mode, **kind)

    each = [fitted(arrange, axis=0) for arrange in (np.ascontiguousarray, np.asfortranarray)]
    each += [fitted(lambda a, o=order: a.ravel(o), by=keys.ravel(order)) for order in "CF"]
    for k in (0, 3, FITS - 1):
        rows = ~np.isnan(y[:, k]) & (w[:, k] > 0 if is_messy else True)
        true = exact_errors([x[rows, k]], y[rows, k], w[rows, k] if is_messy else None, **kind)
        for fits in each:
            assert_errors(fits[k], true)


@pytest.mark.parametrize("cov", ["HC3", "HAC", "AR1"])
def test_workers_change_no_bit(cov):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 400_000))
    calls = [
        (x, y, {"by": rng.integers(0, 50, len(x))}),
        (x, y, {"by": rng.integers(0, 9000, len(x))}),
        (x[:40], y.reshape(40, -1), {"axis": 0}),
    ]
    for *given, mode in calls:
        one, many = (fit(*given, cov=cov, workers=k, **mode).slope_stderr for k in (1, 16))
        assert_equal(one, many)
