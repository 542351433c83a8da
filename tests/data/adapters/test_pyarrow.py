"""The core's numbering of text, in each of Arrow's layouts, against Python's own."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from many import assert_entry_keeps_contract

from fastreg import fit_groups

pa = pytest.importorskip("pyarrow")
TYPES = [pa.string(), pa.large_string(), pa.string_view()]
# They differ only in their length, in a NUL, or beyond the bytes that a slot holds.
ALIKE = [
    "",
    "\0",
    "a",
    "a\0",
    "é",
    *("k" * n + end for n in (11, 12, 15, 16, 23, 70) for end in "ab"),
]


def assert_grouped(by, keys, **options):
    x, y = np.random.default_rng(0).normal(size=(2, len(keys)))
    fits, counts = fit_groups(x, y, by, nan_policy="omit", **options), Counter(keys)
    del counts[None]
    assert list(zip(fits.keys.tolist(), fits.n.tolist(), strict=True)) == sorted(counts.items())
    for key, _ in counts.most_common(1):
        rows = np.array([own == key for own in keys])
        assert_entry_keeps_contract(fits.for_key(key), x[rows], y[rows])


@given(
    st.lists(st.none() | st.sampled_from(ALIKE) | st.text(max_size=20), min_size=2, max_size=150),
    st.sampled_from(TYPES),
    st.integers(0, 150),
)
def test_sliced_chunks_with_nulls(keys, kind, cut):
    chunks = [pa.array(["skipped", *part], kind)[1:] for part in (keys[:cut], keys[cut:])]
    assert_grouped(pa.chunked_array(chunks), keys)


@pytest.mark.parametrize("holder", ["arrow", "pandas", "polars"])
def test_many_keys_on_many_threads(holder):
    numbers = np.random.default_rng(0).integers(0, 30_000 if holder == "arrow" else 900, 1 << 18)
    keys = [None if k % 97 == 0 else "customer-" * (k % 4) + str(k) for k in numbers.tolist()]
    by = pa.array(keys)
    if holder == "pandas":
        by = pytest.importorskip("pandas").Series(keys, dtype="string[pyarrow]")
    elif holder == "polars":
        by = pytest.importorskip("polars").Series(keys)
    assert_grouped(by, keys, workers=5)


def test_slices_that_share_many_buffers():
    keys = [f"a customer with a long name, {k % 50}" for k in range(4000)]
    whole = pa.array(keys, pa.string_view())
    assert_grouped(pa.chunked_array([whole[k : k + 40] for k in range(0, 4000, 40)]), keys)


@pytest.mark.parametrize("unused", [[], [1], ["a longer name"]])
def test_categories_that_no_row_has(unused):
    pd, keys = pytest.importorskip("pandas"), ["b", "a", None, "b", "a", "b"]
    by = pd.Series(pd.Categorical(keys, ["b", "a", *unused]))
    assert_grouped(by, keys)
    assert fit_groups(range(6), range(6), by, nan_policy="omit").keys.dtype == "U1"
