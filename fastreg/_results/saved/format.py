"""The version number of everything that fastreg saves, and how older versions are opened.

Saved state is plain dictionaries, lists and arrays, whose names belong to the format.
"""

import sys
from types import ModuleType
from typing import Any

from ..._present.report import Report, TextTable
from ..tuples import Anova, Calibration, CurveIntervals, Interval, LineIntervals, ModelIntervals

FORMAT = 3

# Pickles of format 1 look for their intervals and reports in these private modules.
_OLD_MODULES = {
    "_inference": {"Interval": Interval, "Anova": Anova},
    "_line_fit": {"LineIntervals": LineIntervals, "Calibration": Calibration},
    "_model_fit": {"ModelIntervals": ModelIntervals},
    "_curve_fit": {"CurveIntervals": CurveIntervals},
    "_report": {"Report": Report, "Table": TextTable},
}


def upgrade_state(state: Any, kind: str) -> dict[str, Any]:
    """Return saved state of any version in the current format. `kind` names its class."""
    check_format(state, kind)
    if (version := state["format"]) < FORMAT:
        from .migrations import MIGRATIONS

        for migrate in MIGRATIONS[kind][int(version) - 1 :]:
            state = migrate(state)
    return dict(state)


def check_format(state: Any, kind: str) -> None:
    """Raise ValueError unless this release can read the state."""
    version = state.get("format") if isinstance(state, dict) else None
    if version not in range(1, FORMAT + 1):
        raise ValueError(
            f"this saved {kind} has format version {version!r}, but this release of fastreg "
            f"reads versions 1 to {FORMAT}. If a newer release saved it, upgrade fastreg-ols"
        )


def restore_old_modules() -> None:
    """Register stand-ins for the modules that old pickles name, so that `pickle` finds them."""
    for name, classes in _OLD_MODULES.items():
        module = sys.modules[f"fastreg.{name}"] = ModuleType(f"fastreg.{name}")
        vars(module).update(classes)  # type: ignore[call-overload]
