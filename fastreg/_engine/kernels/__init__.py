"""The calls of the core's kernels, for lines, for other models and for windows.

They do not choose among themselves. `planner.py` does, from a table of `Kernel` entries.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Generic, ParamSpec, TypeVar

if TYPE_CHECKING:
    from ..problem import Problem

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer", covariant=True)


class Kernel(Generic[Arguments, Answer]):
    """A quicker way than the general one to the same answer.

    `gain` is how many times as long its case in `benchmarks/test_kernels.py` takes without it. A
    short cut has no `predicate`, because it checks its own arguments in compiled code.
    """

    __slots__ = ("gain", "is_enabled", "name", "predicate", "run")

    def __init__(
        self,
        name: str,
        run: Callable[Arguments, Answer],
        predicate: "Callable[[Problem], bool] | None" = None,
        *,
        gain: float,
    ) -> None:
        self.name, self.run, self.predicate, self.gain = name, run, predicate, gain
        self.is_enabled = True

    def is_usable_for(self, problem: "Problem") -> bool:
        return self.is_enabled and self.predicate is not None and self.predicate(problem)
