import os
from concurrent.futures import ThreadPoolExecutor

import awkward
import numpy as np
import pytest
from awkward import assert_same

from fastreg import _threads, fit

SETUP = """
import os, threading, numpy as np, fastreg
x = np.arange(2e6)
def slope(): return fastreg.fit(x, 2 * x, workers=3).slope
"""


@pytest.mark.parametrize("name", ["noisy", "noise 1e-07", "mixed scales"])
def test_workers_never_change_a_bit(path, name):
    x, y = awkward.case(name, 1_000_003)
    y[::50_001] = np.nan
    alone = fit(x, y, nan_policy="omit", workers=1)
    for workers in (2, 3, 64, -1, None):
        assert_same(fit(x, y, nan_policy="omit", workers=workers), alone)


def test_many_callers_at_once():
    x, y = awkward.case("noisy", 600_000)
    sizes = [100, 600_000, 300_000, 5000] * 12
    with ThreadPoolExecutor(8) as pool:
        lines = list(pool.map(lambda n: fit(x[:n], y[:n]), sizes))
    for n, line in zip(sizes, lines, strict=True):
        assert_same(line, fit(x[:n], y[:n], workers=1))


def test_helpers_start_only_for_large_fits(python):
    python(
        SETUP + "fastreg.fit(x[:50_000], x[:50_000], workers=3)\n"
        "assert threading.active_count() == 1\n"
        "slope(); assert threading.active_count() == 3"
    )


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_fork_after_a_threaded_fit(python):
    python(
        SETUP + "slope()\n"
        "if (child := os.fork()) == 0: os._exit(slope() != 2 or threading.active_count() != 3)\n"
        "assert os.waitpid(child, 0)[1] == 0 and slope() == 2"
    )


def test_fitting_while_the_interpreter_exits(python):
    assert (
        python(SETUP + "import atexit; atexit.register(lambda: print(slope()))").stdout == "2.0\n"
    )


def test_ctrl_c_stops_a_long_fit(python):
    done = python(
        SETUP + "import signal\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"  # background jobs ignore it
        "threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()\n"
        "endless = np.broadcast_to(1.0, 10**12)\n"
        "try: fastreg.fit(endless, endless)\n"
        "except KeyboardInterrupt: print(slope())"
    )
    assert done.stdout == "2.0\n"


@pytest.mark.parametrize(
    ("setting", "wanted"), [("2", 2), ("3,1", 3), ("99", 6), ("", 6), ("x", 6)]
)
def test_default_workers(monkeypatch, setting, wanted):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(6), raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert _threads.default_workers() == wanted
