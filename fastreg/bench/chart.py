"""Draws the benchmark's results as one bar chart."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .._base.extras import require
from .workloads import FLOORS, OURS, Result, Score


def fastest_peer(result: Result) -> Score:
    """Return the score of the quickest contender, other than fastreg, that gives an answer."""
    peers = [score for score in result["contenders"] if score["name"] not in (OURS, *FLOORS)]
    return min(peers, key=lambda score: score["seconds"])


def save_chart(results: Sequence[Result], machine: dict[str, Any], path: Path) -> None:
    """Save a chart with a bar for each workload, which shows fastreg's speed over the best peer's.

    The number on a bar is its length, so a longer bar and a larger number are both better.
    """
    figure = require("matplotlib.figure", "--plot").Figure(
        (8.4, 0.36 * len(results) + 1.1), layout="constrained"
    )
    ax, peers = figure.subplots(), [*map(fastest_peer, results)]
    ratios = [peer["ratio"] for peer in peers]
    bars = ax.barh([result["title"] for result in results], ratios, 0.65)
    numbers = ax.bar_label(bars, [f"{ratio:.1f}×" for ratio in ratios], padding=4, weight="bold")
    for number, peer in zip(numbers, peers, strict=True):
        text = f" as fast as {peer['name']}"
        ax.annotate(text, (1, 0.5), xycoords=number, va="center", color="0.35")
    ax.set(xlim=(0, 1.05 * max(ratios)), xticks=[])
    ax.invert_yaxis()
    ax.tick_params(length=0)
    ax.spines[["top", "right", "bottom"]].set_visible(False)
    figure.suptitle("fastreg against the next fastest library", weight="bold")
    figure.supxlabel(
        f"{machine['cpu']}, {machine['simd']} path, {machine['workers']} threads",
        color="0.35",
        fontsize="small",
    )
    figure.savefig(path, dpi=110)
