import datetime as dt
import threading
import tracemalloc

import awkward
import numpy as np
import pytest
from awkward import assert_same, layouts
from hypothesis import given
from hypothesis import strategies as st
from many import assert_entry_is_fit, assert_entry_keeps_contract, messy, part
from pytest import approx

from fastreg import Status, fit_groups

X, Y = awkward.case("noisy", 60)
CODES = np.random.default_rng(0).integers(0, 3, 60)
WANTED = fit_groups(X, Y, CODES)


@pytest.mark.usefixtures("path")
@pytest.mark.parametrize("name", awkward.CASES)
def test_contract(name):
    sizes = [3, 4, 48, 49, 64, 100, 5000]
    groups = [awkward.case(name, n) for n in sizes]
    by = np.random.default_rng(0).permutation(np.repeat(range(len(sizes)), sizes))
    place = np.argsort(np.argsort(by, kind="stable"))
    x, y = (np.concatenate(values)[place] for values in zip(*groups, strict=True))
    for w in (None, awkward.weights("heavy tail", len(x)), awkward.weights("tiny", len(x))):
        fits = fit_groups(x, y, by, weights=w)
        for k, group in enumerate(groups):
            assert_entry_keeps_contract(fits[k], *group, part(w, by == k))


@pytest.mark.parametrize("name", ["weak", "two values", "outlier first", "sorted and straight"])
def test_contract_for_a_large_group(name):
    x, y = awkward.case(name, 200_000)
    assert_entry_keeps_contract(fit_groups(x, y, np.zeros(200_000, bool))[0], x, y)


@pytest.mark.usefixtures("path")
@given(st.data(), st.integers(1, 2500), st.integers(1, 12), st.sampled_from([1, 5, -(10**15)]))
def test_each_entry_is_the_fit_of_its_rows(data, n, count, spacing):
    x, y, w, options = data.draw(messy((n,)))
    by = np.random.default_rng(n).integers(0, count, n) * spacing
    fits = fit_groups(x, y, by, weights=w, **options)
    assert fits.keys.tolist() == sorted(set(by.tolist()))
    for key, entry in zip(fits.keys, fits, strict=True):
        assert_entry_is_fit(
            entry, x[by == key], y[by == key], weights=part(w, by == key), **options
        )


def test_one_bad_group_leaves_the_others():
    fits = fit_groups([1, 2, 4, 0, 0, 0, 1], [2, 4, 9, 1, 2, 3, 1], [0, 0, 0, 1, 1, 1, 2])
    assert fits.slope[0] == approx(33 / 14, rel=1e-15, abs=0) and np.isnan(fits.slope[1:]).all()
    assert fits.status.tolist() == [Status.OK, Status.CONSTANT_X, Status.TOO_FEW_ROWS]


def test_anscombe(data_dir):
    rows = np.genfromtxt(
        data_dir / "anscombe.csv", None, delimiter=",", names=True, encoding="utf-8"
    )
    fits = fit_groups(rows["x"], rows["y"], rows["dataset"])
    assert fits.keys.tolist() == ["I", "II", "III", "IV"]
    assert {(round(f.intercept, 2), round(f.slope, 3), round(f.r, 2)) for f in fits} == {
        (3, 0.5, 0.82)
    }


KEYS = [
    *(np.array([1, 2, 100], dtype) for dtype in ["i1", "u1", "i2", "u2", "i4", "u4", "f4"]),
    np.array([-9, -8, 3]),
    np.array([-(2**63), 0, 2**63 - 1]),
    np.array([2**63 - 3, 2**63 - 2, 2**63 - 1]),
    np.array([5, 2**63, 2**64 - 1], np.uint64),
    np.array([-0.5, 0.0, np.inf]),
    np.array(["", "Zoë", "a"]),
    np.array([b"a", b"ab", b"b"]),
    np.array(["1969-12", "2024-01", "2024-02"], "M8[M]"),
    np.array(["2024-01-01", "2024-01-02", "2100-01-01"], "M8[ns]"),
    np.array([-1, 0, 9], "m8[s]"),
]


@pytest.mark.parametrize("keys", KEYS, ids=lambda keys: str(keys.dtype))
def test_kinds_of_key(keys):
    for by in [keys[CODES], *layouts(keys[CODES]).values()]:
        fits = fit_groups(X, Y, by)
        assert fits.keys.tolist() == keys.tolist()
        assert_same(fits, WANTED)
    assert_same(fits.for_key(keys[1]), WANTED[1])
    assert_same(fits.for_key(by), WANTED[CODES])


@pytest.mark.parametrize(
    "keys",
    [
        ["a", "b", "c"],
        [1, 10**30, 10**30 + 1],
        [dt.date(2024, 1, d) for d in (1, 2, 3)],
        [-1, 0, 7],
    ],
)
def test_python_keys_and_missing_ones(keys):
    by = [keys[code] for code in CODES]
    fits = fit_groups([*X, 1], [*Y, 1], [*by, None], nan_policy="omit")
    assert fits.keys.tolist() == keys
    assert_same(fits, WANTED)
    for policy in ("raise", "propagate"):
        with pytest.raises(ValueError, match=r'by has a missing key at row 60.*nan_policy="omit"'):
            fit_groups([*X, 1], [*Y, 1], [*by, None], nan_policy=policy)


@pytest.mark.parametrize(
    "by", [[np.nan, 1, 1], np.array(["NaT", 1, 1], "m8[s]"), [np.nan, "a", "a"]]
)
def test_other_missing_keys(by):
    assert fit_groups([1, 2, 3], [9, 1, 2], by, nan_policy="omit").slope.tolist() == [1]
    with pytest.raises(ValueError, match="missing key at row 0"):
        fit_groups([1, 2, 3], [9, 1, 2], by)


@pytest.mark.parametrize("keys", [[1, 1, 1], ["a", "a", "a"]])
def test_masked_keys_are_left_out(keys):
    assert fit_groups([np.nan, 2, 3], [9, 1, 2], np.ma.array(keys, mask=[1, 0, 0])).n.tolist() == [
        2
    ]


@pytest.mark.parametrize("dtype", ["object", "string", "category", "Int64", "boolean"])
def test_pandas_keys(dtype):
    pd = pytest.importorskip("pandas")
    low, high = {"Int64": (2**60, 2**60 + 1), "boolean": (False, True)}.get(dtype, "ab")
    by = pd.Series([high, low, None, high, low], dtype=dtype)
    fits = fit_groups([1, 1, 5, 2, 2], [0, 5, 9, 3, 4], by, nan_policy="omit")
    assert (fits.keys.tolist(), fits.slope.tolist()) == ([low, high], [-1, 3])
    with pytest.raises(ValueError, match="x and by have different pandas indexes"):
        fit_groups(pd.Series(range(5))[::-1], range(5), by)


@pytest.mark.parametrize("wide", [1, 2**61])
def test_several_key_columns(wide):
    first, second = np.array(["a", "a", "b"])[CODES], np.array([-wide, wide, -wide])[CODES]
    rows = list(zip(first.tolist(), second.tolist(), strict=True))
    for by in ([first, second], (first, second), rows, np.rec.fromarrays([first, second])):
        fits = fit_groups(X, Y, by)
        assert fits.keys.tolist() == [("a", -wide), ("a", wide), ("b", -wide)]
        assert_same(fits, WANTED)
    assert_same(fits.for_key(("b", -wide)), WANTED[2])
    assert_same(fits.for_key([first, second]), WANTED[CODES])
    assert_same(fit_groups(X, Y, np.c_[CODES // 2 * wide, second]), WANTED)
    gapped = fit_groups([*X, 1], [*Y, 1], [[*first, "c"], [*second, None]], nan_policy="omit")
    assert_same(gapped, WANTED)


def test_unknown_keys():
    fits = fit_groups(X, Y, np.array(["a", "b", "c"])[CODES])
    with pytest.raises(KeyError, match="no group has the key ab"):
        fits.for_key("ab")
    with pytest.raises(TypeError, match="use for_key"):
        fits["a"]


@pytest.mark.parametrize("name", ["noisy", "noise 1e-07", "epoch ns, years apart"])
@pytest.mark.parametrize("spacing", [1, 7, 10**12])
def test_workers_never_change_a_bit(name, spacing):
    x, y = awkward.case(name, 400_000)
    by = np.random.default_rng(0).integers(0, 3001, 400_000) * spacing
    assert_same(fit_groups(x, y, by, workers=1), fit_groups(x, y, by, workers=7))


@pytest.mark.parametrize("spacing", [1, 4_000_000, 10**17])
def test_memory_follows_the_groups(spacing):
    x, y = awkward.case("noise 1e-07", 3_000_000)
    by = np.arange(len(x)) % 3 * spacing
    by = [by, by > 0] if spacing == 1 else by
    tracemalloc.start()
    fit_groups(x, y, by, workers=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5_000_000


@pytest.mark.parametrize("spacing", [1, 7, 10**12])
def test_keys_that_another_thread_changes_do_no_harm(spacing):
    x, y = awkward.case("noise 1e-07", 200_000)
    rng, done = np.random.default_rng(0), threading.Event()
    states = [rng.integers(-k, 50 * k, 200_000) * spacing for k in (1, 40)]
    by = states[0].copy()

    def scramble():
        while not done.is_set():
            by[:] = states[rng.integers(2)]

    scrambler = threading.Thread(target=scramble)
    scrambler.start()
    try:
        for _ in range(10):
            fits = fit_groups(x, y, by)
            assert fits.n.sum() <= 2 * 200_000 and (fits.status <= max(Status)).all()
    finally:
        done.set()
        scrambler.join()


def test_no_rows():
    assert fit_groups([], [], []).slope.shape == (0,)
    assert len(fit_groups([1], [1], [None], nan_policy="omit")) == 0


@pytest.mark.parametrize(
    ("by", "error", "message"),
    [
        ([1, 2], ValueError, "x has 3 rows but by has 2"),
        (([1, 2, 3], [1, 2]), ValueError, r"by\[1\] has 2"),
        ([1, "a", 2], TypeError, "by holds keys that cannot be ordered"),
        ([1j, 1j, 2j], TypeError, "by cannot group by complex"),
        (3, ValueError, "by must be 1-D"),
    ],
)
def test_bad_keys(by, error, message):
    with pytest.raises(error, match=message):
        fit_groups([1, 2, 3], [1, 2, 3], by)


def test_looking_up_keys_that_float64_would_confuse():
    fits = fit_groups(X, Y, CODES.astype(np.uint64) + 2**60)
    assert_same(fits.for_key([2**60 + 2, 2**60 + 1]), WANTED[[2, 1]])
    assert_same(fits[::-1].for_key(2**60), WANTED[0])
    with pytest.raises(KeyError):
        fits.for_key(2**60 + 77)
    assert_same(fit_groups(X, Y, np.float32(CODES / 10)).for_key(0.1), WANTED[1])
    assert fit_groups(X, Y, {"a": CODES, "b": CODES > 0}).keys.dtype.names == ("a", "b")
