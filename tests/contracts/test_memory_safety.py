"""No kernel reads a byte outside its input, however that is sized or aligned."""

import ctypes
import mmap
import pickle
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from awkward import assert_same

from fastreg import (
    Accumulator,
    FitError,
    _core,
    fit,
    fit_groups,
    fit_multiple,
    fit_polynomial,
    fit_rolling,
    fit_theil_sen,
    fit_york,
)

PAGE = mmap.PAGESIZE
ROOM = 16 * PAGE


class Fenced:
    """Memory between two pages that cannot be read."""

    def __init__(self):
        self.bytes = np.frombuffer(mmap.mmap(-1, ROOM + 2 * PAGE), np.uint8)
        for offset in (0, PAGE + ROOM):
            page = ctypes.c_void_p(self.bytes.ctypes.data + offset), ctypes.c_size_t(PAGE)
            if sys.platform == "win32":
                assert ctypes.windll.kernel32.VirtualProtect(
                    *page, 1, ctypes.byref(ctypes.c_ulong())
                )
            else:
                assert ctypes.CDLL(None).mprotect(*page, 0) == 0

    def place(self, values, gap):
        """A copy that ends `gap` bytes before the upper fence or, for None, starts at the lower."""
        start = PAGE if gap is None else PAGE + ROOM - gap - values.nbytes
        copy = self.bytes[start : start + values.nbytes].view(values.dtype).reshape(values.shape)
        copy[...] = values
        return copy


def answer(function, arrays):
    try:
        result = function(*arrays)
    except FitError as error:
        return str(error)
    if isinstance(result, np.ndarray):
        return result.tobytes()
    names = "intercept", "sse", "intercept_stderr"
    return pickle.dumps([getattr(result, name, None) for name in names])


OMIT = {"nan_policy": "omit"}
CALLS = {
    "fit": ((), lambda x, y, w: fit(x, y, **OMIT)),
    "weighted": ((), lambda x, y, w: fit(x, y, weights=w, **OMIT)),
    "groups": ((), lambda x, y, w: fit_groups(x, y, w, **OMIT)),
    "rolling": ((), lambda x, y, w: fit_rolling(x, y, 5, **OMIT)),
    "windows by key": ((), lambda x, y, w: fit(x, y, window=5, by=w, weights=w, **OMIT)),
    "models over time": (
        (4,),
        lambda x, y, w: fit_multiple(x, y[:, 0], window=30, on=w.cumsum(), **OMIT),
    ),
    "decay": ((2,), lambda x, y, w: fit(x, y, halflife=3, weights=w, **OMIT)),
    "centred spans": ((), lambda x, y, w: fit(x, y, window=9, on=w.cumsum(), center=True, **OMIT)),
    "even slopes": ((2,), lambda x, y, w: fit(None, y, window=3, only="slope", **OMIT).slope),
    "filters": (
        (),
        lambda x, y, w: fit_polynomial(None, x, 2, window=7, only="derivative").derivative(x),
    ),
    "polynomial": ((), lambda x, y, w: fit_polynomial(x, y, 2, weights=w, **OMIT)),
    "multiple": ((4,), lambda x, y, w: fit_multiple(x, y[:, -1], **OMIT)),
    "models by group": ((4,), lambda x, y, w: fit_polynomial(x[:, -1], y, 2, by=w, **OMIT)),
    "scattered models": ((4,), lambda x, y, w: fit_multiple(x, y[:, 0], by=w, weights=w, **OMIT)),
    "one design": ((9,), lambda x, y, w: fit_multiple(x[:, :2], y, axis=0, weights=w, **OMIT)),
    "one design, by rows": (
        (9,),
        lambda x, y, w: fit_polynomial(np.arange(9), y, 2, axis=1, **OMIT),
    ),
    "absorbed, with lags": (
        (4,),
        lambda x, y, w: fit_multiple(x, y[:, -1], absorb=w, cov="HAC", lags=9, **OMIT),
    ),
    "clusters": ((2,), lambda x, y, w: fit(x, y, by=w % 2, cluster=w, weights=w, **OMIT)),
    "known errors": ((), lambda x, y, w: fit(x, y, sigma=w, **OMIT)),
    "scores down columns": ((8,), lambda x, y, w: fit(x, y, axis=0, cov="HAC", **OMIT)),
    "differences": ((2,), lambda x, y, w: fit(x, y, axis=0, cov="AR1", weights=w, **OMIT)),
    "Theil-Sen": ((2,), lambda x, y, w: fit_theil_sen(x, y, axis=0, **OMIT)),
    "York": ((2,), lambda x, y, w: fit_york(x, y, w, 1, axis=0, **OMIT)),
    "down columns": ((8,), lambda x, y, w: fit(x, y, axis=0, **OMIT)),
    "along rows": ((5,), lambda x, y, w: fit(x, y, axis=1, **OMIT)),
    "across columns": (
        (3,),
        lambda x, y, w: fit(x.reshape(3, -1), y.reshape(3, -1), axis=0, **OMIT),
    ),
}


@pytest.mark.usefixtures("path")
@pytest.mark.parametrize("name", CALLS)
def test_every_length_and_alignment_beside_a_protected_page(name):
    (columns, function), fences = CALLS[name], [Fenced() for _ in range(3)]
    rng = np.random.default_rng(0)
    for n in range(201):
        x, noise = rng.normal(size=(2, n, *columns)) * 1000
        y = [x + noise, 2 * x, np.where(noise > 1500, np.nan, noise)][n % 3]
        arrays = x.astype(["f8", "f8", "f4", "i8", "i2"][n % 5]), y, rng.integers(1, 4, n)
        wanted = answer(function, arrays)
        # The length moves the start through every place in a cache line, and the gap every byte.
        for gap in (None, *range(8)) if name in ("fit", "weighted") else (None, 0, 1 + n % 7):
            placed = [fence.place(array, gap) for fence, array in zip(fences, arrays, strict=True)]
            assert answer(function, placed) == wanted


@pytest.mark.usefixtures("path")
def test_even_windows_that_are_read_in_place_beside_a_protected_page():
    y, fence = np.random.default_rng(0).normal(size=4400), Fenced()
    calls = [
        lambda y: fit(None, y, window=4, only="slope").slope,
        lambda y: fit_polynomial(None, y, 2, window=5, center=True, only="derivative").derivative(),
    ]
    for n in range(3068, 3080):  # about the end of the third span of windows
        for call in calls:
            assert call(fence.place(y[:n], 0)).tobytes() == call(y[:n]).tobytes()


@pytest.mark.usefixtures("path")
def test_whole_blocks_beside_a_protected_page():
    pairs, fences = np.random.default_rng(0).normal(size=(4096, 2)), [Fenced(), Fenced()]
    assert_same(fit(*fences[0].place(pairs, 0).T), fit(*pairs.T.copy()))
    assert_same(fit(*fences[0].place(pairs, 0).T[::-1]), fit(*pairs.T[::-1].copy()))
    floats = pairs.T.astype("f4")
    assert_same(
        fit(*(f.place(row, 0) for f, row in zip(fences, floats, strict=True))), fit(*floats)
    )


def test_over_two_billion_rows():
    n = 2**31 + 5
    x, y = np.zeros(n, np.uint8), np.zeros(n, np.uint8)  # untouched pages take no memory
    x[-2:], y[-2:] = 2, [5, 7]
    line = fit(x, y)
    assert (line.n, line.slope, line.sse) == (n, 3, 2)
    groups = fit_groups(x, y, np.broadcast_to(np.uint8(1), n))
    assert (groups.n.tolist(), groups.slope.tolist()) == ([n], [3])


def test_every_kind_of_fit_from_many_threads():
    x, y = np.random.default_rng(0).normal(size=(2, 240_000))
    by, total = (y * 9).astype(int), Accumulator()
    calls = [
        lambda: fit(x, y),
        lambda: fit_groups(x, y, by),
        lambda: fit_rolling(x, y, 600)[::997],
        lambda: fit(x, y, by=by, halflife=9)[::997],
        lambda: fit(x[:60], y.reshape(60, -1), axis=0),
    ]
    wanted = [call() for call in calls]

    def work(k):
        total.update(x, y)
        assert_same(calls[k % len(calls)](), wanted[k % len(calls)])

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(48)))
    assert total.n == 48 * len(x)


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this Python has a GIL")
def test_the_gil_stays_off(python):
    python(
        "import sys, numpy as np, fastreg\n"
        "from concurrent.futures import ThreadPoolExecutor\n"
        "x = np.arange(1e6)\n"
        "slopes = ThreadPoolExecutor(4).map(lambda k: fastreg.fit(x, k * x).slope, range(20))\n"
        "assert list(slopes) == list(range(20)) and not sys._is_gil_enabled()"
    )


@pytest.mark.parametrize(
    ("index", "message"),
    [
        (np.array([0, 2, 9], "i4"), "outside"),
        (np.array([3, 2, 4], "i8"), "outside"),
        (np.array([-1, 2, 4], "i4"), "outside"),
        (np.array([0, 2], "i4"), "longer than"),
        (np.array([[13, 0, 1, 0]] * 2, "i4"), "outside"),
        (np.array([[13, 0, 0, 0]] * 2, "i4"), "outside"),
    ],
)
def test_a_corrupt_array_of_text_is_refused(index, message):
    with pytest.raises(ValueError, match=message):
        encode_text([None, index, b"abcd"], index[0].nbytes, np.empty(2, "i4"))


def encode_text(buffers, index_bytes, codes):
    job = _core.TextKeysJob(codes, 1)
    job.add_arrow(buffers, index_bytes, 0, len(codes))
    job.work()
    return job


def test_text_that_ends_with_its_buffer():
    texts = [b"k" * (k % 40) + b"%d" % (k % 700) for k in range(3000)] + [b"", b"z"]
    offsets, codes = np.cumsum([0, *map(len, texts)]), np.empty(len(texts), "i4")
    table = encode_text([None, offsets, np.frombuffer(b"".join(texts), "u1").copy()], 8, codes)
    ends, data = table.distinct()
    assert [data[ends[k] : ends[k + 1]] for k in codes] == texts
    assert len(ends) - 1 == len(set(texts))
