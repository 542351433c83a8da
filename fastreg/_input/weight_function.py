"""`weights` or `sigma` as a function of x."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .column import Column
from .door import as_floats
from .stacking import with_gaps_as_values
from .transforms import without_repeats


@np.errstate(all="ignore")
def weights_at(function: Callable[[Any], Any], xs: Sequence[Column], is_sigma: bool) -> Column:
    """It is given a copy of x, as floats or as times. Where x has a gap, so does the weight."""
    (x, *others), name = xs, "sigma" if is_sigma else "weights"
    if others or x.levels or x.level is not None:
        raise TypeError(f"{name} may be a function only where there is one x, of numbers or times")
    shape, x = x.values.shape, x.viewed(without_repeats)
    values = with_gaps_as_values(x).values if x.clock else as_floats(x, x.name)
    given = np.array(values)
    result = function(x.clock.as_given(given) if x.clock else given)
    weights = as_floats(result, f"what the function for {name} returns")
    if weights.shape not in ((), values.shape):
        raise ValueError(
            f"the function for {name} turned shape {values.shape} into {weights.shape}"
        )
    weights = np.broadcast_to(np.where(np.isnan(values), np.nan, weights), shape)
    return Column(f"{name} (the function of x)", weights, first_row=x.first_row)
