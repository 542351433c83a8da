"""Predictions and residuals of many fits, against exact arithmetic."""

import math
import pickle
from fractions import Fraction

import awkward
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import exact_line

from fastreg import fit, fit_groups, fit_rolling

NOISE = np.random.default_rng(0).normal(size=50)
SECONDS = 1.79e9 + 0.001 * np.arange(50)
HARD = {
    "epoch seconds": (SECONDS, 1000 * (SECONDS - SECONDS[0]) + 1e-6 * NOISE),
    "epoch seconds, noisy": (SECONDS, 1000 * (SECONDS - SECONDS[0]) + 0.5 * NOISE),
    "int64 y": (np.arange(7), 1_790_000_000_000_000_000 + np.array([0, 10, 21, 29, 41, 50, 60])),
    "two clocks": (
        awkward.EPOCH_NS + np.arange(50) * 10**16,
        awkward.EPOCH_NS + np.arange(50) * (10**16 + 7) + (3 * NOISE).astype(int),
    ),
    "straight through zero": (np.linspace(-1, 1, 50), 0.7 * np.linspace(-1, 1, 50)),
}


def streamed(x, y, **options):
    halves = ({"x": x[k::2], "y": y[k::2], "k": np.zeros(len(x[k::2]), int)} for k in (0, 1))
    return fit_groups("x", "y", "k", data=halves, **options)


MODES = {  # each is one fit of all the rows, in an array of fits
    "alone": fit,
    "axis": lambda x, y, **o: fit(x, np.c_[y, y[::-1]], axis=0, **o)[:1],
    "groups": lambda x, y, **o: fit_groups(
        np.tile(x, 2), np.r_[y, y[::-1]], np.repeat([0, 1], len(x)), **o
    )[:1],
    "rolling": lambda x, y, **o: fit_rolling(np.r_[x[::-1], x], np.tile(y, 2), len(x), **o)[-1:],
    "expanding": lambda x, y, **o: fit_rolling(x, y, None, **o)[-1:],
    "streamed groups": streamed,
    "x on y": lambda x, y, **o: fit_groups(y, x, np.zeros(len(x), int), **o).x_on_y(),
}


def assert_predicts(fits, x, y, true):
    """To 1e-6 of the scatter or 2 units in y's last place, of which 64-bit integers have none.

    Double-double holds nothing below about 1e-29 of the largest y.
    """
    scatter = max(true.residual_std / 10**6, Fraction(float(np.abs(y).max())) / 10**29)
    found = zip(
        *(
            np.ravel(v).tolist()
            for v in (x, y, fits.predict(x[:, None]), fits.residuals(x[:, None], y[:, None]))
        ),
        strict=True,
    )
    for at, value, height, residual in found:
        wanted = true.intercept + true.slope * Fraction(at)
        last_place = (
            0 if isinstance(value, int) else Fraction(float(np.spacing(y.dtype.type(abs(value)))))
        )
        assert abs(Fraction(residual) - (Fraction(value) - wanted)) <= max(scatter, 2 * last_place)
        assert abs(Fraction(height) - wanted) <= max(scatter, 2 * Fraction(math.ulp(height)))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", HARD)
def test_offsets(path, mode, name):
    x, y = HARD[name]
    fits, true = MODES[mode](x, y), exact_line(x, y)
    if mode == "x on y":  # its slope is worked out from rounded sums
        assert np.abs(
            fits.residuals(x[:, None], y[:, None]).mean()
        ) <= 1e-6 * true.residual_std + 1e-15 * np.ptp(y)
        return
    for result in (fits, pickle.loads(pickle.dumps(fits)), fits[0] if fits.shape else fits):
        assert_predicts(result, x, y, true)


@given(awkward.samples(4, 40), st.sampled_from([m for m in MODES if m != "x on y"]), st.booleans())
def test_awkward_data(sample, mode, intercept):
    x, y = sample
    true = exact_line(x, y, intercept=intercept)
    if true and float(np.abs(y).max()) < 1e307:
        assert_predicts(MODES[mode](x, y, intercept=intercept), x, y, true)


@pytest.mark.parametrize("window", [2, 20, 700])
def test_each_window_predicts_its_last_row(path, window):
    x = 1.79e9 + 0.001 * np.arange(1500)
    y = 1000 * (x - x[0]) + np.random.default_rng(0).normal(size=1500) * np.repeat([1e-6, 9], 750)
    found = fit_rolling(x, y, window).residuals(x, y)
    for last in range(window - 1, 1500, 149):
        true = exact_line(*(v[last + 1 - window : last + 1] for v in (x, y)))
        wanted = Fraction(y[last]) - true.intercept - true.slope * Fraction(x[last])
        assert abs(found[last] - wanted) <= max(
            (true.residual_std or 0) / 10**6, 2 * math.ulp(y[last])
        )


def test_ordinary_data_store_no_low_halves():
    x, y = awkward.case("noisy", 10_000)
    assert len(pickle.dumps(fit_rolling(x + 100, y, 50))) < 57 * 10_000
