"""What every source that is read a part at a time does with each part."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from .._base.options import Options
from .._engine.aggregate import Aggregate
from .._engine.dispatch import tallied
from .._engine.fitting import scored
from .._engine.problem import Problem
from .._model.sureness import CovarianceType

# Both give a Tally or Scores, which later ones are `merged` into.
TallyPart = Callable[[Sequence[Any], Options, int], Any]  # of inputs that start at that row
Consume = Callable[[Problem], Any]


def tallied_parts(
    read: Callable[[Consume], Any], sure: CovarianceType, options: Options
) -> Aggregate:
    """`read` goes through the source once. Robust errors need it twice."""
    aggregate: Aggregate = read(partial(tallied, is_scored=sure.is_robust)).settled(options)
    return scored(aggregate, sure, options, read) if sure.is_robust else aggregate


@contextmanager
def naming(place: str) -> Iterator[None]:
    """Rows in a message are counted from the start of their own part."""
    try:
        yield
    except ValueError as error:
        kind = type(error) if type(error).__module__ == "fastreg" else ValueError
        raise kind(f"in {place}: {error}") from None
