"""HAC errors count lags along time: within each key of a panel, and never over shuffled dates."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import digits
from pytest import approx, importorskip
from sandwich import exact_errors

from fastreg import Status, fit, fit_curve, fit_multiple, fit_polynomial

N = 40
RNG = np.random.default_rng(7)
Y, DAYS = RNG.uniform(1, 2, N), np.datetime64("2024-01-01") + np.arange(N).astype("m8[D]")
HAC = {"cov": "HAC", "lags": 2}
MODELS = {
    "line": fit,
    "multiple": lambda x, y, **keywords: fit_multiple({"z": Y[::-1] ** 2, "t": x}, y, **keywords),
    "polynomial": lambda x, y, **keywords: fit_polynomial(x, y, 2, **keywords),
    "curve": lambda x, y, **keywords: fit_curve(x, y, "exponential", **keywords),
}
REFUSED = {"expected_exception": ValueError, "match": "repeat or are out of order"}


def chunks(table, size):
    starts = range(0, len(table["y"]), size)
    return [{name: own[k : k + size] for name, own in table.items()} for k in starts]


def test_the_known_answer():
    t, k = np.repeat(np.arange(30), 4), np.tile(np.arange(4), 30)
    x = np.sin(t / 5 + 2 * k)
    model = fit_multiple(x, x + np.cos(t / 4 + 3 * k), absorb=k, cov="HAC", lags=3)
    assert model.coef_stderr[0] == approx(0.1560066, abs=1e-7)


@given(st.integers(0, 2**32), st.integers(0, 12), st.booleans())
def test_a_panel_against_exact_arithmetic(path, seed, lags, is_sorted):
    rng = np.random.default_rng(seed)
    (x, y), k = (
        rng.normal(size=(2, 30)),
        rng.permutation(np.r_[[0, 1, 2] * 3, rng.integers(0, 3, 21)]),
    )
    k, w = np.sort(k) if is_sorted else k, np.r_[0, rng.integers(1, 5, 29)]
    model = fit_multiple(x + 1e9, y, absorb=k, weights=w, cov="HAC", lags=lags)
    columns = [own[1:] for own in (x + 1e9, k == 1, k == 2)]
    true = exact_errors(columns, y[1:], w[1:], cov="HAC", lags=lags, panel=k[1:])
    assert digits(model.coef_stderr[0], true.errors[1]) >= 10


def test_a_long_panel_on_threads():
    """Against NumPy's sums, with the same bits from any number of threads."""
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=(2, 700, 500)).cumsum(axis=1)
    k = np.broadcast_to(np.arange(500), x.shape).ravel()
    one, two = (fit_multiple(x.ravel(), y.ravel(), absorb=k, workers=w, **HAC) for w in (1, 2))
    x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    s = x * (y - one.coef[0] * x)
    meat = (s**2).sum() + 4 / 3 * (s[1:] * s[:-1]).sum() + 2 / 3 * (s[2:] * s[:-2]).sum()
    wanted = np.sqrt(meat * x.size / (x.size - 501)) / (x**2).sum()
    assert one.coef_stderr[0] == two.coef_stderr[0] == approx(wanted, rel=1e-10)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("rows", [{}, {"axis": 0}, {"by": np.arange(N) % 2}], ids=str)
def test_dates_must_rise_or_fall(model, rows):
    call, y = MODELS[model], np.c_[Y, Y**2] if "axis" in rows else Y
    for days in (DAYS, DAYS[::-1], np.arange(N).astype("M8[M]")):
        assert np.all(call(days, y, **rows, **HAC).status == Status.OK)
    for days in (RNG.permutation(DAYS), DAYS[np.arange(N) // 4], np.r_[DAYS[1:], DAYS[0]]):
        with pytest.raises(**REFUSED):
            call(days, y, **rows, **HAC)
        call(days, y, cov="HC1", **rows)


def test_only_the_rows_of_each_fit_count():
    days, keys = DAYS[np.arange(N) // 2], np.arange(N) % 2
    with pytest.raises(**REFUSED):
        fit(days, Y, **HAC)
    wanted = fit(days[::2], Y[::2], **HAC).slope_stderr
    halves = np.where(np.c_[keys, 1 - keys], np.nan, Y[:, None])
    assert fit(days, Y, by=keys, **HAC).slope_stderr[0] == approx(wanted)
    assert fit(days, Y, weights=1 - keys, **HAC).slope_stderr == approx(wanted)
    assert fit(days, halves, axis=0, nan_policy="omit", **HAC).slope_stderr[0] == approx(wanted)
    assert fit_multiple(days, Y, absorb=keys, **HAC).status is Status.OK
    with pytest.raises(ValueError, match="within a key of absorb"):
        fit_multiple(days, Y, absorb=np.arange(N) // 8, **HAC)
    lines = fit(np.where(keys, days, DAYS[0]), Y, by=keys, **HAC)
    assert lines.status.tolist() == [Status.CONSTANT_X, Status.OK]


def test_one_ordered_date_among_the_predictors_is_enough():
    columns = {"born": RNG.permutation(DAYS), "seen": DAYS}
    assert fit_multiple(columns, Y, **HAC).status is Status.OK


@pytest.mark.parametrize("rows", [{}, {"by": "k"}, {"absorb": "k"}], ids=str)
def test_dates_are_followed_from_part_to_part(tmp_path, rows):
    pa, parquet, _ = map(importorskip, ["pyarrow", "pyarrow.parquet", "duckdb"])
    table = {"t": DAYS.astype("M8[ms]"), "y": Y, "k": np.arange(N) % 2}

    def from_files(order):
        for name, k in enumerate(order):
            part = chunks(table, 10)[k]
            part["t"] = part["t"].astype("M8[us]" if k % 2 else "M8[ms]")
            parquet.write_table(pa.table(part), tmp_path / f"{name}.parquet")
        return fit_multiple("t", "y", data=str(tmp_path / "*.parquet"), **rows, **HAC)

    wanted = fit_multiple("t", "y", data=table, **rows, **HAC)
    assert from_files([0, 1, 2, 3]).coef_stderr == approx(wanted.coef_stderr, rel=1e-11)
    with pytest.raises(**REFUSED):
        from_files([0, 2, 1, 3])
