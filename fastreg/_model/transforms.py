"""The codings that straighten a curve."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._data.column import Column, position
from .._data.convert import as_floats
from .variables import Floats, Span, Variable, common_variable

Function = Callable[[Floats], Any]
_STEP = 6e-6  # the cube root of float64's rounding, which is best for a central difference


class Transforms(NamedTuple):
    """A model for `fit_curve`: y(y) = a + b × x(x). Each function maps an array to an array.

    Leave out `x` or `y` to use that variable as it is. `y` must be monotonic, and comes with
    its inverse.
    """

    x: Function | None = None
    y: Function | None = None
    y_inverse: Function | None = None


Transforms.__module__ = "fastreg"

MODELS = {
    "exponential": Transforms(y=np.log, y_inverse=np.exp),
    "power": Transforms(x=np.log, y=np.log, y_inverse=np.exp),
    "logarithmic": Transforms(x=np.log),
    "reciprocal": Transforms(x=np.reciprocal),
}


def as_transforms(model: object) -> Transforms:
    if isinstance(model, str) and model in MODELS:
        return MODELS[model]
    if not isinstance(model, Transforms):
        raise ValueError(
            f"model must be one of {', '.join(map(repr, MODELS))} or a fastreg.Transforms, "
            f"not {model!r}"
        )
    for name, function in model._asdict().items():
        if function is not None and not callable(function):
            raise TypeError(f"model.{name} must be a function, not {function!r}")
    if (model.y is None) != (model.y_inverse is None):
        raise ValueError("model needs both y and y_inverse, to predict in the original units")
    return model


def coded_name(function: Function | None, label: str) -> str:
    if function is None:
        return label
    name = {"log": "ln", "<lambda>": "f"}.get(own := getattr(function, "__name__", "f"), own)
    return f"(1/{label})" if function is np.reciprocal else f"{name}({label})"


@np.errstate(all="ignore")
def apply(function: Function | None, values: Any) -> Any:
    if function is None:
        return values
    # A function that works in place must not reach the caller's array.
    given = values if isinstance(function, np.ufunc) else np.array(values)
    try:
        result = as_floats(function(given), "a transform's result")
    except TypeError as error:
        raise TypeError(
            f"the model's {coded_name(function, '…')} must map an array to an array of numbers, "
            f"as np.log does: {error}"
        ) from error
    if result.shape != np.shape(values):
        raise ValueError(f"a transform turned shape {np.shape(values)} into {result.shape}")
    return result


def check_inverse(transforms: Transforms, straightened: Column) -> None:
    values = straightened.values
    finite: Any = {"where": np.isfinite(values)}
    ends = np.min(values, initial=np.inf, **finite), np.max(values, initial=-np.inf, **finite)
    for value in filter(np.isfinite, ends):
        back = apply(transforms.y, apply(transforms.y_inverse, np.array([value])))[0]
        if not np.isclose(back, value, rtol=1e-6):
            raise ValueError(
                f"model.y_inverse does not undo model.y: {value:g} comes back as {back:g}"
            )


def coded(
    function: Function | None, column: Column, skipped: Any = False, refuses: bool = True
) -> Column:
    """The column, transformed. Gaps and infinities stay as they are, for the fit to judge.

    Unless it `refuses` them, values outside the domain become infinite.
    """
    if function is None:
        return column
    if column.clock:
        raise TypeError(
            f"{column.name} holds {column.clock.noun}, which this model cannot transform. Give "
            'elapsed time as numbers, as in (t - start) / np.timedelta64(1, "D")'
        )
    shape = column.values.shape
    values = as_floats(column.without_repeats(), column.name)
    result = apply(function, values)
    finite = np.isfinite(values)
    if not (finite.all() and np.isfinite(result).all()):
        outside = np.broadcast_to(finite & ~np.isfinite(result) & np.logical_not(skipped), shape)
        if refuses and outside.any():
            at = int(outside.argmax())
            raise ValueError(
                f"{column.name} is {np.broadcast_to(values, shape).flat[at]:g} at "
                f"{position(at, shape, column.first_row)}, outside the domain of "
                f"{coded_name(function, column.name)}"
            )
        result = np.where(finite, np.where(np.isnan(result), np.inf, result), values)
    label = coded_name(function, column.label or column.name)
    return column._replace(values=np.broadcast_to(result, shape), label=label, unit=None)


@np.errstate(all="ignore")
def coded_errors(function: Function, y: Column, sigma: Column) -> Column:
    """Known errors of y, carried through its transform to first order."""
    values, errors = as_floats(y, y.name), as_floats(sigma, sigma.name)
    if function is np.log:
        rate = 1 / values
    else:
        # Well within sigma, over which the transform must be nearly straight anyway.
        step = np.clip(errors / 1000, 1e-9 * abs(values), _STEP * abs(values))
        low, high = (values + side * np.where(step > 0, step, errors / 1000) for side in (-1, 1))
        rate = (apply(function, high) - apply(function, low)) / (high - low)
    # Where y has a fault of its own, or sigma, that is the one to report.
    is_sound = np.isfinite(apply(function, values + 0 * errors)) & (errors > 0)
    if (has_none := is_sound & ~(abs(np.log(abs(rate))) < np.inf)).any():
        at = np.broadcast_to(values, has_none.shape)[has_none][0]
        raise ValueError(f"sigma cannot pass through y's transform, which has no slope at {at:g}")
    return sigma._replace(values=np.where(is_sound, errors * abs(rate), errors))


class Curve(NamedTuple):
    """What the straightened line does not know."""

    model: str | Transforms
    x: Variable  # as they were given
    y: Variable
    span: Span | None  # of x, if that was transformed and this is a single fit

    def merged(self, later: "Curve") -> "Curve":
        span = None
        if self.span and later.span:
            ends = sorted(map(tuple, [*self.span, *later.span]))
            span = [ends[0], ends[-1]]
        variables = common_variable(self.x, later.x), common_variable(self.y, later.y)
        return Curve(self.model, *variables, span)
