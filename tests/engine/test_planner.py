"""Every kernel in the planner's table gives what the general path gives."""

import pickle
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastreg import Accumulator, compat, fit, fit_multiple, fit_polynomial
from fastreg._engine import planner

RNG = np.random.default_rng(26)
N = 120
X = RNG.normal(size=(N, 3)) + np.array([0, 1e6, 5])
x = X[:, 0].copy()
y = 3 + X @ [2, -1, 0.5] + RNG.normal(size=N)
Y = y[:, None] * np.arange(1, 10) + RNG.normal(size=(N, 9))
W = RNG.uniform(0.5, 2, N)
DAYS = np.datetime64("2024-01-01") + np.arange(N) * np.timedelta64(3, "D")
KEYS, OMIT = RNG.integers(0, 4, N), {"nan_policy": "omit"}
WITH_NAN = np.where(np.arange(N) % 17 == 3, np.nan, y)


def frame(library, **columns):
    return pytest.importorskip(library).DataFrame(columns)


def series(library):
    table = frame(library, dose=x, effect=y)
    return table["dose"], table["effect"]


def in_two_chunks():
    for rows in (np.s_[:50], np.s_[50:]):
        yield {"x": x[rows], "y": y[rows], "key": KEYS[rows]}


def long_groups():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(200_000, 3))
    return fit_multiple(values[:, :2], values.sum(axis=1), by=rng.integers(0, 2, len(values)))


LONG = np.random.default_rng(1).normal(size=(70_000, 4)) + np.array([0, 1e9, 5, 0])
LONG_KEYS = np.random.default_rng(2).integers(0, [[30], [700], [400]], (3, len(LONG)))


def many_levels(columns=(0, 1), missing=False, **keywords):
    levels = np.array([f"level {k}" for k in range(30)], object)[LONG_KEYS[0]]
    if missing:
        levels[::11] = None
    predictors = {f"x{j}": LONG[:, j] for j in columns} | {"g": levels}
    return fit_multiple(predictors, LONG[:, 0] + LONG[:, 2] + LONG_KEYS[0], **keywords)


def row_by_row(weights=None):
    total = Accumulator()
    for k in range(20):
        total.update([x[k].item()], y[k : k + 1], None if weights is None else weights[k : k + 1])
    return total


def one_row_at_a_time(**keywords):
    total = Accumulator(**keywords)
    for k in range(20):
        total.update(x[k], y[k], W[k])
    return total.result()


class Only(NamedTuple):
    """The one field of some fits that store no other."""

    values: np.ndarray

    def to_dict(self):
        return self._asdict()


# Short cuts skip only Python, so they must give the same bits and the same saved state.
SHORTCUTS = {
    "line_of_arrays": [
        lambda: fit(x, y),
        lambda: fit(x.tolist(), tuple(y.tolist()), intercept=False),
        lambda: fit(list(range(N)), [1, *y[1:].tolist()]),
        lambda: fit(x.astype("f4"), WITH_NAN, nan_policy="omit"),
        lambda: fit(x, y, weights=W.tolist()),
        lambda: fit(x, y, sigma=0.5),
        lambda: fit(x.tolist(), y.tolist(), sigma=W.tolist()),
        lambda: compat.linear_regression(x.tolist(), y.tolist()),
        lambda: compat.polyfit(x, y, 1),
    ],
    "line_of_columns": [
        lambda: fit(DAYS, y, weights=W),
        lambda: fit(
            np.where(KEYS == 0, np.timedelta64("NaT", "ns"), DAYS - DAYS[0]), y, nan_policy="omit"
        ),
        lambda: fit(DAYS.astype("M8[ns]")[::-1], y, sigma=2.0),
        lambda: fit(*series("pandas"), sigma=W),
        lambda: fit(*series("polars")),
        lambda: fit("dose", "effect", data=frame("pandas", dose=KEYS, effect=y)),
        lambda: fit("dose", "effect", data=frame("polars", dose=x, effect=KEYS), intercept=False),
    ],
    "model_of_arrays": [
        lambda: fit_multiple(X, y),
        lambda: fit_multiple(np.asfortranarray(X), y.tolist(), weights=W * (KEYS > 0)),
        lambda: fit_multiple(X, WITH_NAN, nan_policy="omit", intercept=False),
        lambda: fit_multiple(X[:, ::2].astype("f4"), y.astype("f4")),
        lambda: fit_multiple(np.c_[KEYS, np.arange(N) + 2**60], y),
        lambda: fit_polynomial(x.tolist(), y, 3, weights=W),
    ],
    "line_of_positions": [
        lambda: fit(None, y),
        lambda: fit(None, LONG[:30_000, 1], intercept=False),
        lambda: fit(None, WITH_NAN.astype("f4"), **OMIT),
        lambda: fit(None, series("pandas")[1]),
        lambda: fit(None, series("polars")[1]),
    ],
    "trend_of_array": [
        lambda: fit(None, WITH_NAN, window=5, only="slope", nan_policy="propagate"),
        lambda: fit(None, y, window=14, only="slope"),
        lambda: fit(None, y[::-2], window=60, only="slope", workers=1, **OMIT),
        lambda: fit(None, series("pandas")[1].set_axis(DAYS), window=2, only="slope"),
        lambda: fit(None, series("polars")[1], window=14, only="slope"),
    ],
    "add_rows": [row_by_row, lambda: row_by_row(W)],
    "predict_line": [
        lambda: fit(x, y).predict(x),
        lambda: fit(x, y).predict(0.3),
        lambda: fit(x, 2 * x).predict(np.r_[x, np.nan, np.inf][::-1]),
    ],
    "predict_model": [
        lambda: fit_multiple(X, y).predict(X),
        lambda: fit_multiple(X, X.sum(axis=1), intercept=False).predict(np.asfortranarray(X)[::-2]),
        lambda: fit_polynomial(x, y, 3).predict(np.r_[x, np.nan]),
    ],
}
OTHER_KERNELS = {
    "line_moments": [lambda: fit(np.ma.array(x, mask=KEYS == 0), y, weights=W)],
    "grouped_line_moments": [lambda: fit("x", "y", by="key", data=in_two_chunks())],
    "long_groups": [long_groups],
    "grouped_lines": [
        lambda: fit(x, y, by=KEYS),
        lambda: fit(x, WITH_NAN, by=np.sort(KEYS), weights=W, nan_policy="omit"),
    ],
    "axis_lines": [
        lambda: fit(x, Y, axis=0),
        lambda: fit(x, Y.T.copy(), axis=1, weights=W),
        lambda: fit(x, Y, by=KEYS, weights=W),
        lambda: fit(DAYS, np.asfortranarray(Y * 1e100), by=np.sort(KEYS)),
    ],
    "rolling_lines": [
        lambda: fit(x, Y, window=20),
        lambda: fit(x, WITH_NAN, window=len(x) + 1, min_periods=5, nan_policy="omit"),
    ],
    "even_windows": [
        lambda: Only(fit(None, Y, window=20, center=True, min_periods=3, only="slope").slope),
        lambda: Only(fit_polynomial(None, y, 3, window=20, only="derivative").derivative()),
    ],
    "live_line": [
        one_row_at_a_time,
        lambda: one_row_at_a_time(window=7, intercept=False),
        lambda: one_row_at_a_time(halflife=3),
    ],
    "scattered_models": [lambda: fit_multiple(X, y, by=KEYS, weights=W)],
    "shared_x_models": [
        lambda: fit_multiple(X, Y, axis=0),
        lambda: fit_polynomial(x, Y, 2, axis=0),
    ],
    "segment_models": [
        lambda: fit_polynomial(x, y, 2, by=KEYS),
        lambda: fit_multiple(X, Y, by=KEYS),
    ],
    "many_levels": [
        many_levels,
        lambda: many_levels(weights=LONG[:, 3] ** 2, intercept=False),
        lambda: many_levels(columns=[]),
        lambda: many_levels(missing=True, nan_policy="omit", cov="HC1"),
    ],
    "sorted_clusters": [
        lambda: fit_multiple(LONG[:, :2], LONG[:, 2], cluster=np.sort(LONG_KEYS[0])),
        lambda: fit(LONG[:, 0], LONG[:, 2], cluster=[*LONG_KEYS[:2]], weights=LONG[:, 3] ** 2),
        lambda: fit(LONG[:, 0], LONG[:, 2], cluster=[np.sort(LONG_KEYS[0]), LONG_KEYS[1]]),
        lambda: fit_multiple(
            LONG[:, :2],
            np.where(LONG[:, 3] > 2, np.nan, LONG[:, 2]),
            cluster=[np.ma.masked_equal(LONG_KEYS[1], 7), LONG_KEYS[2]],
            absorb=LONG_KEYS[2],
            nan_policy="omit",
        ),
    ],
    "line_errors": [
        lambda: fit(x, WITH_NAN + X[:, 1], by=KEYS, cov="HC3", weights=W, nan_policy="omit"),
        lambda: fit(x, X[:, 2], by=KEYS, cov="HAC"),
        lambda: fit(DAYS, WITH_NAN.round() + X[:, 2].cumsum() % 9, by=KEYS, cov="AR1", **OMIT),
        lambda: fit(x, X[:, 2], by=KEYS, cluster=np.arange(N) % 7, weights=W),
        lambda: fit(x, Y - Y[0], axis=0, cov="HC1"),
        lambda: fit(x, Y - Y[0], axis=0, cov="HAC", lags=3, intercept=False),
    ],
}


def cases(table):
    return [
        pytest.param(name, call, id=f"{name}-{k}")
        for name, calls in table.items()
        for k, call in enumerate(calls)
    ]


def by_the_pipeline(call):
    with planner.disabled(*SHORTCUTS):
        return call()


def by_the_general_kernel(call):
    with planner.disabled(*planner.KERNELS):
        return call()


@contextmanager
def answers_of(name):
    """Collects what a kernel returns, which is None when it hands the work on."""
    kernel, answers = planner.KERNELS[name], []
    run = kernel.run
    kernel.run = lambda *arguments: answers.append(run(*arguments)) or answers[-1]
    try:
        yield answers
    finally:
        kernel.run = run


def by_the_kernel(name, call):
    with answers_of(name) as answers:
        result = call()
        assert any(answer is not None for answer in answers)
        answers.clear()
        with planner.disabled(name):
            call()
        assert not answers
    return result


def saved(value):
    """Pickles a second time, so that the bytes do not depend on which objects were shared."""
    return repr(pickle.loads(pickle.dumps(value)).__reduce_ex__(4)[1:3])


def test_every_kernel_has_a_case_and_a_gain():
    assert {*SHORTCUTS, *OTHER_KERNELS} == set(planner.KERNELS)
    assert all(kernel.gain > 1 for kernel in planner.KERNELS.values())


@pytest.mark.parametrize(("name", "call"), cases(SHORTCUTS))
def test_a_short_cut_gives_the_same_bits(path, name, call):
    quick, general = by_the_kernel(name, call), by_the_pipeline(call)
    with np.printoptions(floatmode="unique", threshold=10**6):
        assert type(quick) is type(general) and saved(quick) == saved(general)


@pytest.mark.parametrize(("name", "call"), cases(OTHER_KERNELS))
def test_a_kernel_gives_the_same_fits(path, name, call):
    quick, general = by_the_kernel(name, call).to_dict(), by_the_general_kernel(call).to_dict()
    assert quick.keys() == general.keys()
    for field, value in general.items():
        if np.asarray(value).dtype.kind == "f" and not field.startswith("p_value"):
            np.testing.assert_allclose(quick[field], value, rtol=1e-10, err_msg=field)
        elif not field.startswith("p_value"):  # A tail magnifies the rounding of its statistic.
            np.testing.assert_array_equal(quick[field], value, err_msg=field)


def outcome(call):
    try:
        with np.printoptions(floatmode="unique"):
            return saved(call())
    except (TypeError, ValueError) as error:
        return type(error), str(error)


VALUES = st.one_of(
    st.floats(),
    st.integers(-9, 9),
    st.integers(-(2**70), 2**70),
    st.sampled_from([2**53 + 1, 2**63, -(2**63), True, None]),
)
FLOATS = st.one_of(st.floats(-9, 9), st.sampled_from([0.0, np.nan, np.inf, 1e37, -1.0]))


@given(st.lists(st.tuples(VALUES, VALUES), max_size=5), st.sampled_from(["raise", "omit"]))
def test_any_lists_get_the_answer_or_the_refusal_of_the_pipeline(rows, nan_policy):
    xs, ys = [row[0] for row in rows], [row[1] for row in rows]
    for call in (
        lambda: fit(xs, ys, nan_policy=nan_policy),
        lambda: Accumulator(nan_policy=nan_policy).update(x, y).update(xs, ys),
    ):
        assert outcome(call) == by_the_pipeline(lambda call=call: outcome(call))


@given(
    st.lists(st.tuples(FLOATS, FLOATS, FLOATS, FLOATS), min_size=1, max_size=3),
    st.sampled_from(["raise", "omit", "propagate"]),
)
def test_any_small_model_gets_the_answer_or_the_refusal_of_the_pipeline(odd_rows, nan_policy):
    rows = np.r_[np.c_[X[:5, ::2], y[:5], W[:5]], odd_rows]

    def call():
        return fit_multiple(rows[:, :2], rows[:, 2], weights=rows[:, 3], nan_policy=nan_policy)

    assert outcome(call) == by_the_pipeline(lambda: outcome(call))


def test_the_switch_is_restored_after_an_error():
    with pytest.raises(ValueError, match="lengths"), planner.disabled("line_of_arrays"):
        fit(x, y[1:])
    assert planner.KERNELS["line_of_arrays"].is_enabled
