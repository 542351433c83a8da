"""The drop-ins beside their originals."""

import statistics
import sys
import warnings

import numpy as np
import pytest
import scipy
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes
from oracle import digits, exact_line
from pytest import approx

from fastreg import compat
from fastreg.compat import _numpy

needs_scipy_1_18 = pytest.mark.skipif(
    np.lib.NumpyVersion(scipy.__version__) < "1.18.0", reason="the contract is SciPy 1.18's"
)
seeds = st.integers(0, 2**32)
dtypes = st.sampled_from(["f8", "f8", "f4", "i8", "i2", ">f8", "list"])
alternatives = st.sampled_from(["two-sided", "less", "greater", "both"])


def sample(seed, shape, dtype, gaps=0.0):
    rng = np.random.default_rng(seed)
    values = rng.permutation(int(np.prod(shape)) * 3)[: int(np.prod(shape))].reshape(shape) ** 1.3
    values = values.astype("f8" if dtype == "list" else dtype)
    if values.dtype.kind == "f":
        values[rng.random(shape) < gaps] = np.nan
    return values.tolist() if dtype == "list" and values.size else values


def outcome(function, *arguments, **keywords):
    """The result or the class of error, and the classes of warning."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = function(*arguments, **keywords)
        except Exception as error:
            result = type(error)
    return result, {warning.category for warning in caught}


def assert_alike(ours, theirs, tolerance=None):
    assert type(ours) is type(theirs)
    if isinstance(theirs, type):
        assert issubclass(ours, theirs)
    elif isinstance(theirs, tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_alike(*pair, tolerance)
    else:
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        # The originals' own error: SciPy's p and standard errors lose half their digits near r = 1.
        tolerance = tolerance or (5e-3 if theirs.dtype == np.float32 else 1e-6)
        size = max(1, np.abs(theirs[np.isfinite(theirs)]).max(initial=0))
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance * size)


shapes = array_shapes(max_dims=3, min_side=4, max_side=7)


@needs_scipy_1_18
@given(
    seeds,
    shapes,
    st.tuples(dtypes, dtypes),
    alternatives,
    st.sampled_from([0, -1, 1, 5]),
    st.sampled_from(["propagate", "omit", "raise", "drop"]),
    st.sampled_from([0, 0.05]),
    st.booleans(),
)
def test_linregress(seed, shape, kinds, alternative, axis, policy, gaps, keepdims):
    x = sample(seed, shape, kinds[0], gaps)
    y = sample(seed + 1, shape, kinds[1])
    options = {"axis": axis, "nan_policy": policy, "keepdims": keepdims}
    (ours, _), (theirs, _) = (
        outcome(f, x, y, alternative, **options)
        for f in (compat.linregress, scipy.stats.linregress)
    )
    if alternative == "both":  # which SciPy overlooks if the answer is NaN
        assert ours is ValueError or ours is theirs
        return
    if isinstance(theirs, tuple) and np.isinf(theirs.stderr).any():
        return  # two points whose r rounds below 1: SciPy divides by 0 where it means NaN
    assert_alike(ours, theirs)
    if isinstance(theirs, tuple):
        assert_alike(
            ours.intercept_stderr, theirs.intercept_stderr, 5e-2 if "f4" in kinds else None
        )


@needs_scipy_1_18
@given(
    seeds,
    shapes,
    st.tuples(dtypes, st.none() | dtypes),
    st.sampled_from(["separate", "joint"]),
    st.sampled_from([None, 0, -1, 1, 5]),
    st.sampled_from(["propagate", "omit", "raise", "drop"]),
    st.sampled_from([0, 0.05]),
    st.booleans(),
)
def test_theilslopes(seed, shape, kinds, method, axis, policy, gaps, keepdims):
    y, x = sample(seed, shape, kinds[0], gaps), kinds[1] and sample(seed + 1, shape, kinds[1])
    options = {"axis": axis, "nan_policy": policy, "keepdims": keepdims}
    (ours, _), (theirs, _) = (
        outcome(f, y, x, 0.9, method, **options)
        for f in (compat.theilslopes, scipy.stats.theilslopes)
    )
    assert_alike(ours, theirs)


@given(seeds, shapes, st.tuples(dtypes, dtypes), alternatives, st.sampled_from([0, -1, None]))
def test_pearsonr(seed, shape, kinds, alternative, axis):
    if np.lib.NumpyVersion(scipy.__version__) < "1.18.0":
        kinds = "f8", "f8"
    x, y = (sample(seed + k, shape, kinds[k]) for k in range(2))
    (ours, warned), (theirs, wanted) = (
        outcome(f, x, y, alternative=alternative, axis=axis)
        for f in (compat.pearsonr, scipy.stats.pearsonr)
    )
    assert_alike(ours, theirs)
    assert warned == wanted
    if isinstance(theirs, tuple):
        assert_alike(ours.confidence_interval(0.9), theirs.confidence_interval(0.9))


X, Y = np.array([1.0, 2, 4, 7]), np.array([1.0, 3, 4, 4])
WIDE = np.c_[X, Y[::-1]]
EDGES = [
    ([], []),
    ([1], [2]),
    ([1, 2], [3, 5]),
    ([1, 2], [3, 3]),
    ([1, 1, 1], [1, 2, 3]),
    ([1, 2, 3], [1, 1, 1]),
    (X, [1, 2]),
    (X, [1]),
    (X, [1, np.nan, 2, 3]),
    (X, [1, np.inf, 2, 3]),
    (X + 1j, Y),
    (list("abcd"), Y),
    (WIDE, Y),
    (WIDE, Y[:, None]),
    (WIDE[:, :0], WIDE[:, :0]),
    (WIDE[:0], WIDE[:0]),
    (np.c_[X, 0 * X], Y[:, None]),
    (X > 2, Y > 2),
]


@needs_scipy_1_18
@pytest.mark.parametrize("name", ["linregress", "pearsonr"])
@pytest.mark.parametrize(("x", "y"), EDGES)
def test_scipy_edges(name, x, y):
    (ours, warned), (theirs, wanted) = (
        outcome(getattr(m, name), x, y) for m in (compat, scipy.stats)
    )
    assert_alike(ours, theirs)
    assert warned == wanted


@needs_scipy_1_18
@pytest.mark.parametrize("options", [{"axis": None}, {"axis": (0, 1), "keepdims": True}, {}])
def test_linregress_masks_and_axes(options):
    x, y = np.ma.masked_equal(WIDE, 7), WIDE[::-1] ** 2
    assert_alike(compat.linregress(x, y, **options), scipy.stats.linregress(x, y, **options))


def test_pearsonr_warns_of_nearly_constant_input_but_is_right():
    x = 1 + X * 2.0**-52
    with pytest.warns(scipy.stats.NearConstantInputWarning):
        assert digits(compat.pearsonr(x, Y).statistic, exact_line(x, Y).r) >= 15


@given(
    seeds,
    st.integers(0, 12),
    st.sampled_from([(), (), (1,), (3,), (7,)]),
    st.integers(-1, 4),
    st.tuples(dtypes, dtypes),
    st.booleans(),
    st.sampled_from([False, True, "unscaled"]),
    st.sampled_from([0, 0.05]),
)
def test_polyfit(seed, n, columns, degree, kinds, weighted, cov, gaps):
    x, y = sample(seed, (n,), kinds[0]), sample(seed + 1, (n, *columns), kinds[1], gaps)
    w = np.random.default_rng(seed).uniform(0.5, 2, n) * (-1) ** np.arange(n) if weighted else None
    ours, warned = outcome(compat.polyfit, x, y, degree, w=w, cov=cov)
    theirs, wanted = outcome(np.polyfit, x, y, degree, w=w, cov=cov)
    if gaps and not isinstance(theirs, type) and np.ndim(y) == 2 and not cov and n > degree:
        # LAPACK lets one column's gap spoil the others.
        theirs = np.transpose([np.polyfit(x, column, degree, w=w) for column in np.transpose(y)])
    elif gaps and np.isnan(y).any() and np.ndim(y) == 2:
        return
    assert_alike(ours, theirs, 1e-2 if "f4" in kinds else 1e-6)
    assert warned == wanted


@pytest.mark.parametrize(
    ("arguments", "keywords"),
    [
        ((WIDE, Y, 1), {}),
        ((X, WIDE[None], 1), {}),
        ((X, Y[:2], 1), {}),
        ((X, Y, 1), {"w": WIDE}),
        ((X, Y, 1), {"w": [1, 2]}),
        ((X, Y, 1.7), {"w": [0, 1, 1, 1], "cov": True}),
        ((X, Y, 2), {"w": X * 1e100, "cov": "unscaled"}),
        ((X, Y, 5), {}),
        ((0 * X + 1, Y, 1), {}),
        ((0 * X + 1, WIDE, 1), {}),
        ((X + 1j, Y, 1), {}),
        ((X, Y, 2), {"full": True}),
        ((X, Y, 2), {"rcond": 0.5}),
        (([1, np.nan, 2, 3], Y, 1), {}),
        (([1, np.nan, 2, 3], Y, 2), {}),
        ((X, [1, np.inf, 2, 3], 2), {}),
        ((X, WIDE[:, :0], 1), {}),
        (([1], [2], 0), {}),
    ],
)
def test_polyfit_edges(arguments, keywords):
    (ours, warned), (theirs, wanted) = (
        outcome(f, *arguments, **keywords) for f in (compat.polyfit, np.polyfit)
    )
    assert_alike(ours, theirs)
    assert warned == wanted


def test_polyfit_leaves_masked_rows_out():
    x = np.ma.masked_equal(X, 7)
    assert compat.polyfit(x, Y, 1) == approx(np.ma.polyfit(x, Y, 1))


numbers = st.lists(st.integers(-3, 3) | st.sampled_from([0.5, -2.25]), max_size=6)


@given(numbers, numbers, st.booleans(), st.booleans())
def test_statistics(x, y, same_length, option):
    x, y = (x[: len(y)], y[: len(x)]) if same_length else (x, y)
    calls = [("linear_regression", {"proportional": option}), ("correlation", {})]
    if sys.version_info >= (3, 12):
        calls.append(("correlation", {"method": "ranked" if option else "other"}))
    for name, keywords in calls:
        ours, theirs = (
            outcome(getattr(m, name), x, y, **keywords)[0] for m in (compat, statistics)
        )
        assert_alike(ours, theirs, 1e-12)


def test_statistics_takes_what_the_original_takes():
    assert compat.linear_regression({1, 2}, range(2)) == (1, -1)
    assert compat.correlation("abb", [1, 2, 3], method="ranked") == approx(0.75**0.5)
    for x in (iter([1, 2]), ["a", "b"], [None, 1]):
        with pytest.raises(TypeError):
            compat.correlation(x, [1, 2])


def test_where_the_originals_are_wrong():
    x = np.arange(10.0)
    y = 3 * x + 1e-9 * (-1) ** x
    assert digits(compat.linregress(x, y).stderr, exact_line(x, y).slope_stderr) >= 12
    huge = np.array([[1, 2, 3, 5], [2, 1, 4, 4]]) * 1e100
    rs = (
        compat.linregress(*huge).rvalue,
        compat.correlation(*(huge * 1e100)),
        compat.pearsonr(*huge)[0],
    )
    assert rs == approx([0.7481900559272088] * 3, rel=1e-15, abs=0)
    assert compat.polyfit(4e9 + x, x**2, 2)[0] == 1
    with pytest.raises(statistics.StatisticsError, match="x is constant"):
        compat.linear_regression([0.1] * 3, [1, 2, 4])


def test_ordinary_calls_never_reach_the_originals(monkeypatch):
    def refuse(*arguments, **keywords):
        raise AssertionError("handed over")

    monkeypatch.setattr(_numpy, "_original", refuse)
    for module, name in [(statistics, "correlation"), (statistics, "linear_regression")]:
        monkeypatch.setattr(module, name, refuse)
    for name in ("linregress", "pearsonr"):
        monkeypatch.setattr(scipy.stats, name, refuse)
        monkeypatch.setattr(scipy.stats._stats_py, name, refuse)
    x, *ys = np.random.default_rng(0).normal(size=(8, 50))
    for xs in (x, x.tolist(), x.astype("f4"), np.arange(50)):
        for name in ("linregress", "pearsonr", "correlation", "linear_regression"):
            assert np.isfinite(getattr(compat, name)(xs, ys[0])).all()
        assert compat.linregress(xs, ys, axis=1).slope.shape == (7,)
        for degree in (0, 1, 2, 12):
            for y in (ys[0], np.transpose(ys), np.transpose(ys[:2])):
                for cov in (False, True, "unscaled"):
                    assert len(compat.polyfit(xs, y, degree, w=x, cov=cov)) == (
                        2 if cov else degree + 1
                    )
    with pytest.raises(AssertionError, match="handed over"):
        compat.polyfit(x, ys[0], 1, full=True)
    with pytest.raises(AssertionError, match="handed over"):
        compat.pearsonr(x, ys[0], method=scipy.stats.PermutationMethod())


def test_resampling_sees_no_masked_value():
    x, y = np.random.default_rng(0).normal(size=(2, 20))
    masked = np.ma.masked_greater(np.r_[x, 1e6], 100), np.r_[y, 1e6]
    results = [
        function(*pair).confidence_interval(method=scipy.stats.BootstrapMethod(99, rng=1))
        for function, pair in [(compat.pearsonr, masked), (scipy.stats.pearsonr, (x, y))]
    ]
    assert results[0] == approx(results[1])
