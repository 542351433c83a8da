"""The saved state of a line, which `Line` and `LineFit` share."""

from typing import Any

from ..._core import Solution
from ..._engine.solutions.line_array import LineArray
from ..._model.terms import Terms
from ..base import Result
from .format import FORMAT, opened


def line_state(line: Result) -> dict[str, Any]:
    state = {"format": FORMAT, "line": line._solution.state(), **line._terms.line_state()}
    if line._errors:
        state["errors"] = line._errors.state()
    return state


def restore_line(line: Result, state: dict[str, Any]) -> None:
    state = opened(state, "LineFit")
    storage = LineArray if "columns" in state["line"] else Solution
    line._restore(storage.from_state(state["line"]), Terms.from_line_state(state), state)
