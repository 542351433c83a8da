"""`FitSpec`: a whole request for a fit, checked once.

A fit is three independent choices: the model, the rows that each fit takes (`axis`, `by`, `window`
and `halflife`), and the covariance type. `fit_spec` refuses the combinations that mean nothing.
"""

from collections.abc import Callable, Collection, Sequence
from functools import cache
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

import numpy as np

from .._base.options import WEIGHTS_OR_SIGMA, Cov, Options, as_flag, as_integer, check_choice
from .._data.adapters import is_dict_or_dataset, is_xarray, rank_of
from .._data.convert import as_floats
from .broadcasting import Dimensions, align_dimensions, with_rows_first
from .factors import Factor
from .inputs import Inputs, as_predictor_names, is_name, names_in
from .methods import Method
from .remembered import NOTHING, Remembered, WeightFunction
from .transforms import Transforms

if TYPE_CHECKING:
    from .window import Window

_COVS = get_args(Cov)


class Model(NamedTuple):
    """What is fitted."""

    kind: str  # "line", "multiple" or "polynomial"
    degree: int = 0  # of a polynomial
    curve: str | Transforms | None = None  # the transforms that turn a curve into this line
    method: Method | None = None  # of a line that is not fitted by least squares

    @property
    def is_multiple(self) -> bool:
        return self.kind == "multiple"


LINE, MULTIPLE = Model("line"), Model("multiple")


class CovarianceType(NamedTuple):
    """How the standard errors are estimated. Cluster keys and an array of sigmas are inputs."""

    kind: str = "classical"  # a value of `cov`, or "sigma" if y's errors are known
    lags: int | None = None
    sigma: float | None = None  # the known error, if all the rows share one

    @property
    def is_robust(self) -> bool:
        """Whether it is a sandwich estimator or AR1, which need a second pass over the rows."""
        return self.kind not in ("classical", "sigma")

    @property
    def is_serial(self) -> bool:
        """Whether it takes the rows to be in order of time."""
        return self.kind in ("HAC", "AR1")

    @property
    def keyword(self) -> str:
        """The argument that selected it, as error messages spell it."""
        return f"{self.kind}=" if self.kind in ("cluster", "sigma") else f"cov={self.kind!r}"


CLASSICAL = CovarianceType()


class RowChoice(NamedTuple):
    """The keywords that choose each fit's rows, as they were given. `by` and `on` are inputs."""

    axis: Any = None
    window: Any = None
    halflife: Any = None
    min_periods: Any = None
    center: Any = False
    closed: Any = None


class FitSpec(NamedTuple):
    """Everything that a call asked for. A source passes on a copy with the inputs of each chunk."""

    model: Model
    inputs: Inputs
    options: Options
    covariance: CovarianceType = CLASSICAL
    axis: Any = None
    window: "Window | None" = None
    data: Any = None
    progress: bool = False
    remembered: Remembered = NOTHING
    only: frozenset[str] | None = None  # the fields and methods that the result will offer
    is_ready: bool = False  # the inputs are NumPy arrays, with nothing to look up or align
    has_no_x: bool = False  # x is each row's position
    fewest_rows: int = 0  # min_periods, for fits that are not windows
    # The sources fill in the remaining fields.
    dims: Dimensions | None = None  # those of xarray inputs, once they have been aligned
    factors: Sequence[Factor] | None = None  # levels that several blocks must share
    is_chunk: bool = False  # the inputs hold only some of the rows that will be fitted
    first_row: int = 0  # a chunk's position in its stream
    may_keep_rows: bool = True  # False for a block of fits whose rows are too many altogether

    @property
    def rank(self) -> int:
        """The most dimensions that a variable has. A matrix's axis of predictors is not one."""
        x, y, weights = self.inputs.variables
        if self.model.is_multiple:
            x = max(x.values(), key=rank_of, default=None) if is_dict_or_dataset(x) else None
        return max(map(rank_of, (x, y, weights)))

    def aligned(self) -> "FitSpec":
        """Return the request with xarray's dimensions matched by name, and `axis` as a number.

        `axis` stays None for a single series that has no windows.
        """
        inputs, model, axis = self.inputs, self.model, self.axis
        has_default = _has_default_axis(inputs, self.window)
        is_line = model.kind == "line" and not model.curve
        if axis is not None or has_default or (is_line and inputs.by is None):
            inputs, axis, dims = align_dimensions(inputs, axis, model.is_multiple, has_default)
            return self._replace(inputs=inputs, axis=axis, dims=dims)
        if model.is_multiple and is_xarray(inputs.x):
            return self._replace(inputs=inputs._replace(x=with_rows_first(inputs.x, inputs.y)))
        return self


def fit_spec(
    model: Model,
    inputs: Inputs,
    rows: RowChoice,
    data: Any,
    cov: str,
    lags: Any,
    options: Options,
    progress: bool = False,
    only: Any = None,
) -> FitSpec:
    """Check the arguments of a public function, and return them as one request."""
    is_over_times = isinstance(cov, str) and cov == "HAC"
    axis, moving, fewest = rows.axis, window_of(rows, inputs.on, is_over_times), 0
    if rows.min_periods is not None and not moving:
        fewest = _as_fewest_rows(rows.min_periods, not (axis is inputs.by is None))
    covariance = _covariance_type(cov, lags, inputs)
    if moving or not (inputs.absorb is inputs.counts is None):
        _check_combination(inputs, covariance, moving, options)
    if progress is not False:
        progress = as_flag("progress", progress)
    if only is not None:
        only = _as_member_names(only, not (axis is inputs.by is moving is None))
    if covariance.sigma is not None:
        inputs = inputs._replace(sigma=None)
    if data is not None and model.is_multiple:
        inputs = inputs._replace(x=as_predictor_names(inputs.x))

    remembered, is_function = NOTHING, callable(inputs.weights) or callable(inputs.sigma)
    if data is not None or is_function or covariance.sigma or (moving and inputs.by is not None):
        remembered = remember(inputs, covariance, moving, data)
    if is_function:
        inputs = inputs._replace(weights=None, sigma=None)
    is_ready = data is None and inputs.are_arrays and not isinstance(axis, str)
    if is_ready and axis is None and _has_default_axis(inputs, moving):
        axis = 0
    has_no_x = inputs.x is None and not model.is_multiple
    return FitSpec(
        *(model, inputs, options, covariance, axis, moving, data, progress, remembered, only),
        *(is_ready, has_no_x, fewest),
    )


def _as_fewest_rows(min_periods: object, has_many_fits: bool) -> int:
    """Check the `min_periods` of fits that are not windows."""
    if not has_many_fits:
        raise ValueError(
            "min_periods is for many fits, so it needs axis=, by=, window= or halflife="
        )
    if (fewest := as_integer("min_periods", min_periods)) < 0:
        raise ValueError(f"min_periods must be 0 or more, not {fewest}")
    return min(fewest, 2**62)


def _as_member_names(only: object, has_many_fits: bool) -> frozenset[str]:
    """Check `only`, which is one name or several."""
    names = [only] if isinstance(only, str) else only
    if not (isinstance(names, Collection) and all(isinstance(name, str) for name in names)):
        raise TypeError(f"only must be the name of a field or method, or a list of them: {only!r}")
    if not len(names):
        raise ValueError("only must name at least one field or method")
    if not has_many_fits:
        raise ValueError("only= is for many fits, so it needs axis=, by=, window= or halflife=")
    return frozenset(map(str, names))


def _has_default_axis(inputs: Inputs, window: "Window | None") -> bool:
    """Return whether the fits run along an axis even if none is given, as windows always do."""
    return window is not None or (inputs.by is not None and rank_of(inputs.y) > 1)


def window_of(rows: RowChoice, on: Any, is_hac: bool) -> "Window | None":
    """Return the moving window that these arguments describe, or None if none is given.

    Without a window, only HAC errors have a use for the times `on`.
    """
    _, window, halflife, min_periods, center, closed = rows
    if window is not None or halflife is not None:
        return _window_parser()(window, halflife, on, min_periods, center, closed)
    if on is not None and not is_hac:
        raise ValueError('on needs window= or halflife=, or else cov="HAC"')
    if closed is not None:
        raise ValueError("closed needs window= or halflife=")
    if center is not False and as_flag("center", center):
        raise ValueError("center=True needs window=")
    return None


@cache
def _window_parser() -> Callable[..., "Window"]:
    """Import `as_window` on first use, which keeps `import fastreg` quick."""
    from .window import as_window

    return as_window


def _covariance_type(cov: str, lags: Any, inputs: Inputs) -> CovarianceType:
    """Return the covariance type that `cov`, `lags`, `cluster` and `sigma` select."""
    check_choice("cov", cov, _COVS)
    cluster, sigma = inputs.cluster, inputs.sigma
    if cov == "classical" and lags is cluster is sigma is None:
        return CLASSICAL
    if lags is not None:
        if cov != "HAC":
            raise ValueError('lags needs cov="HAC"')
        if (lags := as_integer("lags", lags)) < 0:
            raise ValueError(f"lags must be 0 or more, not {lags}")
    if cluster is None and cov == "cluster":
        raise ValueError('cov="cluster" needs the keys, as cluster=')
    if cluster is not None and cov not in ("classical", "cluster"):
        raise ValueError(f"cluster= chooses a covariance of its own; leave out cov={cov!r}")
    covariance = CovarianceType(cov if cluster is None else "cluster", lags)
    if sigma is None:
        return covariance
    if inputs.weights is not None:
        raise ValueError(WEIGHTS_OR_SIGMA)
    if covariance.is_robust:
        raise ValueError(
            f"sigma takes y's errors as known, but {covariance.keyword} estimates them; for both, "
            "pass weights=1 / sigma**2 instead"
        )
    if isinstance(sigma, Real) and not isinstance(sigma, np.timedelta64):
        return CovarianceType("sigma", sigma=float(as_floats(sigma, "sigma")))
    return CovarianceType("sigma")


def _check_combination(
    inputs: Inputs, covariance: CovarianceType, window: "Window | None", options: Options
) -> None:
    """Raise a ValueError that names two arguments, if they cannot be used together."""
    if window:
        moving = "halflife=" if window.decays else "window="
        if covariance.is_robust or (window.decays and covariance.kind == "sigma"):
            raise ValueError(f"{covariance.keyword} is not supported with {moving}")
        for role in ("absorb", "counts"):
            if getattr(inputs, role) is not None:
                raise ValueError(f"{role}= is not supported with {moving}")
    if inputs.counts is not None and covariance.is_serial:
        raise ValueError(
            f"counts= is not supported with {covariance.keyword}, since repeated rows have no "
            "order in time"
        )
    if inputs.absorb is None:
        return
    if covariance.kind == "AR1":
        raise ValueError(
            'cov="AR1" is for one series, and so is not supported with absorb=; use cov="HAC", or '
            "cluster by the key"
        )
    if not options.intercept:
        raise ValueError("absorb= gives each key an intercept, so it cannot have intercept=False")


def remember(
    inputs: Inputs, covariance: CovarianceType, window: "Window | None", data: Any
) -> Remembered:
    """Return what a result keeps of the call: the columns it named, and how it was weighted."""
    names: dict[str, tuple[str, ...]] = {}
    if data is not None:
        names = {role: tuple(map(str, names_in(own) or ())) for role, own in inputs.given().items()}
    weights, is_sigma = inputs.weights_or_sigma, covariance.kind == "sigma"
    if callable(weights):
        weights = WeightFunction(weights, is_sigma)
    elif data is not None and is_name(weights):
        weights = str(weights)
    else:
        weights = covariance.sigma
    named = tuple(role for role in ("x", "y", "by", "absorb") if names.get(role))
    clusters = names.get("on" if covariance.kind == "HAC" else "cluster", ())
    kept = Remembered(named, weights, is_sigma and weights is not None, clusters)
    if not window:
        return kept
    by = None if inputs.by is None else names.get("by", ())
    return kept._replace(on=next(iter(names.get("on", ())), None), by=by)
