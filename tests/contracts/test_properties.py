"""What must not change when the data are shifted, scaled, shuffled or repeated."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from pytest import approx

from fastreg import fit

pytestmark = pytest.mark.usefixtures("path")

# Multiples of 1/1024, so that the shifts and scalings below are exact.
value = st.integers(-(10**6), 10**6).map(lambda k: k / 1024)


@st.composite
def points(draw):
    x, y = np.array(draw(st.lists(st.tuples(value, value), min_size=3, max_size=60))).T
    assume(np.ptp(x) > 0 and np.ptp(y) > 0)
    return x, y


def assert_same_shape(a, b, x_scale=1.0, y_scale=1.0):
    assert b.r == approx(a.r * np.sign(x_scale * y_scale), abs=1e-14)
    steepest = np.sqrt(a.syy / a.sxx)
    assert b.slope * x_scale / y_scale == approx(a.slope, abs=1e-14 * steepest)
    assert b.sse / y_scale**2 == approx(a.sse, rel=1e-12, abs=1e-29 * a.syy)


@given(points(), st.integers(-(10**12), 10**12), st.integers(-(10**12), 10**12))
def test_shift(xy, right, up):
    x, y = xy
    assert_same_shape(fit(x, y), fit(x + right, y + up))


@given(points(), st.integers(-400, 400), st.integers(-400, 400), st.sampled_from([1, -1, 3, -7]))
def test_scale(xy, x_power, y_power, factor):
    x, y = xy
    x_scale, y_scale = factor * 2.0**x_power, 2.0**y_power
    assert_same_shape(fit(x, y), fit(x * x_scale, y * y_scale), x_scale, y_scale)


@given(points(), st.data())
def test_permutation(xy, data):
    x, y = xy
    order = data.draw(st.permutations(range(len(x))))
    assert_same_shape(fit(x, y), fit(x[order], y[order]))


@given(points(), st.data())
def test_weights_are_repeated_rows(xy, data):
    x, y = xy
    counts = np.array(data.draw(st.lists(st.integers(0, 5), min_size=len(x), max_size=len(x))))
    assume(len(set(x[counts > 0])) > 1 and len(set(y[counts > 0])) > 1)
    weighted, repeated = fit(x, y, weights=counts), fit(x.repeat(counts), y.repeat(counts))
    assert_same_shape(repeated, weighted)
    assert weighted.x_mean == approx(repeated.x_mean, abs=1e-12)
    assert weighted.n == np.count_nonzero(counts)
