"""Where a function stops being positive, for many of them at once."""

from collections.abc import Callable
from typing import Any

import numpy as np

_MOST_STEPS = 200
_MOST_DOUBLINGS = 64


@np.errstate(all="ignore")
def root_between(slack: Callable[[Any], Any], inner: Any, outer: Any) -> Any:
    """`slack` is positive at `inner`, and is negative or NaN at `outer`. By the Illinois method."""
    at_inner, at_outer, was_inside = slack(inner), slack(outer), None
    finest = 1e-17 * abs(outer - inner)
    for _ in range(_MOST_STEPS):
        share = at_inner / (at_inner - at_outer)
        share = np.where(at_inner > 0, np.where((share > 0) & (share <= 1), share, 0.5), 0)
        guess = inner + share * (outer - inner)
        is_open = (guess != inner) & (guess != outer) & (abs(outer - inner) > finest)
        if not is_open.any():
            break
        found = slack(guess)
        is_inside = found >= 0
        # An end that stays twice running counts for half, or it would stay for ever.
        kept = np.where(is_open & (is_inside == was_inside), 0.5, 1)
        comes_in, goes_out, was_inside = is_open & is_inside, is_open & ~is_inside, is_inside
        inner, at_inner = np.where(comes_in, (guess, found), (inner, kept * at_inner))
        outer, at_outer = np.where(goes_out, (guess, found), (outer, kept * at_outer))
    return guess


@np.errstate(all="ignore")
def first_root_from(slack: Callable[[Any], Any], step: Any) -> Any:
    """Outward from 0 in doubling steps; infinite if there is none."""
    inner, outer = 0 * step, np.asarray(step)
    for _ in range(_MOST_DOUBLINGS):
        if not (is_inside := (slack(outer) > 0) & (outer != 0)).any():
            break
        inner, outer = np.where(is_inside, (outer, 2 * outer), (inner, outer))
    return np.where(
        is_inside, outer * np.inf, root_between(slack, inner, np.where(is_inside, inner, outer))
    )
