"""`RowSource`: the one way in which the pipeline reads rows, wherever they are."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Protocol, Self, TypeVar

from .._model.spec import FitSpec
from .problem import Problem


class Mergeable(Protocol):
    """Sums over some rows, which can take in the sums of the rows that follow them."""

    def merged(self, later: Self, /) -> Self: ...


Partial = TypeVar("Partial", bound=Mergeable)
Prepare = Callable[[FitSpec], Problem]


class RowSource(ABC):
    """The rows of a request. `_sources/` has the subclasses for files, streams and Dask."""

    spec: FitSpec
    problem: Problem | None = None  # all the rows, if they are in memory

    @abstractmethod
    def reduce(self, function: Callable[[Problem], Partial]) -> Partial:
        """Apply a function to each chunk of the rows, and merge its answers in the rows' order."""


class MemorySource(RowSource):
    """Rows in memory, which are a single chunk however often they are read."""

    problem: Problem

    def __init__(self, problem: Problem) -> None:
        self.spec, self.problem = problem.spec, problem

    def reduce(self, function: Callable[[Problem], Partial]) -> Partial:
        return function(self.problem)
