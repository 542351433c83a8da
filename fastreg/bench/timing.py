"""Times contenders in turns, so that a change in the machine's speed touches them all."""

import time
from collections.abc import Callable, Mapping
from statistics import median

# OpenBLAS and OpenMP threads spin for about this long after a call, taking cores from the next.
SETTLE_SECONDS = 0.13


def _turn(call: Callable[[], object], seconds: float, patience: float) -> float:
    """The median time of one call, over about `seconds` of calling."""
    start = time.perf_counter()
    call()  # not counted: a virtual machine may have taken back the memory that was idle
    if (first := time.perf_counter() - start) > patience:
        return first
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
    contenders: Mapping[str, Callable[[], object]],
    rounds: int,
    seconds: float = 0.1,
    slow: float = float("inf"),
    tick: Callable[[str], None] = lambda name: None,
) -> dict[str, float]:
    """Each contender's median seconds per call. One that takes over `slow` gets a single turn."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, call in contenders.items():
            tick(name)
            if not times[name] or times[name][0] <= slow:
                time.sleep(SETTLE_SECONDS)
                times[name].append(_turn(call, seconds, 2 * slow))
    return {name: median(turns) for name, turns in times.items()}


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"
