"""Picks the compiled core's vector path, and reports it."""

import os
import sys
from typing import Any, Literal

import numpy as np

from .. import _core
from .._version import __version__
from .limits import default_workers

if _forced := os.environ.get("FASTREG_SIMD"):
    if _forced.lower() not in _core.available_paths():
        raise ImportError(
            f"FASTREG_SIMD is {_forced!r}, but this machine runs only "
            + ", ".join(_core.available_paths())
        )
    _core.use_path(_forced.lower())


def show_config(mode: Literal["stdout", "dicts"] = "stdout") -> dict[str, Any] | None:
    """Print the vector path, thread count and versions in use; with "dicts", return them."""
    import platform

    config: dict[str, Any] = {
        "fastreg": __version__,
        "simd": _core.current_path(),
        "simd_available": _core.available_paths(),
        "workers": default_workers(),
        "platform": f"{sys.platform} {platform.machine()}",
        "python": platform.python_version(),
        "numpy": np.__version__,
    }
    if mode == "dicts":
        return config
    if mode != "stdout":
        raise ValueError(f"mode must be 'stdout' or 'dicts', not {mode!r}")
    for name, value in config.items():
        print(f"{name:15}", ", ".join(value) if isinstance(value, list) else value)
    return None
