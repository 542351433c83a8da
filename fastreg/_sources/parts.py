"""What every source that is read a part at a time does with each part."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from .._base.options import Options
from .._engine.tally import Tally

TallyPart = Callable[[Sequence[Any], Options, int], Tally]  # of inputs that start at that row


@contextmanager
def naming(place: str) -> Iterator[None]:
    """Rows in a message are counted from the start of their own part."""
    try:
        yield
    except ValueError as error:
        kind = type(error) if type(error).__module__ == "fastreg" else ValueError
        raise kind(f"in {place}: {error}") from None
