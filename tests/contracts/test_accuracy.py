"""The accuracy contract for one fit, on every vector path."""

from functools import cache

import awkward
import nist
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from oracle import assert_contract, digits, exact_line

from fastreg import FitError, fit

pytestmark = pytest.mark.usefixtures("path")


@cache
def problem(name, n, weighting=None, intercept=True):
    x, y = awkward.case(name, n)
    w = weighting and awkward.weights(weighting, n)
    return x, y, w, exact_line(x, y, w, intercept)


@pytest.mark.parametrize("name", awkward.CASES)
@pytest.mark.parametrize("intercept", [True, False])
def test_contract(name, intercept):
    for n in (3, 4, 7, 33, 500, 4097, 20_000):
        x, y, _, true = problem(name, n, None, intercept)
        assert_contract(fit(x, y, intercept=intercept), true)


@pytest.mark.parametrize("name", awkward.CASES)
def test_contract_with_weights(name):
    for weighting in awkward.WEIGHTS:
        for n in (9, 5000):
            x, y, w, true = problem(name, n, weighting)
            assert_contract(fit(x, y, weights=w), true)


@pytest.mark.parametrize("name", ["weak", "float32", "sorted and straight", "epoch ns, straight"])
def test_contract_across_threads(name):
    x, y, _, true = problem(name, 400_003)
    assert_contract(fit(x, y, workers=3), true)


def test_float32_of_great_length():
    x, y, _, true = problem("float32", 1000)
    line = fit(np.tile(x, 20_000), np.tile(y, 20_000))
    assert digits(line.slope, true.slope) >= 14
    assert digits(line.sse, true.sse * 20_000) >= 12


@pytest.mark.parametrize("repeats", [1, 13, 32])
def test_two_valued_data_whose_rounding_errors_all_agree(repeats):
    counts = repeats * np.array([12, 8, 10, 10])  # r = 0.1005
    x, y = np.repeat([[1.0, 1, 0, 0], [1, 0, 1, 0]], counts, axis=1)
    for a, b, c, d, w in np.random.default_rng(0).uniform(1, 2, (100, 5)):
        xy, weights = (a * x - b, c * y - d), np.full(len(x), w)
        assert_contract(fit(*xy, weights=weights), exact_line(*xy, weights))


def test_outlier_in_any_row():
    for row in range(70):
        x, y = awkward.case("noisy", 70)
        x[row], y[row] = 3e8, -1e8
        assert_contract(fit(x, y), exact_line(x, y))


@pytest.mark.parametrize("gap", ["nan", "mask", "zero weight"])
def test_a_dropped_first_row_does_not_set_the_origin(gap):
    x, y = awkward.case("epoch ns with a zero", 300)
    true, first = exact_line(x[1:], y[1:]), np.arange(300) == 0
    if gap == "nan":
        line = fit(x, np.where(first, np.nan, y), nan_policy="omit")
    else:
        line = fit(np.ma.array(x, mask=first), y) if gap == "mask" else fit(x, y, weights=~first)
    assert_contract(line, true)


@given(awkward.samples(), st.sampled_from([None, *awkward.WEIGHTS]), st.booleans())
def test_contract_on_drawn_samples(sample, weighting, intercept):
    x, y = sample
    w = weighting and awkward.weights(weighting, len(x))
    true = exact_line(x, y, w, intercept)
    assume(true)
    assert_contract(fit(x, y, weights=w, intercept=intercept), true)


finite = st.floats(allow_nan=False, allow_infinity=False)


@given(st.lists(st.tuples(finite, finite), min_size=2, max_size=20), st.booleans())
def test_contract_on_any_floats(rows, intercept):
    x, y = np.array(rows).T
    if true := exact_line(x, y, intercept=intercept):
        assert_contract(fit(x, y, intercept=intercept), true)
    else:
        with pytest.raises(FitError):
            fit(x, y, intercept=intercept)


@pytest.mark.parametrize("name", ["Norris", "NoInt1", "NoInt2"])
def test_nist(data_dir, name):
    data = nist.read(data_dir, name)
    line = fit(data.x, data.y, intercept=name == "Norris")
    kept = slice(-len(data.estimates), None)
    got = [line.intercept, line.slope][kept] + [line.intercept_stderr, line.slope_stderr][kept]
    got += [line.residual_std, line.r_squared]
    certified = [*data.estimates, *data.errors, data.residual_std, data.r_squared]
    assert min(digits(*pair) for pair in zip(got, certified, strict=True)) >= 13
