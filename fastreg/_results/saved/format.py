"""The version that marks everything fastreg saves.

Saved state is plain dictionaries, lists and arrays, whose names belong to the format.
"""

from typing import Any

FORMAT = 3


def opened(state: Any, kind: str) -> dict[str, Any]:
    """Return saved state of any version in the current format. `kind` names its class."""
    check_format(state, kind)
    if (version := state["format"]) < FORMAT:
        from . import format_1, format_2

        for migrations in (format_1.MIGRATIONS, format_2.MIGRATIONS)[int(version) - 1 :]:
            state = migrations[kind](state)
    return dict(state)


def check_format(state: Any, kind: str) -> None:
    """Raise ValueError unless this release can read the state."""
    version = state.get("format") if isinstance(state, dict) else None
    if version not in range(1, FORMAT + 1):
        raise ValueError(
            f"this saved {kind} has format version {version!r}, but this release of fastreg "
            f"reads versions 1 to {FORMAT}. If a newer release saved it, upgrade fastreg-ols"
        )
