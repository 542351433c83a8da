"""Models of a few long groups in no order, which are gathered a part of the rows at a time."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from many import (
    assert_entry_is_a_single_fit,
    assert_entry_keeps_contract,
    assert_keeps_contract,
    fit_model,
    in_parts,
    messy,
    part,
)
from oracle import exact_model
from sandwich import assert_errors, exact_errors

from fastreg import Status, fit, fit_multiple
from fastreg._engine.kernels import models

N = 200_003
RNG = np.random.default_rng(0)
# One column has no effect, and one is constant in most parts. Group 2 is in the last part alone.
X = np.c_[RNG.normal([1e9, 0], size=(N, 2)), np.arange(N) // 7 % 25_000 > 24_990]
X[-40:, 2] = RNG.normal(size=40)
Y = X @ [2, 0, 1] + RNG.normal(size=N)
BY = np.r_[RNG.integers(0, 2, N - 40), [2] * 40]
IS_GAP = RNG.random(N) < 0.01


@pytest.fixture
def parts_joined(monkeypatch):
    counts, join = [], models.merge_chunks

    def counted(form, moments, fits, workers):
        counts.append(len(moments) // fits)
        return join(form, moments, fits, workers)

    monkeypatch.setattr(models, "merge_chunks", counted)
    return counts


@cache
def exact(key):
    rows = (key == BY) & ~IS_GAP
    return exact_model(X[rows].T, Y[rows])


@pytest.mark.parametrize("library", ["numpy", "pandas", "polars"])
def test_against_the_oracle(path, library, parts_joined):
    if library == "numpy":
        fits = fit_multiple(X, Y, by=np.ma.array(BY, mask=IS_GAP), nan_policy="omit")
    else:
        table = dict(zip("abc", X.T, strict=True)) | {"y": np.where(IS_GAP, np.nan, Y)}
        frame = pytest.importorskip(library).DataFrame(table | {"key": np.array([*"pqr"])[BY]})
        fits = fit_multiple([*"abc"], "y", by="key", data=frame, nan_policy="omit")
    assert parts_joined == [3] and fits.n.tolist() == np.bincount(BY[~IS_GAP]).tolist()
    for key in range(3):
        assert_keeps_contract(fits[key], exact(key))


@pytest.mark.parametrize("cov", ["classical", "HC1"])
def test_workers_change_no_bit(cov):
    fits = [fit_multiple(X, Y, by=BY, cov=cov, workers=k) for k in (1, 2, 3, 16)]
    assert len({np.c_[f.coef, f.coef_stderr, f.sse].tobytes() for f in fits}) == 1


def test_a_fault_in_any_part_spoils_its_own_group():
    clean = fit_multiple(X, Y, by=BY)
    for row in (0, N // 2, N - 41):
        y = Y.copy()
        y[row] = np.nan
        with pytest.raises(ValueError, match=f"row {row}"):
            fit_multiple(X, y, by=BY)
        fits, own = fit_multiple(X, y, by=BY, nan_policy="propagate"), BY[row]
        assert fits.status.tolist() == [Status.MISSING_VALUES * (k == own) for k in range(3)]
        assert np.array_equal(fits.coef[1 - own], clean.coef[1 - own])


@pytest.mark.parametrize("cov", ["HC1", "HC3"])
def test_robust_errors(cov):
    x, y, by = X[:90, :2], Y[:90], BY[:90]
    with in_parts(4):
        fits = fit_multiple(x, y, by=by, cov=cov)
    for key in range(2):
        assert_errors(fits[key], exact_errors(x[by == key].T, y[by == key], cov=cov))


def test_several_series(parts_joined):
    fits = fit_multiple(X, np.c_[Y[::-1], np.where(IS_GAP, np.nan, Y)], by=BY, nan_policy="omit")
    assert_keeps_contract(fits[0, 1], exact(0))
    lines = fit(X[:, 0], np.c_[Y[::-1], Y], by=BY)
    assert_entry_keeps_contract(lines[1, 1], X[BY == 1, 0], Y[BY == 1])
    assert parts_joined == [3, 3]


@given(st.data(), st.sampled_from([1, 30, 900]), st.sampled_from([2, 3, 7, 50]))
def test_each_is_a_single_fit(path, data, n, parts):
    x, y, w, options = data.draw(messy((n,)))
    z, by = np.random.default_rng(n).normal(size=(2, n))
    with in_parts(parts):
        fits = fit_model([x, z], y, weights=w, by=by.round(), **options)
    for key, entry in zip(fits.keys, fits, strict=True):
        rows = by.round() == key
        assert_entry_is_a_single_fit(entry, [x[rows], z[rows]], y[rows], part(w, rows), **options)
