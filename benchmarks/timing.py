"""Times contenders in turns, so that a change in the machine's speed touches them all."""

import time
from collections.abc import Callable, Mapping
from statistics import median

# OpenBLAS and OpenMP threads spin for about this long after a call, taking cores from the next.
SETTLE_SECONDS = 0.15


def _turn(call: Callable[[], object], seconds: float) -> float:
    """The median time of one call, over about `seconds` of calling."""
    call()  # untimed: a virtual machine may have taken back the memory that was idle
    times: list[float] = []
    batch, deadline = 1, time.perf_counter() + seconds
    while not times or time.perf_counter() < deadline:
        start = time.perf_counter()
        for _ in range(batch):
            call()
        times.append((time.perf_counter() - start) / batch)
        batch = max(1, int(2e-4 / times[-1]))
    return median(times)


def race(
    contenders: Mapping[str, Callable[[], object]], rounds: int, seconds: float = 0.1
) -> dict[str, float]:
    """Each contender's median seconds per call."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, call in contenders.items():
            time.sleep(SETTLE_SECONDS)
            times[name].append(_turn(call, seconds))
    return {name: median(turns) for name, turns in times.items()}


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"
