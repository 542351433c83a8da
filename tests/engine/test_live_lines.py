"""An `Accumulator` with a window, and one that is given a row at a time."""

import copy
import datetime as dt
import json
import pickle
import threading
import tracemalloc
from decimal import Decimal

import awkward
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from many import assert_entry_is_fit, assert_keeps_contract, messy, part
from oracle import assert_contract, exact_line, exact_model
from pytest import approx, importorskip

from fastreg import Accumulator, FitError, Status, fit, fit_multiple

RNG = np.random.default_rng(9)
N = 200
X, Z, NOISE = RNG.normal(size=(3, N))
Y, W = 2 * X - Z + NOISE, RNG.uniform(0.5, 2, N)
DAYS = np.datetime64("2024-01-01") + RNG.integers(1, 4, N).cumsum().astype("m8[D]")
KINDS = [{}, {"window": 30}, {"halflife": 12}]

each_kind = pytest.mark.parametrize("kind", KINDS, ids=["all rows", "window", "decay"])


def batch(model, x, y, kind, **options):
    """The fit at every row that an accumulator of this kind should follow."""
    return model(x, y, min_periods=0, **(kind or {"window": "expanding"}), **options)


def assert_same(got, wanted):
    for name, value in wanted.to_dict().items():
        if np.asarray(value).dtype.kind in "fi":
            assert got.to_dict()[name] == approx(value, rel=1e-9, nan_ok=True), name


def fed(total, *columns):
    for row in zip(*columns, strict=True):
        total.update(*row)
    return total


@pytest.mark.parametrize("name", awkward.CASES)
@pytest.mark.parametrize("window", [None, 7, 150])
def test_contract(name, window):
    (x, y), w = awkward.case(name, 400), awkward.weights("heavy tail", 400)
    for weights in (None, w):
        total = Accumulator(window=window)
        for row in range(400):
            total.update(x[row], y[row], part(weights, row))
            at = np.s_[max(row + 1 - (window or 400), 0) : row + 1]
            if row % 57 in (0, 1, 2) and (true := exact_line(x[at], y[at], part(weights, at))):
                assert_contract(total.result(), true)


@pytest.mark.parametrize("outlier", [1e9, 1e150, 1e308])
def test_a_window_is_as_accurate_as_a_batch_fit_once_an_outlier_has_left(outlier):
    x, y = X + 1e6, Y.copy()
    x[50], y[51] = outlier, -outlier
    line, model = Accumulator(window=30), Accumulator(window=30)
    for row in range(120):
        line.update(x[row], y[row]), model.update([x[row], Z[row]], y[row])
        if row > 1:
            at, latest = np.s_[max(row - 29, 0) : row + 1], line.result()
            assert_contract(latest, exact_line(x[at], y[at]))
        if row > 80:
            assert_keeps_contract(model.result(), exact_model([x[at], Z[at]], y[at]))


@each_kind
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weights", [None, W], ids=["plain", "weighted"])
@pytest.mark.parametrize("has_x", [True, False])
def test_single_rows_and_chunks_follow_the_batch_fits(kind, intercept, weights, has_x):
    x = X if has_x else None
    fits, row = batch(fit, x, Y, kind, weights=weights, intercept=intercept), 0
    total = Accumulator(intercept=intercept, **kind)
    for size in [1, 1, 1, 1, 5, 1, 1, 0, 1, 70, *[1] * 65]:
        at = row if size == 1 else np.s_[row : row + size]
        total.update(part(x, at), Y[at], part(weights, at))
        if (row := row + size) > 2:
            assert_same(total.result(), fits[row - 1])
            assert total.n == fits.n[row - 1]


@given(st.data(), st.integers(1, 60), st.sampled_from([2, 5, 99]))
def test_a_window_of_any_rows_is_their_fit(data, n, window):
    x, y, w, options = data.draw(messy(n))
    total, row = Accumulator(window=window, **options), 0
    while row < n:
        size = data.draw(st.sampled_from([1, 1, 1, 1, 4, 20]))
        at = row if size == 1 else np.s_[row : row + size]
        total.update(x[at], y[at], part(w, at))
        row = min(row + size, n)
        at = np.s_[max(row - window, 0) : row]
        try:
            line = total.result()
        except FitError:
            with pytest.raises(FitError):
                fit(x[at], y[at], weights=part(w, at), **options)
        else:
            assert_entry_is_fit(line, x[at], y[at], weights=part(w, at), **options)


@each_kind
@pytest.mark.parametrize("missing", [np.nan, None, np.ma.masked])
def test_a_missing_row_takes_its_place(kind, missing):
    y = np.where(np.arange(N) % 9 == 8, np.nan, Y)
    total = fed(Accumulator(nan_policy="omit", **kind), X, [missing if v != v else v for v in y])
    assert_same(total.result(), batch(fit, X, y, kind, nan_policy="omit")[-1])


def test_a_missing_value_spoils_a_window_only_until_it_leaves():
    total = fed(Accumulator(window=5, nan_policy="propagate"), X[:9], Y[:9]).update(1.0, np.nan)
    for row in range(9, 14):
        assert total.result().status == Status.MISSING_VALUES
        total.update(X[row], Y[row])
    assert_same(total.result(), fit(X[9:14], Y[9:14]))


@each_kind
def test_a_refused_row_changes_nothing(kind):
    total = fed(Accumulator(**kind), X[:50], Y[:50])
    state = total.to_dict()
    for row in [(1.0, np.nan), (np.inf, 1.0), ("a", 1.0), (DAYS[0], 1.0), (None, 1.0), (1, 2, -1)]:
        with pytest.raises((TypeError, ValueError)):
            total.update(*row)
        assert total.to_dict() == state


@each_kind
@pytest.mark.parametrize(
    "as_value", [int, float, np.float32, np.int8, np.array, Decimal, lambda v: 2**60 + v]
)
def test_any_kind_of_number(kind, as_value):
    x = [as_value(v) for v in (X * 9).astype(int).tolist()]
    assert_same(fed(Accumulator(**kind), x, Y).result(), batch(fit, x, Y, kind)[-1])


@each_kind
def test_numpy_integers_that_a_float_cannot_hold(kind):
    for x in (2**53 - 4 + np.arange(6), 4 - 2**53 - np.arange(6)):
        assert_same(fed(Accumulator(**kind), x, Y[:6]).result(), batch(fit, x, Y[:6], kind)[-1])


def test_what_is_not_one_row():
    class ArrayLike:
        def __array__(self, dtype=None, copy=None):
            return Y

    assert_same(Accumulator().update(X, ArrayLike()).result(), fit(X, Y))
    with pytest.raises(ValueError, match="lengths"):
        Accumulator().update(importorskip("pandas").Series(X), 3.0)


@each_kind
def test_times(kind):
    wanted = batch(fit, DAYS, Y, kind, per="week")[-1]
    mixed = [day if k % 2 else day.astype("M8[ns]") for k, day in enumerate(DAYS)]
    moments = [dt.datetime.combine(day, dt.time(), dt.UTC) for day in DAYS.tolist()]
    for x in (DAYS, DAYS.tolist(), mixed, moments):
        line = fed(Accumulator(per="week", **kind), x, Y).result()
        assert_same(line, wanted)
        assert line.predict(x[5]) == approx(wanted.predict(DAYS[5]))


def test_decay_in_time():
    total = Accumulator(halflife="9D")
    for x, y, day in zip(X, Y, DAYS, strict=True):
        total.update(x, y, on=day)
    assert_same(total.result(), fit(X, Y, halflife="9D", on=DAYS)[-1])


@each_kind
def test_a_row_of_several_predictors(kind):
    frame = importorskip("pandas").DataFrame({"x": X, "z": Z})[:60]
    wanted = batch(fit_multiple, frame, Y[:60], kind)[-1]
    labelled = frame.to_dict("records"), [row for _, row in frame.iterrows()]
    for rows in (frame.to_numpy(), frame.to_numpy().tolist(), *labelled):
        model = fed(Accumulator(**kind), rows, Y[:60]).result()
        assert model.coef == approx(wanted.coef) and model.sse == approx(wanted.sse)
    assert model.names == wanted.names


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_window_of_tables_and_streams(library):
    table = importorskip(library).DataFrame({"x": X, "z": Z, "y": Y, "w": W})
    wanted = fit_multiple(["x", "z"], "y", weights="w", data=table[-30:])
    for data in (table, iter([table[:180], table[180:190], table[190:]])):
        model = Accumulator(window=30).update(["x", "z"], "y", "w", data=data).result()
        assert model.coef == approx(wanted.coef)
        assert np.asarray(model.predict(data=table)) == approx(
            np.asarray(wanted.predict(data=table))
        )
    trend = Accumulator(window=30).update(None, "y", data=table).update(None, 1.0).result()
    assert_same(trend, fit(np.arange(N - 29, N + 1), [*Y[-29:], 1.0]))


@each_kind
@pytest.mark.parametrize("has_x", [True, False])
def test_it_is_saved_and_copied_whole(kind, has_x):
    x, y = X if has_x else [None] * N, np.where(np.arange(N) == 95, np.nan, Y)
    total = fed(Accumulator(nan_policy="omit", **kind), x[:100], y[:100])
    text = json.dumps(total.to_dict(), allow_nan=False)
    copies = [pickle.loads(pickle.dumps(total)), Accumulator.from_dict(json.loads(text))]
    for own in (*copies, copy.copy(total), total):
        assert own.to_dict() == json.loads(text)
        assert_same(
            fed(own, x[100:110], y[100:110]).result(),
            batch(fit, X if has_x else None, y, kind, nan_policy="omit")[109],
        )


def test_a_damaged_window_is_refused():
    state = Accumulator(window=9).update(X, Y).to_dict()
    for damaged in [
        state | {"options": state["options"] | {"window": 5}},
        state | {"rows": state["rows"] | {"numbers": state["rows"]["numbers"][:-12]}},
        state | {"rows": state["rows"] | {"numbers": "?"}},
        *(state | {"position": position} for position in ("next", -5, 2**70)),
    ]:
        with pytest.raises(ValueError, match="damaged"):
            Accumulator.from_dict(damaged)


@each_kind
def test_a_merge_takes_the_others_rows_as_the_later_ones(kind):
    earlier, later = (fed(Accumulator(**kind), X[at], Y[at]) for at in (np.s_[:190], np.s_[190:]))
    assert_same(earlier.merge(later).result(), batch(fit, X, Y, kind)[-1])
    assert later.n == 10


def test_a_result_does_not_change_with_later_rows():
    total = fed(Accumulator(window=9), X[:20], Y[:20])
    line = total.result()
    fed(total, X[20:], Y[20:]).result()
    assert_same(line, fit(X[11:20], Y[11:20]))


def test_memory_is_bounded_by_the_window():
    total = Accumulator(window=100)
    tracemalloc.start()
    try:
        total.update(RNG.normal(size=500_000), RNG.normal(size=500_000))
        after_a_chunk = tracemalloc.get_traced_memory()[0]
        for row in range(50_000):
            total.update(float(row), 1.0)
        after_rows = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert max(after_a_chunk, after_rows) < 500_000 and len(pickle.dumps(total)) < 7000


def test_a_window_far_longer_than_the_rows_costs_no_memory():
    tracemalloc.start()
    try:
        line = fed(Accumulator(window=10**7), np.tile(X, 9), np.tile(Y, 9)).result()
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()
    assert_same(line, fit(np.tile(X, 9), np.tile(Y, 9)))


def test_threads_lose_no_row():
    total = Accumulator(window=4 * N)
    threads = [threading.Thread(target=fed, args=(total, X, Y)) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_same(total.result(), fit(np.tile(X, 4), np.tile(Y, 4)))


def test_refusals():
    def positional():
        return Accumulator().update(None, Y)

    for refused, message in [
        (lambda: Accumulator(window=5, halflife=5), "window or halflife, not both"),
        (lambda: Accumulator(window="5D"), "window is a number of rows"),
        (lambda: Accumulator(window=0), "window must be"),
        (lambda: Accumulator(window=5).update(X, Y, on=DAYS), "on needs"),
        (lambda: Accumulator(window=5).update({"g": ["a", "b"]}, [1, 2]), "is categorical"),
        (lambda: Accumulator(window=5).update(X, Y).update(np.c_[X, Z], Y), "predictors"),
        (lambda: Accumulator(window=5).merge(Accumulator(window=6)), "window=5 and window=6"),
        (lambda: Accumulator(window=5).update(1, 2).result(), "at least 2"),
        (lambda: fed(Accumulator(window=2), [1, 2, 2], [1, 2, 3]).result(), "constant"),
        (lambda: positional().update(X, Y), "x must be None in every update, or in none"),
        (lambda: positional().update(1.0, 2.0), "x must be None in every update, or in none"),
        (lambda: Accumulator().merge(positional()), "cannot merge an accumulator that had x=None"),
        (lambda: positional().merge(Accumulator().update(X, Y)), "x must be None"),
        (lambda: Accumulator().update([1.0, 2.0], [3.0]), "lengths"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            refused()
