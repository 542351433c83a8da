"""Keeps BLAS on one thread while the core's own threads need the CPUs.

After a call, a BLAS library's threads spin for a while, which halves the speed of the core's jobs.
The number of those threads also changes the rounding of a dot product.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limits: list[Any] = []  # for each caller; only the first has the original settings


@cache
def _controller() -> Any:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread. That holds for the whole process until the last caller leaves."""
    with _lock:
        _limits.append(None if _limits else _controller().limit(limits=1))
    try:
        yield
    finally:
        with _lock:
            if limit := _limits.pop():
                limit.restore_original_limits()
