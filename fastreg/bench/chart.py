"""The benchmark's results as a chart."""

from typing import Any

from .._base.extras import require
from .timing import duration
from .workloads import FLOORS, OURS


def save_chart(report: dict[str, Any], path: str) -> None:
    workloads = report["workloads"]
    figure = require("matplotlib.figure", "--plot").Figure(
        (11, 1.9 * -(-len(workloads) // 2) + 0.4), layout="constrained"
    )
    axes = figure.subplots(-(-len(workloads) // 2), 2, squeeze=False).ravel()
    for ax, workload in zip(axes, workloads, strict=False):
        rows = sorted(workload["contenders"], key=lambda row: -row["seconds"])
        names, speeds = [row["name"] for row in rows], [1 / row["seconds"] for row in rows]
        colours = ["C3" if n == OURS else "0.8" if n in FLOORS else "C0" for n in names]
        labels = [
            duration(row["seconds"])
            + (f", {row['digits']:.0f} digits" if row["digits"] is not None else "")
            for row in rows
        ]
        ax.bar_label(ax.barh(names, speeds, color=colours), labels, padding=3, fontsize="small")
        ax.set(xlim=(0, 1.45 * speeds[-1]), xticks=[])
        ax.set_title(workload["title"], loc="left", fontsize="medium", fontweight="bold")
        ax.tick_params(length=0, labelsize="small")
        ax.spines[["top", "right", "bottom"]].set_visible(False)
    for ax in axes[len(workloads) :]:
        ax.set_axis_off()
    machine = report["machine"]
    figure.supxlabel(
        "Bars are speed, so longer is better; labels are the time per call and the correct digits. "
        "Grey ones only read the data.\n"
        f"{machine['cpu']}, {machine['simd']}, {machine['workers']} threads.",
        fontsize="small",
    )
    figure.savefig(path, dpi=90)
