"""Keys of every type are grouped as NumPy's `unique` groups them, on any number of threads."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_equal

from fastreg._data.factorize import factorize
from fastreg._data.keys import key_columns
from fastreg._data.text import FEWEST_PADDED

RNG = np.random.default_rng(28)


def assert_grouped(given, plain, workers=1, is_missing=False):
    is_present = ~np.broadcast_to(is_missing, len(plain))
    groups = factorize(key_columns(given, workers), workers)
    keys, codes = np.unique(plain[is_present], return_inverse=True)
    assert groups.keys.tolist() == keys.tolist()
    assert_equal(groups.codes()[is_present], codes)
    assert (groups.codes()[~is_present] == -1).all()
    return groups.keys


def rows_of(distinct, order, n=200_000):
    indexes = RNG.integers(0, len(distinct), n)
    return distinct[np.sort(indexes)[::-1] if order == "in runs" else indexes]


@pytest.mark.parametrize("workers", [1, 8])
@pytest.mark.parametrize("order", ["shuffled", "in runs"])
@pytest.mark.parametrize("count", [3, 40_000])
def test_sparse_integers(count, order, workers):
    keys = rows_of(np.r_[0, -1, RNG.integers(-(2**63), 2**63, count)], order)
    assert_grouped(keys, keys, workers)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ">f8", np.longdouble])
@pytest.mark.parametrize("workers", [1, 8])
def test_floats(dtype, workers):
    """Zero has two patterns of bits and NaN has many, and negative floats order backwards."""
    special = [0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan, 1e-7]
    keys = rows_of(np.r_[special, RNG.normal(size=500)].astype(dtype), "shuffled")
    assert_grouped(keys, keys, workers, np.isnan(keys))
    assert_grouped(keys[::-3], keys[::-3], workers, np.isnan(keys[::-3]))


TEXTS = {
    "short": [f"{k}" for k in range(5000)],
    "alike for long": [f"{'customer-' * 4}{k}" for k in range(5000)],
    "varied": [f"{k % 7}-{k % 5}-{k % 3}{k % 2:_<{k % 11}}{k}{k}" for k in range(5000)],
    "not ASCII": [f"{chr(0x61 + 97 * (k % 500))}{k}😀" for k in range(5000)],
    "with NUL": [f"{k % 9}\0{k}" for k in range(5000)],
    "wide": ["w" * 150, *map(str, range(2000))],
    "one": ["same"],
}


@pytest.mark.parametrize("order", ["shuffled", "in runs"])
@pytest.mark.parametrize("container", ["fixed width", "objects", "string", "string_view"])
@pytest.mark.parametrize("texts", TEXTS)
def test_text(texts, container, order):
    given = plain = rows_of(np.array(["", *TEXTS[texts]]), order, 30_000)
    is_missing = False if container == "fixed width" else RNG.random(len(plain)) < 0.01
    if container != "fixed width":
        given = np.where(is_missing, None, plain.astype(object))
    if container.startswith("string"):
        pa = pytest.importorskip("pyarrow")
        whole = pa.array(given, pa.type_for_alias(container))
        given = pa.chunked_array([whole[:0], whole[:77], whole[77:]])
    for workers in (1, 8):
        keys = assert_grouped(given, plain, workers, is_missing)
        assert keys.dtype == (object if texts == "wide" else f"U{max(map(len, keys))}")


@pytest.mark.parametrize("dtype", ["U30", ">U5", "S5", "S16"])
def test_fixed_width_text_in_any_layout(dtype):
    plain = rows_of(np.array(TEXTS["short"]), "shuffled", 5000).astype(dtype)
    record = np.zeros(len(plain), [("pad", "u1"), ("key", dtype)])
    record["key"] = plain
    assert_grouped(record["key"], plain)
    assert_grouped(plain[::-2], plain[::-2])
    assert_grouped(np.broadcast_to(plain[:1], 2000), plain[:1].repeat(2000))
    is_masked = np.arange(len(plain)) % 3 == 0
    assert_grouped(np.ma.array(plain, mask=is_masked), plain, 1, is_masked)


@given(st.lists(st.text(st.characters(codec="utf-8"), max_size=20), min_size=1, max_size=40))
def test_any_text(texts):
    plain = np.resize(np.array(texts), FEWEST_PADDED)
    assert_grouped(plain, plain)


def test_trailing_nuls_tell_keys_apart():
    texts = [f"{k // 2}" + "\0" * (k % 2) for k in range(2 * FEWEST_PADDED)]
    assert_grouped(pytest.importorskip("pyarrow").array(texts), np.array(texts, object))


@pytest.mark.parametrize("columns", [2, 4])
def test_columns_whose_ranges_overflow_one_integer(columns):
    keys = RNG.integers(-(2**62), 2**62, (columns, 5))
    keys = np.array([rows_of(own, "shuffled", 3000) for own in keys])
    groups = factorize(key_columns([*keys]), 1)
    distinct, codes = np.unique(keys.T, axis=0, return_inverse=True)
    assert groups.keys.tolist() == [*map(tuple, distinct.tolist())]
    assert_equal(groups.codes(), codes.ravel())


@pytest.mark.parametrize("dtype", ["Int64", "UInt8", "Float64", "boolean"])
def test_nullable_pandas_keys(dtype):
    series = pytest.importorskip("pandas").Series([1, None, 0, 1], dtype=dtype)
    plain = np.array([1, 0, 0, 1])
    assert_grouped(series, plain, 1, series.isna().to_numpy())
    assert_grouped(series.fillna(series[2]).array, plain)
