"""Times contenders in turns, so that a change in the machine's speed touches them all."""

import time
from collections.abc import Callable, Mapping
from statistics import median

# OpenBLAS and OpenMP threads spin for about this long after a call, taking cores from the next.
SETTLE_SECONDS = 0.13


def _turn(call: Callable[[], object], seconds: float, patience: float) -> float:
    """Return the median time of one call, over about `seconds` of calling.

    If the first call takes longer than `patience`, its own time is returned.
    """
    start = time.perf_counter()
    call()  # This is a warm-up, since a virtual machine may have taken back idle memory.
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
    """Return each contender's median seconds per call, over so many rounds of turns.

    A turn lasts about `seconds`, and `tick` is told whose it is. A contender whose call takes
    longer than `slow` gets a single turn.
    """
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, call in contenders.items():
            tick(name)
            if not times[name] or times[name][0] <= slow:
                time.sleep(SETTLE_SECONDS)
                times[name].append(_turn(call, seconds, 2 * slow))
    return {name: median(turns) for name, turns in times.items()}


def duration(seconds: float) -> str:
    """Return a time to three digits, in seconds, milliseconds or microseconds."""
    if seconds >= 1:
        scale, unit = 1.0, "s"
    elif seconds >= 1e-3:
        scale, unit = 1e3, "ms"
    else:
        scale, unit = 1e6, "us"
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"
