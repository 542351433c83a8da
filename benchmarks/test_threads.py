"""Sixteen threads need not have a core each to show how much work they repeat."""

import time
from statistics import median

import numpy as np
import pytest
from targets import verdict

from fastreg import fit, fit_curve, fit_multiple, fit_polynomial
from fastreg._base import pool
from fastreg.bench import timing, workloads

N = 10_000_000


def keys(count, n=N):
    return workloads.random_keys(n, count)


def predictors(n):
    return dict(zip("abc", np.random.default_rng(2).standard_normal((3, n)), strict=True))


def text_keys():
    import pyarrow as pa

    return pa.array([f"customer-{k:06}" for k in range(100_000)]).take(keys(100_000))


WORK = {  # from x and y, the function, its arguments and its keywords
    "1,000 groups": lambda x, y: (fit, (x, y), {"by": keys(1000)}),
    "100,000 groups": lambda x, y: (fit, (x, y), {"by": keys(100_000)}),
    "1,000,000 groups": lambda x, y: (fit, (x, y), {"by": keys(1_000_000)}),
    "sorted groups": lambda x, y: (fit, (x, y), {"by": np.sort(keys(100_000))}),
    "sparse keys": lambda x, y: (fit, (x, y), {"by": keys(100_000) * 1_000_003}),
    "text keys": lambda x, y: (fit, (x, y), {"by": text_keys()}),
    "NumPy's text keys": lambda x, y: (fit, (x, y), {"by": keys(10_000).astype("U4")}),
    "float keys": lambda x, y: (fit, (x, y), {"by": keys(100_000) / 10}),
    "weighted groups": lambda x, y: (fit, (x, y), {"by": keys(100_000), "weights": x}),
    "straight groups": lambda x, y: (fit, (x, 2 * x + 1), {"by": keys(100_000)}),
    "models by group": lambda x, y: (fit_multiple, (predictors(N), y), {"by": keys(50_000)}),
    "models in 100 groups": lambda x, y: (fit_multiple, (predictors(N), y), {"by": keys(100)}),
    "parabolas by group": lambda x, y: (fit_polynomial, (x, y, 2), {"by": keys(10_000)}),
    "absorbed keys": lambda x, y: (fit_multiple, (predictors(N), y), {"absorb": keys(100_000)}),
    "clusters": lambda x, y: (fit, (x, y), {"cluster": keys(10_000)}),
    "two-way clusters": lambda x, y: (fit, (x, y), {"cluster": [keys(10_000), keys(999)[::-1]]}),
    "windows by key": lambda x, y: (fit, (x, y), {"by": keys(2000), "window": 250}),
    "axis": lambda x, y: (fit, (x[:100], y.reshape(100, -1)), {"axis": 0}),
    "models along an axis": lambda x, y: (
        fit_multiple,
        (np.column_stack([*predictors(100).values()]), y.reshape(100, -1)),
        {"axis": 0},
    ),
    "rolling": lambda x, y: (fit, (x, y), {"window": 250}),
    "expanding": lambda x, y: (fit, (x, y), {"window": "expanding"}),
    "half-life": lambda x, y: (fit, (x, y), {"halflife": 50}),
    "one model": lambda x, y: (fit_multiple, (predictors(N), y), {}),
    "curve": lambda x, y: (fit_curve, (x, abs(y) + 1, "exponential"), {}),
}


def cpu_seconds(call):
    start = time.process_time()
    call()
    return time.process_time() - start


@pytest.mark.parametrize("work", WORK)
def test_scaling(report, xy, work):
    function, arguments, keywords = WORK[work](*xy)
    calls = {k: lambda k=k: function(*arguments, **keywords, workers=k) for k in (1, 2, 16)}
    wall = timing.race({k: calls[k] for k in (1, 2)}, 3)
    turns = [[cpu_seconds(calls[k]) for k in (1, 16)] for _ in range(5)]
    one, many = map(median, zip(*turns, strict=True))
    gain = wall[1] / wall[2]
    report(
        f"1 thread {timing.duration(wall[1])}; 2 are {gain:.2f} × as fast; "
        f"target ≥ 1.6: {verdict(gain >= 1.6)}"
    )
    report(f"16 use {many / one:.2f} × the CPU time; target ≤ 1.5: {verdict(many <= 1.5 * one)}")


@pytest.mark.parametrize("work", WORK)
def test_readiness_for_many_cores(report, monkeypatch, xy, work):
    """The work is planned for 16 threads and done on one, and each job is timed."""
    function, arguments, keywords = WORK[work](*xy)

    def run(job, workers):
        # Of a job's rounds, the first counts: a later one merges or finishes what that began.
        tasks, start = job.tasks, time.perf_counter()
        job.work()
        jobs.append((time.perf_counter() - start, tasks))

    monkeypatch.setattr(pool, "run", run)
    shares = []
    for _ in range(5):
        jobs, start = [], time.perf_counter()
        result = function(*arguments, **keywords, workers=16)
        total = time.perf_counter() - start
        shares.append(1 - sum(seconds for seconds, _ in jobs) / total)
        del result
    outside, fewest = median(shares), min(n for seconds, n in jobs if seconds > total / 50)
    report(f"{outside:.1%} of the time is outside jobs; target < 5%: {verdict(outside < 0.05)}")
    report(f"a job has as few as {fewest} tasks; target ≥ 32: {verdict(fewest >= 32)}")
