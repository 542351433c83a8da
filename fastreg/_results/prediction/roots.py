"""Vectorised root finders. Each finds where every element of a function stops being positive."""

from collections.abc import Callable

import numpy as np

from ..._model.variables import Floats

_MOST_STEPS = 200
_MOST_DOUBLINGS = 64


@np.errstate(all="ignore")
def root_between(function: Callable[[Floats], Floats], inner: Floats, outer: Floats) -> Floats:
    """Return roots by the Illinois method.

    The function must be positive at `inner`, and negative or NaN at `outer`.
    """
    at_inner, at_outer, was_inside = function(inner), function(outer), None
    finest = 1e-17 * abs(outer - inner)
    for _ in range(_MOST_STEPS):
        share = at_inner / (at_inner - at_outer)
        share = np.where(at_inner > 0, np.where((share > 0) & (share <= 1), share, 0.5), 0)
        guess = inner + share * (outer - inner)
        is_open = (guess != inner) & (guess != outer) & (abs(outer - inner) > finest)
        if not is_open.any():
            break
        at_guess = function(guess)
        is_inside = at_guess >= 0
        # The value at an end that is kept twice in a row is halved, or it would be kept for ever.
        factor = np.where(is_open & (is_inside == was_inside), 0.5, 1)
        moves_inner, moves_outer = is_open & is_inside, is_open & ~is_inside
        inner, at_inner = np.where(moves_inner, (guess, at_guess), (inner, factor * at_inner))
        outer, at_outer = np.where(moves_outer, (guess, at_guess), (outer, factor * at_outer))
        was_inside = is_inside
    return guess


@np.errstate(all="ignore")
def first_root_from(function: Callable[[Floats], Floats], step: Floats) -> Floats:
    """Return the first root that doubling steps from 0 pass, or an infinity if they pass none."""
    inner, outer = 0 * step, np.asarray(step)
    for _ in range(_MOST_DOUBLINGS):
        is_inside = (function(outer) > 0) & (outer != 0)
        if not is_inside.any():
            break
        inner, outer = np.where(is_inside, (outer, 2 * outer), (inner, outer))
    root = root_between(function, inner, np.where(is_inside, inner, outer))
    return np.where(is_inside, outer * np.inf, root)
