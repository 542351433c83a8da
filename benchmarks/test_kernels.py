"""What each entry of the planner's table gains, beside the same call with it switched off."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from fastreg import Accumulator, fit, fit_multiple
from fastreg._engine import planner

ROWS = 2_000_000


@cache
def columns(rows):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, 3))
    return X, X[:, 0].copy(), X @ [1.0, -2, 1.5] + rng.standard_normal(rows)


def keys(groups):
    return np.random.default_rng(1).integers(0, groups, ROWS)


def call_for(name):
    """Short cuts are timed on a hundred rows, and the other kernels on two million."""
    X, x, y = columns(100)
    line, model, total = fit(x, y), fit_multiple(X, y), Accumulator().update(x, y)

    def live_slopes():
        window = Accumulator(window=100).update(x, y)
        return [window.update(a, b).result().slope for a, b in zip(*columns(2000)[1:], strict=True)]

    frame = pd.DataFrame({"x": x, "y": y})
    small = {
        "line_of_arrays": lambda: fit(x, y),
        "line_of_columns": lambda: fit("x", "y", data=frame),
        "model_of_arrays": lambda: fit_multiple(X, y),
        "trend_of_array": lambda: fit(None, y, window=14, only="slope"),
        "live_line": live_slopes,
        "line_of_positions": lambda: fit(None, y),
        "add_rows": lambda: total.update([1.0], [2.0]),
        "predict_line": lambda: line.predict(x),
        "predict_model": lambda: model.predict(X),
    }
    if name in small:
        return small[name]
    X, x, y = columns(ROWS)
    cube, few, many = y.reshape(100, -1), keys(10), keys(10_000)
    levels = pd.Categorical.from_codes(keys(40), range(40))
    return {
        "line_moments": lambda: Accumulator().update(x, y),
        "grouped_line_moments": lambda: fit(
            "x", "y", by="k", data=iter([{"x": x, "y": y, "k": many}])
        ),
        "long_groups": lambda: fit_multiple(X, y, by=few),
        "grouped_lines": lambda: fit(x, y, by=many),
        "axis_lines": lambda: fit(x[:100], cube, axis=0),
        "rolling_lines": lambda: fit(x, y, window=10),
        "even_windows": lambda: fit(None, y, window=15, center=True, only="slope").slope,
        "scattered_models": lambda: fit_multiple(*columns(2 * ROWS)[::2], by=np.r_[many, many]),
        "shared_x_models": lambda: fit_multiple(X[:100], cube, axis=0),
        "segment_models": lambda: fit_multiple(X, y, by=np.arange(ROWS) // 40),
        "many_levels": lambda: fit_multiple({"x": x, "g": levels}, y),
        "sorted_clusters": lambda: fit_multiple(X, y, cluster=[many, keys(1000)[::-1]]),
        "line_errors": lambda: fit(x[:100], cube, axis=0, cov="HAC"),
    }[name]


@pytest.mark.parametrize("name", planner.KERNELS)
def test_gain(race, report, name):
    call, kernel = call_for(name), planner.KERNELS[name]
    # Without it, these would take the kernel that gathers the same sums and stores them.
    others = {"grouped_lines": ["grouped_line_moments"]}.get(name, [])

    def switched(is_enabled):
        def run():
            kernel.is_enabled = is_enabled
            return call()

        return run

    with planner.disabled(name, *others):
        race({"fastreg": switched(True), "without it": switched(False)})
    report(f"the planner's table says {kernel.gain}")
