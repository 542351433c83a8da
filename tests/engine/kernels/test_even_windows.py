"""Slopes and derivatives in windows of evenly spaced rows, against exact arithmetic and SciPy."""

import pickle
from fractions import Fraction
from math import perm

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from many import messy
from moving import rows_of
from oracle import digits, exact_line, exact_model, exact_powers
from pytest import approx
from scipy.signal import savgol_filter

from fastreg import fit, fit_polynomial
from fastreg._engine import planner

RNG = np.random.default_rng(12)
N = 40_000
NOISE = RNG.normal(size=N)
SERIES = {
    "prices": 100 * np.exp(NOISE.cumsum() / 100),
    "offset": 1e9 + NOISE.cumsum(),
    "steep": 1e6 * np.arange(N) + NOISE,
    "noise": NOISE,
    "spikes": NOISE.cumsum() + 1e15 * (np.arange(N) % 997 == 0),
    "tiny": NOISE.cumsum() * 1e-300,
    "huge": NOISE.cumsum() * 1e303,
    "nanoseconds": 2**60 + (NOISE.cumsum() * 1000).astype(np.int64),
    "float32": NOISE.cumsum().astype("f4"),
}
SHIFTS = [{}, {"center": True}, {"closed": "left"}]


def derivatives(y, degree, order=1, **options):
    if degree == 1:
        return fit(None, y, only="slope", **options).slope
    return fit_polynomial(None, y, degree, only="derivative", **options).derivative(order=order)


@pytest.mark.parametrize("window", [2, 3, 14, 200, 16_384])
@pytest.mark.parametrize("name", SERIES)
def test_contract_for_slopes(path, name, window):
    """As in other windows, a slope has 12 digits, or fewer in proportion where |r| < 0.1."""
    y = SERIES[name]
    slopes = derivatives(y, 1, window=window)
    assert np.isnan(slopes[: window - 1]).all() and np.isfinite(slopes[window - 1 :]).all()
    for row in (window - 1, 19_940, N - 1, *RNG.integers(window, N, 9 * (window < 999))):
        true = exact_line(np.arange(window), y[row + 1 - window : row + 1])
        assert digits(slopes[row], true.slope) >= 12 + min(np.log10(float(abs(true.r)) * 10), 0)


@pytest.mark.parametrize("shift", SHIFTS, ids=str)
@pytest.mark.parametrize(("degree", "window"), [(2, 3), (2, 500), (3, 31), (4, 20), (8, 45)])
@pytest.mark.parametrize("name", SERIES)
def test_contract_for_derivatives(name, degree, window, shift):
    """The error is within 1e-12 of the derivative, or of what the window's own variation gives."""
    y = SERIES[name][:2500]
    fits = fit_polynomial(None, y, degree, window=window, only="derivative", **shift)
    for row in (600, 997, 2001):
        at = rows_of(row, window, n=len(y), **shift)
        true = exact_model(exact_powers(at - row, degree), y[at])
        spread = Fraction(y[at].max().item()) - Fraction(y[at].min().item())
        for order in (1, 2, degree):
            wanted = true.estimates[order] * perm(order)
            # This is the usual size of the derivative for noise that has the window's spread.
            design = np.vander((at - row) / window, degree + 1, increasing=True)
            gain = np.linalg.norm(np.linalg.pinv(design)[order]) * perm(order) / window**order
            error = abs(Fraction(fits.derivative(order=order)[row]) - wanted)
            assert error <= max(abs(wanted), spread * Fraction(gain) / 10) / 10**12


@pytest.mark.parametrize("only", [None, "derivative"])
@pytest.mark.parametrize(("degree", "window"), [(1, 5), (2, 7), (3, 31), (5, 51)])
def test_agrees_with_savgol_filter(degree, window, only):
    y, inner = SERIES["prices"][:3000], np.s_[window // 2 : -(window // 2)]
    fits = fit_polynomial(None, y, degree, window=window, center=True, only=only)
    for order in range(1, degree + 2):
        wanted = savgol_filter(y, window, degree, order)[inner]
        assert fits.derivative(order=order)[inner] == approx(wanted, rel=1e-7, abs=1e-8)
    if not only:
        assert fits.predict()[inner] == approx(savgol_filter(y, window, degree)[inner], rel=1e-9)


@given(st.data(), st.integers(1, 2500), st.sampled_from([1, 1, 2, 3]), st.sampled_from(SHIFTS))
def test_it_agrees_with_the_general_kernel(path, data, n, degree, shift):
    shape = data.draw(st.sampled_from([(n,), (n, 3), (2, n)]))
    _, y, _, options = data.draw(messy(shape))
    window = data.draw(st.sampled_from([2, 3, 4, 9, 130, 700]))
    fewest = data.draw(st.sampled_from([None, None, 0, window // 2]))
    options |= {"window": window, "min_periods": fewest, "axis": shape.index(n), **shift}
    quick = derivatives(y, degree, **options)
    with planner.disabled("even_windows", "trend_of_array"):
        general = derivatives(y, degree, **options)
    # The two have different rounding errors, which are relative to the range of each window.
    values = np.moveaxis(np.ma.masked_invalid(y).astype(float).filled(0), options["axis"], -1)
    padded = np.pad(abs(values), [(0, 0)] * (y.ndim - 1) + [(window, window)])
    nearby = np.lib.stride_tricks.sliding_window_view(padded, 2 * window + 1, -1).max(-1)
    slack = 1e-13 * np.moveaxis(nearby, -1, options["axis"])
    assert (np.isnan(quick) == np.isnan(general)).all()
    assert not (abs(quick - general) > slack).any()


@pytest.mark.parametrize("shift", SHIFTS, ids=str)
@pytest.mark.parametrize("fewest", [None, 5])
@pytest.mark.parametrize("degree", [1, 3])
def test_a_window_depends_on_its_own_rows_alone(path, degree, fewest, shift):
    y, options = SERIES["offset"][:3000], {"window": 21, "nan_policy": "propagate", **shift}
    usual = derivatives(y, degree, min_periods=fewest, **options)
    for row in (8, 1023, 1024, 1500, 2999):
        is_outside = ~np.isin(np.arange(3000), rows_of(row, 21, n=3000, **shift))
        for value in (0.0, 1e30, 1e308, np.inf, np.nan):
            found = derivatives(
                np.where(is_outside, value, y), degree, min_periods=fewest, **options
            )
            assert (
                found[row].tobytes() == usual[row].tobytes()
                or np.isnan([found, usual])[:, row].all()
            )


@pytest.mark.parametrize("degree", [1, 3])
def test_workers_change_no_bit(degree):
    y = np.tile(SERIES["prices"], 20)
    one, many = (derivatives(y, degree, window=15, workers=workers) for workers in (1, 7))
    assert one.tobytes() == many.tobytes()


@pytest.mark.parametrize("degree", [1, 3])
def test_a_constant_has_a_slope_of_exactly_zero(path, degree):
    assert not derivatives(np.full(100, 0.1), degree, window=9)[8:].any()


@pytest.mark.parametrize("shift", SHIFTS, ids=str)
@pytest.mark.parametrize("degree", [1, 2])
def test_bad_rows_are_reported(degree, shift):
    for row in (0, 1024, 2999):
        for value, words in [(np.nan, "a missing"), (np.inf, "an infinite")]:
            y = np.where(np.arange(3000) == row, value, NOISE[:3000])
            with pytest.raises(ValueError, match=f"y has {words} value.* row {row}"):
                derivatives(y, degree, window=9, **shift)


def test_the_stored_polynomials_serve_any_x_and_survive_selection_and_pickling():
    y = SERIES["prices"][:200]
    whole, fits = (fit_polynomial(None, y, 3, window=15, only=o) for o in (None, "derivative"))
    x = np.arange(200) - 3.5
    for own in (fits, pickle.loads(pickle.dumps(fits))):
        assert own.derivative(x, 2) == approx(whole.derivative(x, 2), nan_ok=True)
        assert own[50:].derivative() == approx(whole.derivative()[50:])
        assert own[77].derivative() == approx(whole.derivative()[77])
    lines = pickle.loads(pickle.dumps(fit(None, y, window=15, only="slope")))
    assert lines[77].slope == approx(fit(None, y[63:78]).slope)
