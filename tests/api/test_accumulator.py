import copy
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import awkward
import numpy as np
import pytest
from awkward import assert_same
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_contract, digits, exact_line, exact_model, model_digits
from pytest import approx

from fastreg import Accumulator, FitError, ModelFit, Status, fit, fit_multiple
from fastreg._results.saved.format import FORMAT

X, Y = awkward.case("noisy", 50)
WIDE = np.c_[X, np.cos(np.arange(50))]


def gathered(data, x, y, w, **options):
    """Drawn chunks, empty and one-row ones included, merged in a drawn order."""
    cuts = sorted(data.draw(st.lists(st.integers(0, len(y)), max_size=12)))
    parts = [
        Accumulator(**options).update(x[a:b], y[a:b], None if w is None else w[a:b])
        for a, b in zip([0, *cuts], [*cuts, len(y)], strict=True)
    ]
    while len(parts) > 1:
        taken = parts.pop(data.draw(st.integers(0, len(parts) - 1)))
        saved = Accumulator.from_dict(json.loads(json.dumps(taken.to_dict(), allow_nan=False)))
        assert saved.to_dict() == taken.to_dict()
        parts[data.draw(st.integers(0, len(parts) - 1))].merge(saved)
    return parts[0].result()


@pytest.mark.usefixtures("path")
@given(st.data(), awkward.samples(10), st.sampled_from([None, *awkward.WEIGHTS]), st.booleans())
def test_contract_in_any_chunking_and_merge_order(data, sample, weighting, intercept):
    x, y = sample
    w = weighting and awkward.weights(weighting, len(x))
    assert_contract(gathered(data, x, y, w, intercept=intercept), exact_line(x, y, w, intercept))


@pytest.mark.parametrize("name", awkward.CASES)
def test_contract_a_row_at_a_time(name):
    (x, y), total = awkward.case(name, 2000), Accumulator()
    for row in range(2000):
        total.update(x[row : row + 1], y[row : row + 1])
    assert_contract(total.result(), exact_line(x, y))


@pytest.mark.usefixtures("path")
@given(st.data(), awkward.samples(10), st.sampled_from([None, "uniform", "huge", "some zero"]))
def test_multiple_regression_in_any_chunking(data, sample, weighting):
    x, y = sample
    matrix = np.c_[x, (np.arange(len(x)) % 3).astype(x.dtype)]
    w = weighting and awkward.weights(weighting, len(x))
    model, true, line = (
        gathered(data, matrix, y, w),
        exact_model(matrix.T, y, w),
        exact_line(x, y, w),
    )
    assert isinstance(model, ModelFit) and model.n == line.n
    assert abs(line.r) < 0.5 or digits(model.coef[0], true.estimates[1]) >= 14
    assert true.sse / line.syy < 1e-17 or model_digits(model, true)[1] >= 12


def test_large_chunks_of_a_nearly_perfect_model():
    x = np.random.default_rng(0).normal(size=(200_000, 2)) + 1e6
    y, total = x @ [2, -3] + 1e-7 * np.cos(np.arange(200_000)), Accumulator()
    for rows in np.s_[:140_000, 140_000:]:
        total.update(x[rows], y[rows])
    assert digits(total.result().sse, exact_model(x.T, y).sse) >= 12


@pytest.mark.parametrize(
    ("chunk", "error", "message"),
    [
        (([1, np.nan], [1, 2]), ValueError, "missing value"),
        (([1, 2], [1, 2], [1, -1]), ValueError, "negative"),
        (([1, 2], [1]), ValueError, "has 2 rows"),
        ((WIDE, Y), ValueError, "earlier rows were for a line, but these for a model of 2 columns"),
        ((np.arange(2).astype("M8[D]"), [1, 2]), TypeError, "held numbers in earlier rows"),
    ],
)
def test_a_refused_chunk_changes_nothing(chunk, error, message):
    total = Accumulator().update(X, Y)
    before = total.to_dict()
    with pytest.raises(error, match=message):
        total.update(*chunk)
    assert total.to_dict() == before


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (Accumulator(intercept=False), "intercept=True and intercept=False"),
        (Accumulator(per="year"), "per='day' and per='year'"),
        (Accumulator(nan_policy="omit"), "nan_policy"),
        (Accumulator().update(X, Y), "but these for a line"),
        (Accumulator().update(WIDE[:, :1], Y), "a model of 1 column"),
        (Accumulator().update({"a": X, "c": Y}, Y), r"earlier rows had the columns \['a', 'b'\]"),
    ],
)
def test_mismatched_merges(other, message):
    with pytest.raises(ValueError, match=message):
        Accumulator().update({"a": X, "b": WIDE[:, 1]}, Y).merge(other)


def test_columns_are_matched_by_name():
    table = {"a": X, "b": WIDE[:, 1], "y": Y}
    total = Accumulator().update(["a", "b"], "y", data=table).update(["b", "a"], "y", data=table)
    assert total.result().coef == approx(fit_multiple(WIDE, Y).coef, rel=1e-14, abs=0)


def test_a_line_refuses_other_columns():
    table = {"a": X, "b": Y}
    with pytest.raises(ValueError, match=r"columns \['a', 'b'\], but these \['b', 'a'\]"):
        Accumulator().update("a", "b", data=table).update("b", "a", data=table)


def test_merging_leaves_the_other_alone_and_may_be_with_itself():
    one, other = Accumulator().update(X, Y), Accumulator().update(X, Y)
    assert one.merge(other) is one and (one.merge(one).n, other.n) == (200, 50)
    assert copy.copy(other).update(X, Y).n == 100 and other.n == 50
    assert_same(pickle.loads(pickle.dumps(one)).result(), one.result())


def test_chunks_with_nothing_in_them():
    with pytest.raises(FitError, match="at least 2"):
        Accumulator().result()
    days = np.arange(50).astype("M8[D]")
    total = Accumulator(nan_policy="omit").update([], []).update([None], [1]).update(days, Y)
    assert_same(total.update([None], [2]).result(), fit(days, Y))
    assert Accumulator().update([], []).update(WIDE, Y).update([], []).result().n == 50
    spoiled = Accumulator(nan_policy="propagate").update([np.nan], [1]).update(X, Y)
    assert spoiled.result().status is Status.MISSING_VALUES


@pytest.mark.parametrize(
    "as_x", [lambda t: t, lambda t: {"t": t, "z": t.astype("M8[D]").astype(int) % 2}]
)
def test_chunks_in_different_time_units(as_x):
    times = np.datetime64("2024-01-01", "ns") + np.arange(50) * np.timedelta64(1, "D")
    times[40:] += np.timedelta64(7, "ns")
    total = Accumulator().update(as_x(times[:20].astype("M8[D]")), Y[:20])
    total.update(as_x(times[40:]), Y[40:]).update(as_x(times[20:40].astype("M8[s]")), Y[20:40])
    got, wanted = total.result(), Accumulator().update(as_x(times), Y).result()
    assert (got.intercept, got.sse) == approx((wanted.intercept, wanted.sse), rel=1e-13, abs=0)
    assert not got.extrapolates(as_x(times)).any()


def test_shared_between_threads():
    total = Accumulator()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda k: total.update(X[k % 50 :][:1], Y[k % 50 :][:1]), range(4000)))
    assert total.n == 4000 and total.result().slope == approx(fit(X, Y).slope, rel=1e-14, abs=0)


def test_unknown_formats_and_damage_are_refused():
    state = Accumulator().update(WIDE, Y).to_dict()
    for wrong in ({**state, "format": FORMAT + 1}, {}, []):
        with pytest.raises(ValueError, match="format version"):
            Accumulator.from_dict(wrong)
    del state["rows"]["moments"]["products"][0][-1]
    with pytest.raises(ValueError, match="damaged"):
        Accumulator.from_dict(state)


def margin(moments):
    return moments["margins"][0]


def negate_a_square(moments):
    moments["products"][0][0][0] *= -1


def inflate_a_product(moments):
    moments["products"][0][-1][0] *= 1000


@pytest.mark.parametrize("x", [X, WIDE], ids=["line", "model"])
@pytest.mark.parametrize(
    "damage",
    [
        *(lambda moments, n=n: moments.update(n=n) for n in (500, 2.5, 50.5, -50, True)),
        lambda moments: moments.update(saw=64),
        lambda moments: margin(moments).update(base=float("nan")),
        lambda moments: margin(moments).update(base=1e30),
        lambda moments: margin(moments).update(exponent=10**6),
        lambda moments: moments["weight"].update(hi=-1.0),
        negate_a_square,
        inflate_a_product,
    ],
)
def test_impossible_state_is_refused(x, damage):
    state = Accumulator().update(x, Y).to_dict()
    damage(state["rows"]["moments"])
    with pytest.raises(ValueError, match="damaged"):
        Accumulator.from_dict(state)


@given(
    awkward.samples(), st.sampled_from([None, *awkward.WEIGHTS]), st.booleans(), st.integers(1, 3)
)
def test_possible_state_is_never_refused(sample, weights, is_model, first):
    x, y = sample
    w, total = weights and awkward.weights(weights, len(x)), Accumulator()
    for rows in np.s_[:first, first:]:
        total.update(
            {"x": x[rows], "k": y[::-1][rows]} if is_model else x[rows],
            y[rows],
            None if w is None else w[rows],
        )
        assert Accumulator.from_dict(total.to_dict()).to_dict() == total.to_dict()


def scribble_on(state):
    """Add an item to every list in a nest of lists and dictionaries."""
    if isinstance(state, dict | list):
        for item in state.values() if isinstance(state, dict) else state:
            scribble_on(item)
    if isinstance(state, list):
        state.append(0.5)


@pytest.mark.parametrize("x", [np.arange(6.0), {"dose": np.arange(6.0), "site": list("aabbcc")}])
def test_editing_a_saved_state_changes_no_accumulator(x):
    y = np.arange(6.0) ** 2
    total = Accumulator().update(x, y)
    saved, state = json.dumps(total.to_dict()), total.to_dict()
    opened = Accumulator.from_dict(state)
    scribble_on(state)
    for accumulator in total, opened, Accumulator().update(x, y):
        assert json.dumps(accumulator.to_dict()) == saved
