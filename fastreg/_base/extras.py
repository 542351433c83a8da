"""Optional packages, and the oldest release of each that is tested."""

import re
import sys
from functools import cache
from importlib import import_module
from typing import Any

# The extras in pyproject.toml declare the same.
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
    """`extra` is the one of fastreg's that installs all that the purpose needs."""
    home = module.partition(".")[0]
    try:
        import_module(home)
        check_version(home)
        return import_module(module)
    except ModuleNotFoundError as error:
        package = _PACKAGES.get(home, home)
        raise ImportError(
            f"{purpose} needs {package}: pip install {package} ({FLOORS[package]} or later)"
            + f", or the extra fastreg-ols[{extra}]" * bool(extra)
        ) from error


def check_version(home: str) -> None:
    """Of a package that has been imported."""
    _check(_PACKAGES.get(home, home), str(getattr(sys.modules[home], "__version__", "")))


@cache
def _check(package: str, version: str) -> None:
    floor = FLOORS[package]
    if (0,) < _numbers(version) < _numbers(floor):
        raise ImportError(
            f"fastreg needs {package} {floor} or later, but this is {version}: "
            f'pip install --upgrade "{package}>={floor}"'
        )


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))
