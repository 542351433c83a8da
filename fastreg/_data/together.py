"""Brings arguments into memory."""

from collections.abc import Sequence
from typing import Any

from .lazy import holds_dask


def materialize(inputs: Sequence[Any], faces_rows: bool = False) -> Sequence[Any]:
    """The inputs in memory, with all that is in Dask computed in one graph.

    `faces_rows` says that they will be paired with rows that are in memory already.
    """
    if not holds_dask(tuple(inputs)):
        return inputs
    from .dask_rows import computed_together

    return computed_together(inputs, faces_rows)
