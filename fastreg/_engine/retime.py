"""Restates moments in a finer time unit, so that chunks stored in different units can merge."""

from collections.abc import Sequence
from math import gcd
from typing import Any

import numpy as np

from .._core import CrossMoments, LineMoments
from .._input.column import in_unit
from .._input.variables import Variable
from .._results.saving import UNRECORDED


def common_variable(ours: Variable, theirs: Variable) -> Variable:
    kinds = [v.clock.noun if v.clock else "numbers" for v in (ours, theirs)]
    if kinds[0] != kinds[1]:
        raise TypeError(f"{ours.label} held {kinds[0]} in earlier rows, but {kinds[1]} in these")
    if {ours.has_zone, theirs.has_zone} == {True, False}:
        raise TypeError(f"{ours.label} has a time zone in some rows and none in others")
    ours = ours._replace(unit=common_unit(ours.label, ours.unit, theirs.unit))
    if theirs.named and not ours.named:
        ours = ours._replace(label=theirs.label, named=True)
    if not (ours.clock and theirs.clock):
        return ours
    clock = ours.clock._replace(tick=gcd(ours.clock.tick, theirs.clock.tick))
    has_zone = theirs.has_zone if ours.has_zone is None else ours.has_zone
    return ours._replace(clock=clock, has_zone=has_zone)


def common_unit(name: str, ours: str | None, theirs: str | None) -> str | None:
    if UNRECORDED in (ours, theirs):
        return theirs if ours == UNRECORDED else ours
    if (ours or None) != (theirs or None):
        raise ValueError(
            f"{name} was {in_unit(ours)} in earlier rows, but is {in_unit(theirs)} in these; "
            "convert them to one unit"
        )
    return ours


def factors(old: Sequence[Variable], new: Sequence[Variable]) -> list[int]:
    pairs = zip(old, new, strict=True)
    return [a.clock.tick // b.clock.tick if a.clock and b.clock else 1 for a, b in pairs]


def _times(parts: Sequence[float], factor: int) -> list[float]:
    """A sum of doubles times a whole number, as the same number of doubles."""
    from fractions import Fraction

    left, out = sum(map(Fraction, parts), Fraction(0)) * factor, []
    for _ in parts:
        out.append(float(left))
        left -= Fraction(out[-1])
    return out


def _scale_pair(pair: dict[str, float], factor: int) -> None:
    pair["hi"], pair["lo"] = _times([pair["hi"], pair["lo"]], factor)


def _scale_margin(margin: dict[str, Any], factor: int) -> None:
    rest = margin["rest"]
    margin["base"], rest["hi"], rest["lo"] = _times(
        [margin["base"], rest["hi"], rest["lo"]], factor
    )
    _scale_pair(margin["low"], factor)
    _scale_pair(margin["high"], factor)


def retimed(moments: Any, by: Sequence[int]) -> Any:
    """`by` has a factor for each variable, with y's last."""
    if max(by) == 1:
        return moments
    state = moments.state()
    if isinstance(moments, LineMoments):
        for name, factor in zip("xy", by, strict=True):
            _scale_margin(state[name], factor)
        for name, (i, j) in {"sxx": (0, 0), "sxy": (0, 1), "syy": (1, 1)}.items():
            _scale_pair(state[name], by[i] * by[j])
        return LineMoments.from_state(state)
    highs, lows = state["products"]
    for i, margin in enumerate(state["margins"]):
        _scale_margin(margin, by[i])
        for j in np.flatnonzero([by[i] * other > 1 for other in by[: i + 1]]).tolist():
            highs[i][j], lows[i][j] = _times([highs[i][j], lows[i][j]], by[i] * by[j])
    return CrossMoments.from_state(state)
