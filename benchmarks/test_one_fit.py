import tracemalloc

import numpy as np
import pytest
import scipy.stats
import timing

from fastreg import fit


def line(n, noise=1.0):
    rng = np.random.default_rng(0)
    x = rng.normal(size=n)
    return x, 2 * x + 1 + noise * rng.normal(size=n)


def test_ten_million_rows(race):
    x, y = line(10_000_000)
    contenders = {
        "fastreg": lambda: fit(x, y).slope,
        "x @ y": lambda: x @ y,
        "numpy.polyfit": lambda: np.polyfit(x, y, 1),
        "scipy.stats.linregress": lambda: scipy.stats.linregress(x, y),
    }
    race(contenders, {"numpy.polyfit": 100, "scipy.stats.linregress": 10}, {"x @ y": 1.5})


def test_ten_million_nearly_straight_rows(race):
    x, y = line(10_000_000, noise=1e-7)
    race({"fastreg": lambda: fit(x, y).slope, "x @ y": lambda: x @ y}, at_most={"x @ y": 3})


def test_a_hundred_rows(race):
    x, y = line(100)
    contenders = {"fastreg": lambda: fit(x, y).slope, "numpy.polyfit": lambda: np.polyfit(x, y, 1)}
    race(contenders, {"numpy.polyfit": 8})


@pytest.mark.parametrize(
    ("dtype", "step"), [("f8", 1), ("f8", 2), (">f8", 1), ("f4", 1), ("i2", -1), ("M8[ns]", 1)]
)
def test_memory_and_linear_time(race, report, dtype, step):
    x, y = (np.tile(1000 * a, 100 * abs(step)) for a in line(1_000_000))
    x = x.astype(np.int64).astype(dtype)[::step]
    y = y[::step]
    small = x[:10_000_000], y[:10_000_000]
    times = race({"fastreg": lambda: fit(x, y), "a tenth of the rows": lambda: fit(*small)})
    report(f"10 × the rows take {times['fastreg'] / times['a tenth of the rows']:.1f} × the time")
    for arrays in (small, (x, y)):
        tracemalloc.start()
        fit(*arrays)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        report(f"{len(arrays[0]):,} rows: {peak:.2f} MB; target < 8: {timing.verdict(peak < 8)}")
