"""Imports optional packages, and checks that they are recent enough."""

import re
import sys
from functools import cache
from importlib import import_module
from typing import Any

# The oldest release of each package that is tested. The extras in pyproject.toml declare the same.
FLOORS = {
    "astropy": "6.1",
    "cftime": "1.6.4",
    "chardet": "7.4.3",
    "dask": "2025.1",
    "duckdb": "1.3",
    "formulaic": "1.2",
    "matplotlib": "3.9",
    "pandas": "2.2.2",
    "pint": "0.24.4",
    "polars": "1.34",
    "pyarrow": "18",
    "scikit-learn": "1.6",
    "tqdm": "4.66",
    "xarray": "2025.1",
}
_PACKAGES = {"sklearn": "scikit-learn"}


def require(module: str, purpose: str, extra: str | None = None) -> Any:
    """Import an optional module, or raise an `ImportError` that says how to install it.

    `purpose` is what needs it, and `extra` names fastreg's extra that installs all it needs.
    """
    top_level = module.partition(".")[0]
    try:
        import_module(top_level)
        check_version(top_level)
        return import_module(module)
    except ModuleNotFoundError as error:
        package = _PACKAGES.get(top_level, top_level)
        message = f"{purpose} needs {package}: pip install {package} ({FLOORS[package]} or later)"
        if extra:
            message += f", or the extra fastreg-ols[{extra}]"
        raise ImportError(message) from error


def check_version(top_level: str) -> None:
    """Raise `ImportError` if a package that has been imported is older than its floor."""
    version = str(getattr(sys.modules[top_level], "__version__", ""))
    _check_floor(_PACKAGES.get(top_level, top_level), version)


@cache
def _check_floor(package: str, version: str) -> None:
    floor = FLOORS[package]
    if (0,) < _version_tuple(version) < _version_tuple(floor):
        raise ImportError(
            f"fastreg needs {package} {floor} or later, but this is {version}: "
            f'pip install --upgrade "{package}>={floor}"'
        )


def _version_tuple(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))
