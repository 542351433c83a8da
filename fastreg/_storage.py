"""The version that marks everything fastreg saves."""

from typing import Any

FORMAT = 1


def check_format(state: Any, what: str) -> None:
    version = state.get("format") if isinstance(state, dict) else None
    if version != FORMAT:
        raise ValueError(
            f"this saved {what} has format version {version!r}, but this release of fastreg "
            f"reads version {FORMAT}. If a newer release saved it, upgrade fastreg-ols"
        )
