"""Missing, masked, infinite and zero-weight rows."""

import awkward
import numpy as np
import pytest
from awkward import assert_same
from oracle import assert_contract, exact_line

from fastreg import FitError, Status, fit

pytestmark = pytest.mark.usefixtures("path")
ARGUMENTS = ["x", "y", "weights"]
PLACES = [(5, 0), (5, 4), (9001, 4096), (9001, 9000), (250_000, 200_001)]


def spoiled(n, name, row, value):
    x, y = awkward.case("noisy", n)
    arguments = {"x": x, "y": y, "weights": awkward.weights("uniform", n)}
    arguments[name][row] = value
    return arguments


@pytest.mark.parametrize("name", ARGUMENTS)
@pytest.mark.parametrize(("n", "row"), PLACES)
def test_nan_policies(name, n, row):
    arguments = spoiled(n, name, row, np.nan)
    with pytest.raises(ValueError, match=f'{name} has a missing .* row {row};.*nan_policy="omit"'):
        fit(**arguments)
    without = {key: np.delete(values, row) for key, values in arguments.items()}
    assert_same(fit(**arguments, nan_policy="omit"), fit(**without), rtol=1e-12)
    line = fit(**arguments, nan_policy="propagate")
    assert line.status is Status.MISSING_VALUES
    assert np.isnan([line.slope, line.intercept, line.p_value, line.sse, line.predict(1)]).all()
    assert np.isnan(arguments[name]).sum() == 1


@pytest.mark.parametrize(
    ("name", "value"), [*((name, np.inf) for name in ARGUMENTS), ("x", -np.inf), ("y", -np.inf)]
)
@pytest.mark.parametrize(("n", "row"), PLACES)
def test_infinity_is_never_dropped(name, value, n, row):
    arguments = spoiled(n, name, row, value)
    with pytest.raises(ValueError, match=f"{name} has an infinite value at row {row};"):
        fit(**arguments)
    for policy in ("omit", "propagate"):
        line = fit(**arguments, nan_policy=policy)
        assert line.status is Status.INFINITE_VALUES and np.isnan(line.slope)


@pytest.mark.parametrize("policy", ["raise", "omit", "propagate"])
@pytest.mark.parametrize(("n", "row"), PLACES)
def test_negative_weights_are_always_an_error(policy, n, row):
    with pytest.raises(ValueError, match=f"weights has a negative value at row {row};"):
        fit(**spoiled(n, "weights", row, -1e-300), nan_policy=policy)


def test_the_first_bad_row_is_named():
    with pytest.raises(ValueError, match=r"y has a missing .* row 2;"):
        fit(np.ma.masked_invalid([np.nan, 1, 2, 3]), [1, 2, None, np.inf])


@pytest.mark.parametrize("share", [0.01, 0.5, 0.999])
@pytest.mark.parametrize("name", ["noisy", "noise 1e-07", "huge", "epoch ns, straight"])
def test_many_gaps(name, share):
    x, y = awkward.case(name, 20_000)
    gaps = np.random.default_rng(0).random(20_000) < share
    gaps[4000:9000] = True
    true = exact_line(x[~gaps], y[~gaps])
    assert_contract(fit(x, np.where(gaps, np.nan, y), nan_policy="omit"), true)
    assert_contract(fit(x, np.ma.array(np.where(gaps, np.inf, y), mask=gaps)), true)
    assert_contract(fit(x, np.where(gaps, 1e300, y), weights=~gaps), true)


@pytest.mark.parametrize("policy", ["raise", "omit", "propagate"])
def test_masked_entries_are_left_out_pairwise(policy):
    x = np.ma.array([1, 2, np.nan, 4, 5, 6], mask=[0, 0, 1, 0, 0, 0])
    y = np.ma.array([2, 4, 0, 8, 99, 0], mask=[0, 0, 0, 0, 1, 0])
    w = np.ma.array([1, 1, 1, 1, 1, -1], mask=[0, 0, 0, 0, 0, 1])
    line = fit(x, y, weights=w, nan_policy=policy)
    assert (line.slope, line.n) == (2, 3)


def test_x_that_varies_only_in_dropped_rows_is_constant():
    with pytest.raises(FitError, match="x is constant over the 2 rows used"):
        fit([0.1, 0.1, 5, 6], [1, 2, 3, np.nan], weights=[1, 1, 0, 1], nan_policy="omit")


@pytest.mark.parametrize("x", [[], [1.0], [np.nan, 1.0], [None, None], np.empty(0)])
def test_too_few_rows(x):
    with pytest.raises(FitError, match="at least 2 usable rows"):
        fit(x, x, nan_policy="omit")


def test_weights_too_far_apart_are_refused():
    with pytest.raises(FitError, match="weights span too wide a range"):
        fit([0, 1, 2], [0, 1, 3], weights=[1e300, 1e-300, 1e-300])
