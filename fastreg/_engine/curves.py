"""A curve's columns, straightened for the line's kernels."""

from typing import Any

from .._base import pool
from .._base.options import Options
from .._core import LineJob
from .._model.observations import Observations
from .._model.transforms import Curve, Transforms, as_transforms, check_inverse, coded, coded_errors
from .._model.variables import Span, Variable
from .records import as_records, record_state


def straightened(
    model: str | Transforms, observed: Observations, is_single: bool, options: Options
) -> tuple[Observations, Curve]:
    """Among many fits, a value outside the domain counts as infinite, and spoils only its own."""
    transforms, (x, *_), y = as_transforms(model), observed.xs, observed.y
    masked: Any = False
    for column in observed.columns:
        if column.omitted is not None:
            masked = masked | column.omitted
    refuses = is_single or options.nan_policy == "raise"
    straight = observed._replace(
        xs=[coded(transforms.x, x, masked, refuses)], y=coded(transforms.y, y, masked, refuses)
    )
    if transforms.y and observed.weights and observed.weights.is_sigma:
        straight = straight._replace(weights=coded_errors(transforms.y, y, observed.weights))
    if transforms.y and not isinstance(model, str):
        check_inverse(transforms, straight.y)
    span = _span(observed, options) if is_single and transforms.x else None
    return straight, Curve(model, Variable.of(x), Variable.of(y), span)


def _span(observed: Observations, options: Options) -> Span:
    """A transform of x need not be monotonic, so the range of x is that of the plain line."""
    job = LineJob(*observed.line_sources())
    pool.run(job, options.workers)
    x = record_state(as_records(job.moments()), 2)["margins"][0]
    return [(x[end]["hi"], x[end]["lo"]) for end in ("low", "high")]
