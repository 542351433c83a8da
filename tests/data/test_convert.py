"""Data as users hold it gives the same answer as clean float64."""

import tracemalloc
from array import array
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from awkward import EPOCH_NS, assert_same, case, layouts
from oracle import assert_contract, exact_line

from fastreg import fit, fit_rolling

DTYPES = "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 g".split()  # noqa: SIM905


@pytest.mark.usefixtures("path")
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_and_layout(dtype):
    rng = np.random.default_rng(1)
    lowest = -100 if np.dtype(dtype).kind in "if" else 0
    x = rng.uniform(lowest, 100, 5003).astype(dtype) if dtype != "?" else rng.random(5003) < 0.5
    y, w = (x.astype(float) / 2 + rng.integers(0, 40, 5003)).astype(dtype), np.abs(x)
    if dtype == "?":
        y, w = x ^ (rng.random(5003) < 0.2), rng.random(5003) < 0.9
    wanted = fit(x.astype(float), y.astype(float), weights=w.astype(float))
    assert_same(fit(x, y, weights=w), wanted)
    for arrays in zip(*(layouts(a).values() for a in (x, y, w)), strict=True):
        before = [a.copy() for a in arrays]
        assert_same(fit(*arrays[:2], weights=arrays[2]), wanted)
        np.testing.assert_array_equal(arrays, before)


@pytest.mark.usefixtures("path")
@pytest.mark.parametrize("dtype", ["i8", "u8"])
def test_the_ends_of_the_integers_do_not_wrap_together(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    for x in ([low, high, low + 1], [high, low, high - 1], [low + 2, low, low + 5], [3, high, 0]):
        x, y = np.array(x, dtype), np.array([1, 5, 2])
        assert_contract(fit(x, y), exact_line(x, y))
        assert_contract(fit_rolling(x, y, 3)[2], exact_line(x, y), 12, 10)


@pytest.mark.usefixtures("path")
@pytest.mark.parametrize("name", ["noisy", "weak", "noise 0.15", "outlier last", "tiny", "sorted"])
def test_forms_that_are_swept_as_they_are_stored(name):
    x, y = case(name, 50_000)
    y[30_000] = np.nan
    assert_same(fit(*np.c_[x, y].T, nan_policy="omit"), fit(x, y, nan_policy="omit"))
    x, y = (np.float32(values / np.nanmax(values)) for values in (x, y))
    assert_same(fit(x, y, nan_policy="omit"), fit(np.float64(x), np.float64(y), nan_policy="omit"))


def test_every_float16():
    x = np.arange(2**16, dtype=np.uint16).view(np.float16)
    x = x[~np.isinf(x)]
    with np.errstate(invalid="ignore"):  # arm64 flags the cast of a signalling NaN
        y = x.astype(float)
    line = fit(x, y, nan_policy="omit")
    assert (line.slope, line.sse, line.n) == (1, 0, np.isfinite(x).sum())


def test_the_short_cut_matches_the_general_route():
    for n in (2, 100, 65_536, 290_000):
        x, y = np.random.default_rng(n).normal(size=(n, 2)).T
        assert_same(fit(x, y), fit(x, y, workers=1))


@pytest.mark.parametrize(
    "x",
    [
        [1, 3, 5, 7],
        (1.0, 3, 5, 7),
        range(1, 8, 2),
        array("i", [1, 3, 5, 7]),
        [Decimal(1), Fraction(3), np.float32(5), 7],
        np.array([1, 3, 5, 7], object),
        np.array([[1], [3], [5], [7]]),
        [[1], [3], [5], [7]],
        np.ma.array([1, 3, 5, 7]),
    ],
    ids=lambda x: type(x).__name__,
)
def test_containers(x):
    y = np.array([2.0, 1, 4, 4])
    assert_same(fit(x, y), fit(np.array([1.0, 3, 5, 7]), y))


def test_memory_map(tmp_path):
    table = np.random.default_rng(0).normal(size=(9000, 2))
    np.save(tmp_path / "table.npy", table)
    mapped = np.load(tmp_path / "table.npy", mmap_mode="r")
    assert_same(fit(mapped[:, 0], mapped[:, 1]), fit(*table.T.copy()))


@pytest.mark.parametrize("gap", [None, float("nan")])
@pytest.mark.parametrize("base", [EPOCH_NS, 2**63 - 2, -(2**63)])
def test_lists_of_large_integers_keep_their_digits(base, gap):
    line = fit([base, base + 1, gap, base + 3], [0, 2, 9, 6], nan_policy="omit")
    assert (line.slope, line.n) == (2, 3)


def test_pandas_columns():
    pd = pytest.importorskip("pandas")
    y = pd.Series([0.0, 2, 9, 6])
    big = pd.Series([EPOCH_NS, EPOCH_NS + 1, pd.NA, EPOCH_NS + 3], dtype="Int64")
    small = big - EPOCH_NS
    columns = [big, big.astype(object), big.astype("category"), big.array, big.to_frame()]
    for x in [*columns, small.astype("Float32"), pd.Index(small)]:
        line = fit(x, y, nan_policy="omit")
        assert (line.slope, line.n) == (2, 3)
        with pytest.raises(ValueError, match=r"x has a missing value .* at row 2"):
            fit(x, y)
    assert (
        fit(pd.Series([False, True, None, True], dtype="boolean"), y, nan_policy="omit").slope == 4
    )


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_nulls_cost_no_digits(library):
    module = pytest.importorskip(library)
    x = getattr(module, "Series", None) or module.array
    line = fit(x([EPOCH_NS, EPOCH_NS + 1, None, EPOCH_NS + 3]), [0, 2, 9, 6], nan_policy="omit")
    assert (line.slope, line.n) == (2, 3)


def test_series_must_share_an_index():
    pd = pytest.importorskip("pandas")
    x = pd.Series([1.0, 2, 4])
    with pytest.raises(ValueError, match="x and y have different pandas indexes"):
        fit(x, x[::-1])
    with pytest.raises(ValueError, match="x and weights have different pandas indexes"):
        fit(x, x.to_numpy(), weights=x[::-1])
    assert fit(x[::-1], x[::-1]).slope == 1


@pytest.mark.parametrize("dtype", ["f8", ">f4", "i8", "M8[ns]", "M8[M]", "u1"])
def test_no_array_is_copied(dtype):
    n = 3_000_000
    x = (np.arange(2 * n) % 251).astype(dtype)[::2]
    y = np.ma.array(np.arange(n, dtype=np.float32), mask=np.arange(n) % 9 == 0)
    tracemalloc.start()
    fit(x, y, weights=np.broadcast_to(2.0, n), workers=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_000_000


X, Y = [1.0, 2, 4], [1.0, 3, 4]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"y": [1, 2]}, ValueError, "x has 3 rows but y has 2"),
        ({"x": np.ones(3), "y": np.ones(4)}, ValueError, "x has 3 rows but y has 4"),
        ({"weights": [1, 2]}, ValueError, "x has 3 rows but weights has 2"),
        ({"x": [1j, 2, 3]}, TypeError, "x must hold real numbers.*complex"),
        ({"y": [1, None, 3j]}, TypeError, "y must hold real numbers.*complex"),
        ({"y": ["1", "2", "3"]}, TypeError, "y must hold real numbers.*text such as '1'"),
        ({"y": [1, 2, "n/a"]}, TypeError, "y must hold real numbers.*text such as 'n/a'"),
        ({"y": np.array([b"a"] * 3)}, TypeError, "y must hold real numbers.*text"),
        ({"x": {1, 2, 3}}, TypeError, "x must hold real numbers.*set"),
        ({"x": iter(X)}, TypeError, "x must hold real numbers.*iterator"),
        ({"x": 3.0}, TypeError, "x must be an array"),
        ({"y": None}, TypeError, "y must be an array"),
        ({"x": [[1, 2], [3], [4]]}, ValueError, "x is not a rectangular array"),
        ({"x": [10**400, 1, 2]}, ValueError, "x holds a number too large"),
        ({"x": np.ones((3, 2))}, ValueError, r"x has shape \(3, 2\).*axis=.*fit_multiple"),
        ({"y": np.ones((3, 1))}, ValueError, r"y has shape \(3, 1\).*axis="),
        ({"weights": np.ones(3, "m8[s]")}, TypeError, "weights must be numbers, not durations"),
        ({"intercept": 0.5}, TypeError, "intercept must be True or False, not 0.5"),
        ({"nan_policy": "drop"}, ValueError, "nan_policy must be one of 'raise', .* not 'drop'"),
        ({"per": "week "}, ValueError, "per must be one of .*'century', not 'week '"),
        ({"workers": 0}, ValueError, "workers must be at least 1"),
        ({"workers": 1.5}, TypeError, "workers must be an integer, not 1.5"),
    ],
)
def test_bad_input_names_the_argument_and_the_cause(arguments, error, message):
    with pytest.raises(error, match=message):
        fit(**{"x": X, "y": Y, **arguments})


def test_a_bad_value_in_a_later_chunk_of_many_series_is_located():
    good = {"x": np.arange(40_000.0), "y": np.ones((40_000, 2))}
    bad = {"x": good["x"], "y": good["y"].astype(object)}
    bad["y"][3, 1] = 1j
    with pytest.raises(TypeError, match=r"such as 1j, at index \(320003, 1\)"):
        fit("x", "y", data=iter([*[good] * 8, bad]), axis=0)
