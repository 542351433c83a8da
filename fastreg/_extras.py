"""Optional packages."""

from importlib import import_module
from typing import Any


def require(module: str, purpose: str, package: str | None = None) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        package = package or module.partition(".")[0]
        raise ImportError(f"{purpose} needs {package}: pip install {package}") from error
