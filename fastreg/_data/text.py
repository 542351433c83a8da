"""Encodes keys of text as their ranks, on threads."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base import pool
from .._core import TextKeysJob

MAX_TEXT_WIDTH = 100  # Keys are held as fixed-width text if none is longer.
FEWEST_PADDED = 1 << 10  # Fewer texts are quicker to handle as Python's strings.


def rank_texts(job: TextKeysJob, order: NDArray[Any], workers: int | None) -> None:
    """Turn the codes that a job wrote into ranks, given the order of its distinct texts."""
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order))
    job.select_ranks(ranks)
    pool.run(job, workers)


def rank_ascii(job: TextKeysJob, width: int, workers: int | None) -> NDArray[np.str_]:
    """Rank a job's texts, which are ASCII with no NUL, and return the distinct ones in order."""
    characters = job.padded_distinct(width)
    rank_texts(job, order := _order_of_rows(characters), workers)
    return characters.take(order, 0).astype(np.uint32).view(f"U{width}")[:, 0]


def encode_padded(
    texts: NDArray[Any], workers: int | None
) -> tuple[NDArray[Any], NDArray[np.int32]]:
    """Return the distinct values of NumPy's fixed-width text in order, and each row's index."""
    codes = np.empty(len(texts), np.int32)
    job = TextKeysJob(codes, 1)
    job.add_padded(texts[:, None].view(np.uint8))
    pool.run(job, workers)
    distinct = job.padded_distinct(texts.itemsize).view(texts.dtype)
    width = max(int(np.strings.str_len(distinct).max()), 1)
    big_endian = distinct.astype(f">{texts.dtype.kind}{width}")
    rank_texts(job, order := _order_of_rows(big_endian.view(np.uint8)), workers)
    dtype = object if width > MAX_TEXT_WIDTH else f"{texts.dtype.kind}{width}"
    return distinct[order, 0].astype(dtype), codes


def _order_of_rows(rows: NDArray[np.uint8]) -> NDArray[np.intp]:
    """Return the order that sorts distinct rows of bytes.

    The bytes that vary are compared eight at a time, as integers, which NumPy sorts far faster than
    it sorts text.
    """
    columns = np.ascontiguousarray(rows.T)
    columns = columns[columns.min(axis=1) < columns.max(axis=1)]
    packed = np.zeros((len(rows), max(-(-len(columns) // 8), 1) * 8), np.uint8)
    packed[:, : len(columns)] = columns.T
    words = packed.view(">u8").T.astype(np.uint64, order="C")
    order: NDArray[np.intp] = words[0].argsort()
    first = words[0, order]
    return np.lexsort(words[::-1]) if (first[1:] == first[:-1]).any() else order
