"""Races fastreg against its peers, and reports each ratio beside its target."""

import os
import time
from statistics import median

import pytest
from targets import verdict

import fastreg
from fastreg.bench import timing, workloads

ROUNDS = int(os.environ.get("FASTREG_BENCH_ROUNDS", "3"))
REPORT = []
PAUSE_SECONDS = 3  # A virtual machine takes back freed memory within this time.


def first_calls(contenders):
    """Return the median time of each contender's first call after a pause."""
    times = {name: [] for name in contenders}
    for _ in range(ROUNDS):
        for name, call in contenders.items():
            time.sleep(PAUSE_SECONDS)
            start = time.perf_counter()
            call()
            times[name].append(time.perf_counter() - start)
    return {name: median(turns) for name, turns in times.items()}


@pytest.fixture(scope="session")
def xy():
    return workloads.line(10_000_000)


@pytest.fixture
def report(request):
    REPORT.append(request.node.name)
    return lambda line: REPORT.append("    " + line)


@pytest.fixture
def race(benchmark, report):
    """`at_least` maps a peer to the speed-up wanted; `at_most`, to the multiple of its time."""

    def run(contenders, at_least=None, at_most=None, after_a_pause=False):
        at_least, at_most = at_least or {}, at_most or {}
        benchmark.pedantic(contenders["fastreg"], rounds=ROUNDS, warmup_rounds=1)
        times = first_calls(contenders) if after_a_pause else timing.race(contenders, ROUNDS)
        benchmark.extra_info["interleaved_seconds"] = times
        ours = times["fastreg"]
        for name, seconds in times.items():
            line = f"{name:24}{timing.duration(seconds):>10}"
            if name in at_most:
                line += f"  fastreg takes {ours / seconds:.2f} × this; target ≤ {at_most[name]}: "
                line += verdict(ours / seconds <= at_most[name])
            elif name != "fastreg":
                line += f"  fastreg is {seconds / ours:.2f} × as fast"
                if name in at_least:
                    line += f"; target ≥ {at_least[name]}: "
                    line += verdict(seconds / ours >= at_least[name])
                elif seconds < ours and name not in workloads.FLOORS:
                    line += ": LOST"
            report(line)
        return times

    return run


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("interleaved ratios")
    for line in [str(fastreg.show_config("dicts")), *REPORT]:
        terminalreporter.write_line(line)
