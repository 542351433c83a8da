"""The transforms of x and y that make a curve a straight line."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from .._base import pool
from .._data.column import Column, position
from .._data.convert import as_floats
from .variables import Floats, ValueRange, Variable, common_variable

Function = Callable[[Floats], Any]
_STEP = 6e-6  # the cube root of float64's rounding, which is best for a central difference
_VALUES_PER_PART = 1 << 17
_SHOWN_AS = {"log": "ln", "<lambda>": "f"}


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
    """Return the transforms of a named model, or check those of the user's own."""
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


def transformed_name(function: Function | None, label: str) -> str:
    """Return the name of a variable after a transform, such as "ln(x)"."""
    if function is None:
        return label
    if function is np.reciprocal:
        return f"(1/{label})"
    name = getattr(function, "__name__", "f")
    return f"{_SHOWN_AS.get(name, name)}({label})"


@np.errstate(all="ignore")
def apply_transform(function: Function | None, values: Any) -> Any:
    """Return `function(values)` as float64 of the same shape, or the values if it is None."""
    if function is None:
        return values
    # A function that works in place must not reach the caller's array.
    given = values if isinstance(function, np.ufunc) else np.array(values)
    try:
        result = as_floats(function(given), "a transform's result")
    except TypeError as error:
        raise TypeError(
            f"the model's {transformed_name(function, '…')} must map an array to an array of "
            f"numbers, as np.log does: {error}"
        ) from error
    if result.shape != np.shape(values):
        raise ValueError(f"a transform turned shape {np.shape(values)} into {result.shape}")
    return result


def check_inverse(transforms: Transforms, y: Column) -> None:
    """Raise unless `y_inverse` undoes `y` at both ends of the range of a transformed y."""
    values = y.values
    finite = np.isfinite(values)
    low = np.min(values, initial=np.inf, where=finite)
    high = np.max(values, initial=-np.inf, where=finite)
    for value in filter(np.isfinite, (low, high)):
        original = apply_transform(transforms.y_inverse, np.array([value]))
        back = apply_transform(transforms.y, original)[0]
        if not np.isclose(back, value, rtol=1e-6):
            raise ValueError(
                f"model.y_inverse does not undo model.y: {value:g} comes back as {back:g}"
            )


def _transform_and_check(
    function: Function, values: Floats, workers: int | None
) -> tuple[Floats, bool]:
    """Return `function(values)`, and whether all of those and of the values are finite.

    One of NumPy's own functions takes a large array in parts, which threads share.
    """
    parts = values.size // _VALUES_PER_PART
    is_numpys = isinstance(function, np.ufunc) and "d->d" in function.types
    if parts < 2 or not (is_numpys and values.flags.forc):
        result = apply_transform(function, values)
        return result, bool(np.isfinite(values).all() and np.isfinite(result).all())
    result = np.empty_like(values)
    given, out, ufunc = values.ravel("K"), result.ravel("K"), cast(np.ufunc, function)

    def transform(part: slice) -> bool:
        with np.errstate(all="ignore"):
            are_finite = np.isfinite(ufunc(given[part], out=out[part])).all()
        return bool(are_finite and (ufunc is np.log or np.isfinite(given[part]).all()))

    threads = pool.thread_count(values.size, workers)
    return result, all(pool.map_in_threads(transform, pool.row_ranges(out.size, parts), threads))


def transform_column(
    function: Function | None,
    column: Column,
    skipped: bool | NDArray[np.bool_] = False,
    refuses: bool = True,
    workers: int | None = None,
) -> Column:
    """Return the transformed column. Missing and infinite values stay, for the fit to handle.

    A value outside the function's domain raises if `refuses` is set, unless `skipped` is true for
    its row. Otherwise it becomes infinite.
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
    result, are_finite = _transform_and_check(function, values, workers)
    if not are_finite:
        finite = np.isfinite(values)
        outside = np.broadcast_to(finite & ~np.isfinite(result) & np.logical_not(skipped), shape)
        if refuses and outside.any():
            at = int(outside.argmax())
            raise ValueError(
                f"{column.name} is {np.broadcast_to(values, shape).flat[at]:g} at "
                f"{position(at, shape, column.first_row)}, outside the domain of "
                f"{transformed_name(function, column.name)}"
            )
        result = np.where(finite, np.where(np.isnan(result), np.inf, result), values)
    label = transformed_name(function, column.label or column.name)
    values = np.broadcast_to(result, shape)
    return column._replace(values=values, label=label, unit=None, noted_unit=None)


@np.errstate(all="ignore")
def transform_sigma(function: Function, y: Column, sigma: Column) -> Column:
    """Return the known errors of y after its transform f, to first order: sigma × |f'(y)|."""
    values, errors = as_floats(y, y.name), as_floats(sigma, sigma.name)
    # Where y or sigma is itself invalid, sigma is left as it is, so that the fit reports that.
    if function is np.log:
        relative = np.asarray(errors / values)
        np.copyto(relative, errors, where=~((values > 0) & (values < np.inf) & (errors > 0)))
        return sigma.with_values(relative)
    is_valid = np.isfinite(apply_transform(function, values + 0 * errors)) & (errors > 0)
    # The step is well within sigma, over which the transform must be nearly straight anyway.
    step = np.clip(errors / 1000, 1e-9 * abs(values), _STEP * abs(values))
    low, high = (values + side * np.where(step > 0, step, errors / 1000) for side in (-1, 1))
    rate = (apply_transform(function, high) - apply_transform(function, low)) / (high - low)
    lacks_slope = is_valid & ((rate == 0) | ~np.isfinite(rate))
    if lacks_slope.any():
        at = np.broadcast_to(values, lacks_slope.shape)[lacks_slope][0]
        raise ValueError(f"sigma cannot pass through y's transform, which has no slope at {at:g}")
    return sigma.with_values(np.where(is_valid, errors * abs(rate), errors))


class Curve(NamedTuple):
    """What a curve's fit needs besides the line through the transformed variables."""

    model: str | Transforms
    x: Variable  # before the transform
    y: Variable
    span: ValueRange | None  # the range of x, if that was transformed and this is a single fit

    def merged(self, later: "Curve") -> "Curve":
        """Return the description of the rows of both curves together."""
        span = None
        if self.span and later.span:
            ends = sorted(map(tuple, [*self.span, *later.span]))
            span = [ends[0], ends[-1]]
        variables = common_variable(self.x, later.x), common_variable(self.y, later.y)
        return Curve(self.model, *variables, span)
