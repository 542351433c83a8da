"""Times fastreg beside NumPy, SciPy and whichever other peers are installed."""

import argparse
import json
import platform
import re
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from .. import show_config
from .._base.extras import require
from . import workloads
from .chart import save_chart
from .timing import duration, race
from .truth import correct_digits
from .workloads import FLOORS, OURS, Result, Score, Workload

PEERS = ("scipy", "sklearn", "pandas", "polars", "duckdb", "bottleneck")
AGREEING_DIGITS = 6
PROMISED_DIGITS = 12
SECONDS_PER_WORKLOAD = 5  # A run that falls behind this pace gives each contender a single turn.


def cpu_name() -> str:
    """Return the processor's model, or failing that its architecture."""
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return found[1] if found else platform.processor() or platform.machine()


def plan(rows: int) -> list[Callable[[], Workload]]:
    """Return a function that makes each workload, so that only one need be in memory."""
    x, y = workloads.line(rows)
    sizes = sorted({min(size, rows) for size in (100, 16_384, 1_000_000)} | {rows})
    return [
        *(lambda n=n: workloads.one_fit(x[:n], y[:n]) for n in sizes),
        lambda: workloads.axis(rows // 100),
        lambda: workloads.groups(x, y, workloads.random_keys(rows, rows // 100)),
        lambda: workloads.rolling(x, y, 250),
        lambda: workloads.multiple(rows // 5, 5),
        lambda: workloads.rolling_model(max(rows // 10, 1000), 3, 250),
    ]


def measure(workload: Workload, rounds: int, show: Callable[[str], None]) -> Result:
    """Count each contender's correct digits, and time it. `show` is told what is running."""
    show("preparing")
    contenders, truth = workload.contenders(), workload.truth()
    digits = {}
    for name, call in contenders.items():
        show(name)
        digits[name] = None if name in FLOORS else correct_digits(call(), truth)
    times = race(contenders, rounds, seconds=0.04, slow=0.15, tick=show)
    rows: list[Score] = [
        {"name": name, "seconds": seconds, "ratio": seconds / times[OURS], "digits": digits[name]}
        for name, seconds in times.items()
    ]
    return {"title": workload.title, "contenders": rows}


def as_text(result: Result) -> str:
    """Return one workload's results as a table."""
    lines = [f"{result['title']:<44}{'time':>9}{'/ fastreg':>11}{'digits':>8}"]
    for row in result["contenders"]:
        digits = ""
        note = "  (only reads the data)" if row["name"] in FLOORS else ""
        if row["digits"] is not None:
            digits = f"{row['digits']:.1f}"
            if _disagrees(row):
                note = "  DISAGREES with the exact answer"
        seconds = duration(row["seconds"])
        lines.append(f"  {row['name']:<42}{seconds:>9}{row['ratio']:>11.2f}{digits:>8}{note}")
    return "\n".join(lines)


def _disagrees(score: Score) -> bool:
    """Return whether a contender has too few correct digits. More are asked of fastreg."""
    needed = PROMISED_DIGITS if score["name"] == OURS else AGREEING_DIGITS
    return score["digits"] is not None and score["digits"] < needed


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    """Return the command line's options, or exit if they cannot work."""
    parser = argparse.ArgumentParser(prog="python -m fastreg.bench", description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000, help="of the largest workloads")
    parser.add_argument("--json", type=Path, metavar="FILE", help="save the results")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="save a chart (needs matplotlib)")
    options = parser.parse_args(arguments)
    if options.rows < 1000:
        parser.error("--rows must be at least 1000")
    for path in filter(None, (options.json, options.plot)):
        if not path.parent.is_dir():
            parser.error(f"there is no folder {path.parent}")
    try:
        if options.plot:
            require("matplotlib", "--plot")
    except ImportError as error:
        parser.error(str(error))
    return options


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the benchmark, and return 1 if fastreg had fewer correct digits than it promises."""
    options, started = parse(arguments), time.perf_counter()
    machine = {"cpu": cpu_name(), **(show_config("dicts") or {})}
    print(f"{machine['cpu']}; {machine['simd']} path; {machine['workers']} threads\n", flush=True)
    makers, results = plan(options.rows), []
    for done, make in enumerate(makers):

        def show(doing: str, done: int = done) -> None:
            if sys.stderr.isatty():
                print(f"[{done + 1}/{len(makers)}] {doing:<30}", end="\r", file=sys.stderr)

        is_behind = time.perf_counter() - started > SECONDS_PER_WORKLOAD * (done + 1)
        results.append(measure(make(), 1 if is_behind else 3, show))
        print(f"{as_text(results[-1])}\n", flush=True)

    machine |= {name: sys.modules[name].__version__ for name in PEERS if name in sys.modules}
    versions = [name for name in ("fastreg", "python", "numpy", *PEERS) if name in machine]
    print(", ".join(f"{name} {machine[name]}" for name in versions))
    rows = [(result["title"], row) for result in results for row in result["contenders"]]
    losses = [f"{r['name']} ({t})" for t, r in rows if r["ratio"] < 1 and r["name"] not in FLOORS]
    print("Faster than fastreg:", "; ".join(losses) or "none")
    if options.json:
        report = {"machine": machine, "workloads": results}
        options.json.write_text(json.dumps(report, indent=1) + "\n")
    if options.plot:
        save_chart(results, machine, options.plot)
    return int(any(row["name"] == OURS and _disagrees(row) for _, row in rows))


if __name__ == "__main__":
    sys.exit(main())
