"""Groups whose rows are summed in parts, dealt among threads, or spread along a stream."""

import awkward
import numpy as np
import pytest
from awkward import assert_same
from hypothesis import given, settings
from hypothesis import strategies as st
from many import (
    assert_entry_is_fit,
    assert_entry_keeps_contract,
    assert_keeps_contract,
    messy,
    part,
)
from oracle import digits, exact_model

from fastreg import Status, fit_groups, fit_multiple

ROWS = 1 << 17  # enough for four parts


def among_others(x, y, w=None):
    """As the key 0, spread over all the parts. The other rows are a tame group."""
    at = np.linspace(0, ROWS - 1, len(x)).astype(int)
    columns = [v if v is None else (np.arange(ROWS) % 7).astype(v.dtype) for v in (x, y, w)]
    by = np.ones(ROWS, np.int8)
    by[at] = 0
    for column, values in zip(columns, (x, y, w), strict=True):
        if values is not None:
            column[at] = values
    return (*columns[:2], by), columns[2]


@pytest.mark.parametrize("name", awkward.CASES)
def test_contract_in_parts(name):
    x, y = awkward.case(name, 400)
    for kind, intercept in [(None, True), (None, False), ("heavy tail", True), ("one pin", True)]:
        w = kind and awkward.weights(kind, 400)
        columns, weights = among_others(x, y, w)
        fits = fit_groups(*columns, weights=weights, intercept=intercept)
        assert_entry_keeps_contract(fits[0], x, y, w, intercept)


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("size", [30, 1e4, 1e9])
def test_a_later_part_that_starts_with_a_light_outlier(offset, size):
    """Its own sums cancel, though those about the first part's row would not."""
    x, y = awkward.case("noise 0.3", 400)
    w = np.ones(400)
    x[200], y[200], w[200] = size, -size, size**-2
    columns, weights = among_others(x + offset, y, w)
    assert_entry_keeps_contract(fit_groups(*columns, weights=weights)[0], x + offset, y, w)


def test_statuses_in_parts():
    x, y = np.arange(ROWS) // (ROWS // 4) * 0.1, np.arange(ROWS) % 11 * 0.1
    by = np.arange(ROWS) % 4
    x[by == 1], y[-2], y[ROWS // 2 + 3], by[-4] = 0.7, np.nan, np.inf, 4
    fits = fit_groups(x, y, by, nan_policy="propagate")
    wanted = "OK", "CONSTANT_X", "MISSING_VALUES", "INFINITE_VALUES", "TOO_FEW_ROWS"
    assert [Status(status).name for status in fits.status] == list(wanted)
    assert_entry_keeps_contract(fits[0], x[by == 0], y[by == 0])  # x is constant in each part


@settings(max_examples=25)
@given(
    st.data(),
    st.sampled_from([2, 37, 2500, 30_000]),
    st.sampled_from([1, 3, 10**12]),
    st.sampled_from(["shuffled", "sorted", "descending", "with gaps"]),
)
def test_workers_change_no_bit_of_lines(data, count, spacing, order):
    x, y, w, options = data.draw(messy((ROWS + 77,)))
    keys = by = np.random.default_rng(count).integers(0, count, len(x)) * spacing
    if order == "with gaps":
        by = np.ma.array(keys, mask=np.arange(len(x)) % 9000 < 5000)
    elif order != "shuffled":
        keys = by = np.sort(keys)[:: 1 if order == "sorted" else -1]
    alone = fit_groups(x, y, by, weights=w, workers=1, **options)
    for workers in (2, 6):
        assert_same(fit_groups(x, y, by, weights=w, workers=workers, **options), alone)
    rows = np.ma.filled(by == keys[-1], False)
    own = alone.for_key(keys[-1])
    assert_entry_is_fit(own, x[rows], y[rows], weights=part(w, rows), **options)


def test_parts_that_are_also_dealt():
    x, y = awkward.case("noisy", 200_000)
    by = np.random.default_rng(0).integers(0, 3000, len(x))  # two parts
    assert_same(fit_groups(x, y, by, workers=9), fit_groups(x, y, by, workers=1))


@pytest.mark.parametrize("width", [2, 70])
@pytest.mark.parametrize("role", ["by", "absorb"])
def test_workers_change_no_bit_of_models(role, width):
    rng, rows = np.random.default_rng(0), 60_001
    kinds = ["f8", ">f4", "i2", "i8", "u1", np.longdouble]
    xs = {f"x{j}": rng.integers(0, 99, rows).astype(kinds[j % 6]) for j in range(width)}
    noise = rng.normal(size=rows) * np.where(np.arange(rows) % 2, 1, 1e-4)
    y = np.ma.array(xs["x0"] + noise, mask=rng.random(rows) < 0.1)
    keys = rng.integers(0, 20, rows) * 2 + np.arange(rows) % 2
    options = {role: keys, "weights": rng.integers(0, 3, rows)}
    alone, shared = (fit_multiple(xs, y, workers=workers, **options) for workers in (1, 3))
    for name in ("coef", "coef_stderr", "n"):
        np.testing.assert_array_equal(getattr(shared, name), getattr(alone, name))
    for key in range(2 * (role == "by" and width == 2)):
        own = (keys == key) & ~y.mask
        true = exact_model([x[own] for x in xs.values()], y.data[own], options["weights"][own])
        assert_keeps_contract(shared[key], true)


def streamed(x, y, w, cuts, **options):
    columns = {"x": x, "y": y, "k": np.zeros(len(x), int), **({} if w is None else {"w": w})}
    pieces = zip(*(np.split(column, cuts) for column in columns.values()), strict=True)
    frames = (dict(zip(columns, piece, strict=True)) for piece in pieces)
    return fit_groups("x", "y", "k", data=frames, weights=None if w is None else "w", **options)


@pytest.mark.parametrize("name", awkward.CASES)
def test_contract_from_a_stream(name):
    x, y = awkward.case(name, 200)
    for w in (None, awkward.weights("heavy tail", 200)):
        assert_entry_keeps_contract(streamed(x, y, w, [1, 2, 4, 7, 20, 120])[0], x, y, w)


@pytest.mark.parametrize("noise", [0.02, 1e-7])
def test_parts_of_a_stream_whose_slopes_are_not_the_whole_one(noise):
    rng = np.random.default_rng(0)
    step, within = np.arange(200) // 40, rng.normal(size=200)
    x, y = 1e9 + step + noise * within, step - noise * within + noise * rng.normal(size=200) / 50
    assert_entry_keeps_contract(streamed(x, y, None, [40, 80, 120, 160])[0], x, y)


def test_a_stream_tells_constant_values():
    varied, constant = np.arange(9.0) ** 2, np.full(9, 0.1)
    assert streamed(constant, varied, None, [1, 2, 5])[0].status == Status.CONSTANT_X
    assert streamed(varied, constant, None, [1, 2, 5])[0].slope == 0


def test_small_parts_after_a_large_one():
    x, y = awkward.case("noisy", 41_000)
    by = np.random.default_rng(0).integers(0, 12_000, len(x))
    by[::100] = 5
    pieces = np.split(np.arange(len(x)), range(40_000, 41_000, 100))
    fits = fit_groups("x", "y", "k", data=({"x": x[at], "y": y[at], "k": by[at]} for at in pieces))
    assert [fits.keys.tolist(), fits.n.tolist()] == np.array(np.unique_counts(by)).tolist()
    assert_entry_keeps_contract(fits.for_key(5), x[by == 5], y[by == 5])


def test_straight_parts_that_merge_into_a_weak_line():
    """Each starts with an outlier, so its sums cancel as much as its own r would allow."""
    x, y = np.zeros((2, 120))
    x[[0, 60]], y[[0, 59, 60, 119]] = (-1.42, -1.16), (-1.09, 0.12 * 1.09, 1.05, -0.12 * 1.05)
    assert_entry_keeps_contract(streamed(x, y, None, [60])[0], x, y)


@pytest.mark.parametrize("scale", [None, 1e-200, 1e200])
def test_absorbed_keys_in_parts(scale):
    """The key 0 is missing from the first part, and the weights' unit differs among the others."""
    rng, rows = np.random.default_rng(0), np.arange(0, ROWS, 512)
    keys, w = np.where(rows < ROWS // 4, 1, rows // 512 % 3), np.zeros(ROWS)
    x, y = 1e9 * keys + rng.normal(size=(2, len(rows)))
    w[rows] = (scale or 1) * (8.0 ** (rows // (ROWS // 4)) if scale else 1)
    spread = [np.ma.array(np.repeat(v, 512), mask=w == 0) for v in (x, y)]
    model = fit_multiple(
        {"x": spread[0]}, spread[1], absorb=np.repeat(keys, 512), weights=scale and w
    )
    true = exact_model([x, 1.0 * (keys == 1), 1.0 * (keys == 2)], y, w[rows])
    assert digits(model.coef[0], true.estimates[1]) >= 14 and digits(model.sse, true.sse) >= 12
