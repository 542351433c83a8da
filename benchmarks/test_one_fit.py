import tracemalloc
from statistics import median

import numba
import numpy as np
import pandas as pd
import pytest
from targets import verdict

from fastreg import _core, fit
from fastreg.bench import timing
from fastreg.bench.truth import correct_digits
from fastreg.bench.workloads import line, one_fit


def naive_sums(x, y):
    """The fastest inaccurate rival: raw sums, reordered freely."""
    sx = sy = sxx = sxy = syy = 0.0
    for i in numba.prange(len(x)):
        sx += x[i]
        sy += y[i]
        sxx += x[i] * x[i]
        sxy += x[i] * y[i]
        syy += y[i] * y[i]
    slope = (sxy - sx * sy / len(x)) / (sxx - sx * sx / len(x))
    return slope, (sy - slope * sx) / len(x), syy


serial, threaded = (numba.njit(naive_sums, fastmath=True, parallel=p) for p in (False, True))


def numba_loop(x, y):
    loop = threaded if len(x) >= 100_000 else serial
    return lambda: loop(x, y)[0]


def test_ten_million_rows(race, report, xy):
    work = one_fit(*xy)
    contenders = work.contenders() | {"Numba loop": numba_loop(*xy)}
    faster = {"numpy.polyfit": 100, "scipy.stats.linregress": 10, "Numba loop": 1}
    race(contenders, faster)
    truth = work.truth()
    for name in ("fastreg", "Numba loop"):
        report(f"{name} has {correct_digits(contenders[name](), truth):.1f} correct digits")


def test_ten_million_nearly_straight_rows(race):
    race(one_fit(*line(10_000_000, noise=1e-7)).contenders("x @ y"), at_most={"x @ y": 3})


@pytest.mark.parametrize(
    ("n", "target"),
    [(16_384, 2.7), *((n, 2) for n in (100_000, 300_000, 10**6, 3 * 10**6)), (10**7, 1.1)],
)
def test_beside_the_floor(report, n, target):
    """The median of seven races, each on arrays of its own: where they lie moves `x @ y`."""
    races = [timing.race(one_fit(*line(n)).contenders("x @ y"), 3, 0.05) for _ in range(7)]
    ratios = sorted(times["fastreg"] / times["x @ y"] for times in races)
    for name in races[0]:
        report(f"{name:24}{timing.duration(median(times[name] for times in races)):>10}")
    report(
        f"fastreg takes {ratios[3]:.2f} × this ({ratios[0]:.2f} to {ratios[-1]:.2f}); "
        f"target ≤ {target}: {verdict(ratios[3] <= target)}"
    )


def test_a_hundred_rows(race):
    race(one_fit(*line(100)).contenders("numpy.polyfit"), {"numpy.polyfit": 8})


@pytest.mark.parametrize("keyword", ["nan_policy", "weights", "intercept", "workers", "sigma"])
def test_a_hundred_rows_with_a_keyword(race, keyword):
    x, y = line(100)
    value = {"nan_policy": "omit", "intercept": False, "workers": 1}.get(keyword, x - 90)
    options = {keyword: value}
    contenders = {
        "fastreg": lambda: fit(x, y, **options).slope,
        "numpy.polyfit": lambda: np.polyfit(x, y, 1)[0],
    }
    race(contenders, {"numpy.polyfit": 15})


def test_a_hundred_rows_from_pandas(race):
    frame = pd.DataFrame(dict(zip("xy", line(100), strict=True)))
    race(one_fit(frame["x"], frame["y"]).contenders("numpy.polyfit"), {"numpy.polyfit": 8})


@pytest.mark.skipif("avx2" not in _core.available_paths(), reason="no AVX2")
def test_avx2_forced(race, xy):
    before = _core.current_path()
    _core.use_path("avx2")
    try:
        race(one_fit(*xy).contenders("x @ y"), at_most={"x @ y": 1.6})
    finally:
        _core.use_path(before)


def gappy(y):
    return np.where(np.random.default_rng(0).random(len(y)) < 0.01, np.nan, y)


FORMS = {
    "float32": (lambda x, y: (x.astype("f4"), y.astype("f4"), {}), 1 / 1.6),
    "1% NaN": (lambda x, y: (x, gappy(y), {"nan_policy": "omit"}), 1.25),
    "int64 x": (lambda x, y: ((x * 1e6).astype("i8"), y, {}), 1.5),
    "datetime x": (
        lambda x, y: (np.datetime64("2024", "ns") + np.arange(len(x)).astype("m8[s]"), y, {}),
        1.5,
    ),
    "shuffled datetime x": (lambda x, y: ((x * 1e16).astype("i8").view("M8[ns]"), y, {}), 1.5),
    "weighted": (lambda x, y: (x, y, {"weights": x - 90}), 1.8),
    "columns of one array": (lambda x, y: (*np.c_[x, y].T, {}), 1.5),
}


@pytest.mark.parametrize("form", FORMS)
def test_other_forms(race, xy, form):
    make, target = FORMS[form]
    x, y, options = make(*xy)
    contenders = {"fastreg": lambda: fit(x, y, **options), "clean float64": lambda: fit(*xy)}
    race(contenders, at_most={"clean float64": target})


@pytest.mark.parametrize("n", [3, 1000, 60_000, 290_000, 300_000, 1_000_000, 100_000_000])
def test_every_size(race, report, xy, n):
    x, y = (np.resize(values, n) for values in xy)
    contenders = one_fit(x, y).contenders("NumPy by hand") | {"Numba loop": numba_loop(x, y)}
    times = race(contenders, {"NumPy by hand": 1})
    report(f"{times['fastreg'] / n * 1e9:.2f} ns a row")


@pytest.mark.parametrize(
    ("dtype", "step"), [("f8", 1), ("f8", 2), (">f8", 1), ("f4", 1), ("i2", -1), ("M8[ns]", 1)]
)
def test_memory_and_linear_time(report, dtype, step):
    x, y = (np.tile(100 * values, 100 * abs(step)) for values in line(1_000_000))
    x, y = x.astype(np.int64).astype(dtype)[::step], y[::step]
    sizes = {n: lambda n=n: fit(x[:n], y[:n]) for n in (10_000_000, 100_000_000)}
    for n, seconds in timing.race(sizes, 3).items():
        tracemalloc.start()
        sizes[n]()
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        report(f"{n:,} rows: {seconds / n * 1e9:.2f} ns a row")
        report(f"{n:,} rows: {peak:.2f} MB; target < 8: {verdict(peak < 8)}")
