"""A fit's choices: what is fitted, over which rows, and which of those go together."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from .._data.convert import as_column, unwrap
from .dimensions import Dimensions
from .factors import Factor, spread
from .inputs import ROLES, is_name, keys_in, names_in
from .observations import Observations, Read, epsilon_of
from .remembered import NOTHING, Remembered
from .sureness import CLASSICAL, CovarianceType
from .terms import Terms
from .transforms import Transforms
from .variables import Context, Variable
from .weight_function import WeightFunction

if TYPE_CHECKING:
    from .window import Window


class Model(NamedTuple):
    kind: str  # as in Terms
    degree: int = 0
    curve: str | Transforms | None = None  # that straightens into the line
    sure: CovarianceType = CLASSICAL
    factors: Sequence[Factor] | None = None  # if they are settled before these rows are seen
    remembered: Remembered = NOTHING

    @property
    def is_multiple(self) -> bool:
        return self.kind == "multiple"

    def observed(self, inputs: Sequence[Any], read: Read = as_column) -> Observations:
        x, y, weights = inputs[:3]
        if weights is not None and self.sure.kind == "sigma":
            weights = unwrap(weights, "sigma")
            weights = weights._replace(name=re.sub("^weights", "sigma", weights.name))
        return (Observations.of_multiple if self.is_multiple else Observations.of_line)(
            x, y, weights, read
        )

    def terms(self, observed: Observations, per: str, factors: Sequence[Factor] = ()) -> Terms:
        (x, *_), y, weights = observed
        if self.is_multiple:
            xs = [Variable.of(column, f"x{j}") for j, column in enumerate(observed.xs)]
            library, epsilons = x.library or y.library, [*map(epsilon_of, observed.xs)]
            if factors:
                xs = spread(xs, factors, lambda factor, _: factor.variables())
                epsilons = spread(epsilons, factors, lambda own, _: [0.0] * len(own.indicated))
        else:
            xs, library, epsilons = [Variable.of(x)], y.library or x.library, []
        rest = bool(weights), library, weights.unit if weights else None, self.degree, epsilons
        laid = x.across, x.name == "X", None, factors
        return Terms(self.kind, xs, Variable.of(y), per, *rest, *laid, remembered=self.remembered)


LINE, MULTIPLE = Model("line"), Model("multiple")


class WhichRows(NamedTuple):
    """Group keys are not here: they have a value for each row, so they are among the inputs."""

    axis: Any = None
    window: "Window | None" = None
    dims: Dimensions | None = None  # of xarray input, once it has been laid out


ALL_ROWS = WhichRows()


def which_rows(axis: Any, window: Any, halflife: Any, on: Any, min_periods: Any) -> WhichRows:
    if window is halflife is on is min_periods is None:
        return WhichRows(axis)
    from .window import as_window

    return WhichRows(axis, as_window(window, halflife, on, min_periods))


def inputs_of(
    x: Any, y: Any, weights: Any, by: Any, cluster: Any = None, absorb: Any = None
) -> Sequence[Any]:
    """In the order of ROLES."""
    if cluster is absorb is None:
        return (x, y, weights) if by is None else (x, y, weights, by)
    return x, y, weights, by, None, cluster, absorb


def remembered(
    inputs: Sequence[Any], sure: CovarianceType, rows: WhichRows, data: Any
) -> Remembered:
    weights, is_sigma = inputs[2], sure.kind == "sigma"
    given = dict(zip(ROLES, inputs, strict=False)) | {"on": rows.window and rows.window.on}
    names = {
        role: tuple(map(str, names_in(value) or ()))
        for role, value in given.items()
        if data is not None and value is not None
    }
    if callable(weights):
        weights = WeightFunction(weights, is_sigma)
    else:
        weights = str(weights) if names.get("weights") and is_name(weights) else sure.sigma
    named = tuple(role for role in ("x", "y", "by", "absorb") if names.get(role))
    kept = Remembered(named, weights, is_sigma and weights is not None, names.get("cluster", ()))
    if not rows.window:
        return kept
    by = None if given.get("by") is None else names.get("by", ())
    return kept._replace(on=next(iter(names.get("on", ())), None), by=by)


def check_combination(
    inputs: Sequence[Any], model: Model, rows: WhichRows, intercept: bool
) -> None:
    sure, keys, window = model.sure, keys_in(inputs), rows.window
    moving = window and ("halflife=" if window.decays else "window=")
    if window and (sure.is_robust or (window.decays and sure.kind == "sigma")):
        raise ValueError(f"{sure.keyword} is not supported with {moving}")
    if "absorb" not in keys:
        return
    if other := moving or ("by=" if "by" in keys else "axis=" * (rows.axis is not None)):
        raise ValueError(f"absorb= is not supported with {other}; it is for a single model")
    if not intercept:
        raise ValueError("absorb= gives each key an intercept, so it cannot have intercept=False")


def line_context(observed: Observations, per: str) -> Context:
    """As `LINE.terms(observed, per).context()`, but sooner."""
    (x,), y, weights = observed
    rest = bool(weights), y.library or x.library, weights.unit if weights else None
    return Context.of(Variable.of(x), Variable.of(y), per, *rest)
