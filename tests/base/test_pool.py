import os
from concurrent.futures import ThreadPoolExecutor

import awkward
import numpy as np
import pytest
from awkward import assert_same

from fastreg import fit
from fastreg._base import machine, pool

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


@pytest.mark.parametrize(
    "call",
    [
        "fit(endless, endless)",
        "fit_polynomial(endless, endless, 2)",
        "fit_multiple(endless, np.broadcast_to(1.0, (10**12, 2)), axis=0)",
        "fit_multiple(x[:10**5], np.broadcast_to(x[:10**5, None], (10**5, 10**6)), axis=0)",
    ],
)
def test_ctrl_c_stops_a_long_fit(python, call):
    done = python(
        SETUP + "import signal\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"  # background jobs ignore it
        "threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()\n"
        "endless = np.broadcast_to(1.0, 10**12)\n"
        f"try: fastreg.{call}\n"
        "except KeyboardInterrupt: print(slope())"
    )
    assert done.stdout == "2.0\n"


@pytest.mark.parametrize(
    ("setting", "wanted"), [("2", 2), ("3,1", 3), ("99", 6), ("", 6), ("x", 6)]
)
def test_default_workers(monkeypatch, setting, wanted):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(6), raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    monkeypatch.delenv("PYTHON_CPU_COUNT", raising=False)
    monkeypatch.setattr(machine, "cpu_quota", lambda: None)
    assert machine.default_workers() == wanted


@pytest.mark.parametrize(("count", "wanted"), [("5", 5), ("default", 3), ("", 3)])
def test_the_quota_and_python_cpu_count(monkeypatch, count, wanted):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(6), raising=False)
    monkeypatch.setattr(machine, "cpu_quota", lambda: 3)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setenv("PYTHON_CPU_COUNT", count)
    assert machine.default_workers() == wanted


@pytest.mark.parametrize(
    ("group", "files", "wanted"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/pod/box", {"pod/cpu.max": "300000 100000", "pod/box/cpu.max": "800000 100000"}, 3),
        (
            "4:cpu,cpuacct:/hidden",
            {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"},
            1,
        ),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
        (None, {}, None),
    ],
)
def test_a_containers_quota(tmp_path, group, files, wanted):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": group} if group else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert machine.cpu_quota(str(tmp_path)) == wanted


@pytest.mark.parametrize(
    ("membership", "file"),
    [("0::/job", "job/memory.max"), ("4:memory:/job", "memory/memory.limit_in_bytes")],
)
def test_a_containers_memory_limit(tmp_path, membership, file):
    for name, text in {"proc/self/cgroup": membership, f"sys/fs/cgroup/{file}": "5000\n"}.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    assert machine.memory_limit(str(tmp_path)) == 5000


@pytest.mark.parametrize("workers", [1, 2])
def test_ctrl_c_stops_a_task_that_has_begun(python, workers):
    """So long a window is one task a thread, and its last row is the last to be written."""
    done = python(
        SETUP + "import signal\n"
        "from fastreg import _core\n"
        "from fastreg._base import options, pool\n"
        "from fastreg._engine.solutions import line_array\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "settings = options.as_options(True, 'raise', 'day', None)\n"
        "output = line_array.LineOutput(len(x), False, settings)\n"
        "rows = _core.Source(1e40 * x[:, None])\n"
        f"job = _core.RollingJob(rows, rows, None, output.store, len(x), {workers})\n"
        "threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()\n"
        f"try: pool.run(job, {workers})\n"
        "except KeyboardInterrupt: print(output.store.line(len(x) - 1).n != len(x))"
    )
    assert done.stdout == "True\n"


def test_tasks_need_no_gil(python):
    """This thread keeps the GIL until another has done all of a job's tasks."""
    python(
        SETUP + "import sys, time\n"
        "from fastreg import _core\n"
        "out, deadline = np.zeros(len(x)), time.monotonic() + 30\n"
        "job = _core.PValuesJob([_core.Source(x + 1)] * 2, [out])\n"
        "out[:] = -1\n"
        "sys.setswitchinterval(1000)\n"
        "threading.Thread(target=job.work).start()\n"
        "while out[0] < 0: time.sleep(0)\n"
        "while out[-1] < 0: assert time.monotonic() < deadline"
    )


def test_an_error_on_any_thread_reaches_the_caller():
    assert pool.map_in_threads(abs, [-1, -2, -3]) == [1, 2, 3]
    for items in ([0, 1, 1], [1, 1, 0]):
        with pytest.raises(ZeroDivisionError):
            pool.map_in_threads(lambda item: 1 / item, items)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_helpers_retire_while_other_threads_fit(python):
    python(
        SETUP + "from fastreg._base import pool\n"
        "from concurrent.futures import ThreadPoolExecutor\n"
        "def work(k):\n"
        "    if k % 10 == 0: pool._pool.retire()\n"
        "    return fastreg.fit(x[:200_000], 2 * x[:200_000], workers=2 + k % 4).slope\n"
        "assert set(ThreadPoolExecutor(4).map(work, range(400))) == {2}"
    )


def test_what_follows_a_fit_keeps_its_workers(python):
    python(
        SETUP + "lines = fastreg.fit(x, x**2, by=x // 10, workers=1)\n"
        "lines.for_key(x // 10).residuals(x, x), lines.p_value\n"
        "alone = fastreg.fit(x, x, workers=1), fastreg.fit_semi_averages(x, x, workers=1)\n"
        "for line in (*alone, lines[0], lines.for_key(1.0), alone[0].x_on_y()): line.predict(x)\n"
        "assert threading.active_count() == 1"
    )


def test_daemon_threads_that_are_fitting_at_exit(python):
    """Python ends them where they next listen for Ctrl-C, and their stacks may then be unmapped."""
    python(
        SETUP + "import time\n"
        "class Slow:\n"
        "    def __del__(self, sleep=time.sleep): sleep(0.2)\n"
        "def fit_for_ever():\n"
        "    while True: fastreg.fit_polynomial(x, x, 6, workers=2)\n"
        "fastreg.fit_polynomial(x[:9], x[:9], 2, workers=2)\n"
        "for _ in range(3): threading.Thread(target=fit_for_ever, daemon=True).start()\n"
        "time.sleep(0.2)\n"
        "np.slow = Slow()",
        GLIBC_TUNABLES="glibc.pthread.stack_cache_size=0",
    )


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_a_fork_does_not_wait_for_another_threads_fit(python):
    """The fit would take hours."""
    python(
        SETUP + "import time, warnings\n"
        "warnings.simplefilter('ignore', DeprecationWarning)\n"  # of a fork beside other threads
        "endless = np.broadcast_to(1.0, 10**13)\n"
        "fit = lambda: fastreg.fit(endless, endless, workers=2)\n"
        "threading.Thread(target=fit, daemon=True).start()\n"
        "while threading.active_count() < 3: time.sleep(0.01)\n"
        "time.sleep(0.1)\n"
        "if (child := os.fork()) == 0: os._exit(slope() != 2)\n"
        "os._exit(os.waitpid(child, 0)[1])"
    )


def test_a_fit_goes_on_when_a_new_thread_dies_before_it_starts(python):
    """That is what happens to one that gets a stack, but no memory for its first Python frame."""
    python(
        SETUP + "threading.Thread._bootstrap = lambda self: None\n"
        "assert slope() == slope() == 2\n"
        "if hasattr(os, 'fork'): fastreg._base.pool._pool.retire()"
    )
