import tracemalloc

import awkward
import numpy as np
import pytest
from awkward import assert_same
from hypothesis import given
from hypothesis import strategies as st
from many import assert_entry_is_fit, assert_entry_keeps_contract, messy, part
from pytest import approx

from fastreg import Status, fit

pytestmark = pytest.mark.usefixtures("path")


@pytest.mark.parametrize("name", awkward.CASES)
def test_contract(name):
    for n, weighting in [(3, None), (40, "heavy tail"), (40, "huge"), (100, None), (700, None)]:
        columns = [awkward.case(name, n, seed) for seed in range(17)]
        x, y = (np.stack(values, 1) for values in zip(*columns, strict=True))
        w = weighting and awkward.weights(weighting, n)
        for order in "CF":
            fits = fit(x.copy(order), y.copy(order), axis=0, weights=w)
            for k in (0, 7, 16):
                assert_entry_keeps_contract(fits[k], x[:, k], y[:, k], w)


@pytest.mark.parametrize("name", ["weak", "two values", "outlier first", "sorted and straight"])
@pytest.mark.parametrize("columns", [3, 16])
def test_contract_for_long_fits(name, columns):
    x, y = awkward.case(name, 140_000)
    assert_entry_keeps_contract(fit(x, np.tile(y[:, None], columns), axis=0)[-1], x, y)


@given(st.data(), st.sampled_from([0, 1, 2, 3, 17, 300]), st.integers(1, 20), st.booleans())
def test_each_entry_is_the_fit_of_its_rows(data, rows, columns, shared):
    x, y, w, options = data.draw(messy((rows, columns)))
    fits = fit(x[:, 0] if shared else x, y, axis=0, weights=w, **options)
    for k in range(columns):
        at = np.s_[:, k]
        assert_entry_is_fit(
            fits[k], x[:, 0 if shared else k], y[at], weights=part(w, at), **options
        )


@pytest.mark.parametrize("axis", [0, 1, 2, -1])
@pytest.mark.parametrize(
    "view",
    [lambda a: a, np.asfortranarray, lambda a: a.transpose(1, 0, 2), lambda a: a[::-1, ::2, 1:]],
)
def test_any_rank_and_memory_order(axis, view):
    y = view(np.random.default_rng(0).normal(size=(9, 40, 33)))
    x = np.sqrt(np.arange(y.shape[axis]))
    rows_first = np.moveaxis(y, axis, 0)
    wanted = np.polyfit(x, rows_first.reshape(len(x), -1), 1).reshape(2, *rows_first.shape[1:])
    fits = fit(x, y, axis=axis)
    assert np.array([fits.slope, fits.intercept]) == approx(wanted, abs=1e-12)
    assert_same(fits, fit(x, np.ascontiguousarray(rows_first), axis=0))


def test_broadcasting():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(6, 1, 4)), rng.normal(size=(6, 3, 4))
    assert fit(x, y, axis=0)[2, 1].slope == approx(fit(x[:, 0, 1], y[:, 2, 1]).slope)
    assert fit(y, x[:, 0, 0], axis=0)[2, 1].slope == approx(fit(y[:, 2, 1], x[:, 0, 0]).slope)
    assert fit(x[:, 0, 0], y[:, 0, 0], axis=0).shape == ()
    assert fit(x[:, 0, 0], y[:, :0], axis=0).p_value.shape == (0, 4)


def test_a_gap_in_one_column_leaves_the_others():
    y = np.array([[1, 2, 3, 10], [1, 2, 3, np.nan]]).T
    fits = fit(range(4), y, axis=0, nan_policy="omit")
    assert (fits.slope.tolist(), fits.n.tolist()) == ([2.8, 1], [4, 3])
    spoiled = fit(range(4), y, axis=0, nan_policy="propagate")
    assert spoiled.status.tolist() == [Status.OK, Status.MISSING_VALUES]
    with pytest.raises(ValueError, match=r"y has a missing .* at index \(3, 1\)"):
        fit(range(4), y, axis=0)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("odd", [np.nan, np.inf, 1e300, 1e-300])
def test_a_degenerate_fit_changes_no_bit_of_another(order, odd):
    x, y = np.random.default_rng(0).normal(size=(2, 50, 40))
    y[:, ::3] = 2 * x[:, ::3] + 1e-7 * y[:, ::3]
    before = fit(x, y, axis=0)
    y[7, 1], x[:, 2], y[:, 4] = odd, 0.1, 0.7
    after = fit(x.copy(order), y.copy(order), axis=0, nan_policy="omit")
    assert_same(after[5:], before[5:])
    assert_same(after[[0, 3]], before[[0, 3]])
    assert after[2].status is Status.CONSTANT_X
    assert after[4].slope == 0 and np.isnan(after[4].r)


def test_a_gap_in_x_that_every_fit_masks_is_no_error():
    y = np.ma.array(np.arange(12.0).reshape(4, 3), mask=[[1] * 3] + [[0] * 3] * 3)
    assert fit([np.nan, 1, 2, 3], y, axis=0).slope.tolist() == [3, 3, 3]


@pytest.mark.parametrize("shape", [(50, 20_003), (20_003, 50), (300_000, 3), (3, 300_000)])
@pytest.mark.parametrize("order", "CF")
def test_workers_never_change_a_bit(shape, order):
    y = np.random.default_rng(0).normal(size=shape).copy(order)
    x = np.sqrt(np.arange(shape[0]))
    one, several = (fit(x, y, axis=0, workers=workers) for workers in (1, 5))
    assert (one.slope == several.slope).all() and (one.sse == several.sse).all()


@pytest.mark.parametrize("order", "CF")
def test_memory(order):
    y = np.ones((40, 300, 400), np.float32, order)
    tracemalloc.start()
    fits = fit(range(300), y, axis=1, weights=np.ones(300), workers=2)
    assert fits.slope.shape == fits.intercept.shape
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (88 + 8) * 40 * 400 + 1_200_000


@pytest.mark.parametrize(
    ("x", "options", "error", "message"),
    [
        (range(4), {"axis": 0}, ValueError, "x has 4 rows, but y has 3 along axis 0"),
        (range(3), {"axis": 2}, ValueError, r"axis is 2, but y has shape \(3, 4\)"),
        (range(3), {"axis": 0.0}, TypeError, "axis must be an integer"),
        (np.ones((3, 2)), {"axis": 0}, ValueError, "do not broadcast together"),
        (1.0, {"axis": 0}, TypeError, "x must be an array"),
        (range(3), {"axis": 0, "weights": [1, -1, 1]}, ValueError, "weights has a negative"),
    ],
)
def test_bad_input(x, options, error, message):
    with pytest.raises(error, match=message):
        fit(x, np.ones((3, 4)), nan_policy="omit", **options)


def test_a_list_of_masked_arrays():
    row = np.ma.masked_equal([1.0, 2, 3, 999], 999)
    assert fit(range(4), [row, row], axis=1).slope.tolist() == [1, 1]


def test_pandas_labels_face_along_the_axis():
    frame = pytest.importorskip("pandas").DataFrame(np.eye(3) + np.arange(3), columns=[*"abc"])
    assert fit(frame.mean(), frame, axis=1).slope.tolist() == [0.5, 1, 1.5]
    for x, axis in [(frame[[*"cab"]], 0), (frame.mean()[::-1], 1), (frame.a[::-1], 0)]:
        with pytest.raises(ValueError, match="different pandas indexes"):
            fit(x, frame, axis=axis)
