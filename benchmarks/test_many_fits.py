import numbagg
import numpy as np
import pytest

from fastreg import fit
from fastreg._base import pool
from fastreg.bench import timing, workloads


@pytest.mark.parametrize("order", "CF")
def test_axis(race, order):
    contenders = workloads.axis(100_000, order=order).contenders()
    race(contenders, {"NumPy by hand": 3, "numpy.polyfit": 20}, {"one read of y": 2.5})


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("sea", [1, 0.7, "random"])
def test_axis_with_an_ocean_mask(race, order, sea):
    rng = np.random.default_rng(0)
    x, y = np.arange(100.0), rng.standard_normal((100, 100_000)).copy(order)
    masked = y.copy("K")
    if sea == "random":
        masked[rng.random(y.shape) < 0.01] = np.nan
    else:
        masked[:, np.arange(y.shape[1]) % 300 < 300 * sea] = np.nan
    contenders = {
        "fastreg": lambda: fit(x, masked, axis=0, nan_policy="omit").slope,
        "clean": lambda: fit(x, y, axis=0).slope,
    }
    race(contenders, at_most={"clean": 1.5})


def test_groups(race, xy):
    contenders = workloads.groups(*xy, workloads.random_keys(len(xy[0]), 100_000)).contenders()
    race(contenders, {"numpy.bincount": 3.5, "DuckDB": 10, "Polars": 10})


@pytest.mark.parametrize("kind", ["1000", "1000000", "sorted", "sparse", "straight"])
def test_other_groups(race, xy, kind):
    x, y = (xy[0], 2 * xy[0] + 1) if kind == "straight" else xy
    by = workloads.random_keys(len(x), int(kind) if kind.isdigit() else 100_000)
    by = np.sort(by) if kind == "sorted" else by * 1_000_003 if kind == "sparse" else by
    race(workloads.groups(x, y, by).contenders("DuckDB", *["numpy.bincount"] * (kind != "sparse")))


def test_rolling(race, report, xy):
    x, y = xy

    def fill_six_columns():
        """As many as the result has, from two threads."""
        columns = [np.empty(len(x)) for _ in range(6)]
        pool.map_in_threads(lambda own: [np.copyto(c, x) for c in own], [columns[:3], columns[3:]])

    floor = timing.race({"floor": fill_six_columns}, 3)["floor"]
    report(f"only to fill six new columns takes {timing.duration(floor)}")

    def with_numbagg():
        slope = numbagg.move_cov(x, y, window=250) / numbagg.move_var(x, window=250)
        return slope, numbagg.move_mean(y, window=250) - slope * numbagg.move_mean(x, window=250)

    contenders = workloads.rolling(x, y, 250).contenders() | {"numbagg": with_numbagg}
    race(contenders, {"bottleneck": 3.2, "numbagg": 3.2, "Polars": 8, "pandas": 8})


@pytest.mark.parametrize(
    ("window", "straight"), [(20, False), (10_000, False), (20, True), (250, True), (10_000, True)]
)
def test_other_windows(race, xy, window, straight):
    x, y = (xy[0], 2 * xy[0] + 1) if straight else xy
    race(workloads.rolling(x, y, window).contenders("bottleneck"))
