"""What a plot is told of a fit of one x."""

from typing import TYPE_CHECKING, Any, Literal

from .._base.errors import Status
from .._input.variables import Context
from .._present.report import number

if TYPE_CHECKING:
    from .._present.plot import Subject

Band = Literal["confidence", "prediction"] | None


def plot_subject(fit: Any, context: Context, r_squared_note: str = "") -> "Subject":
    from .._present.plot import Subject

    bands = {"confidence": fit.confidence_band, "prediction": fit.prediction_band}
    quality = f"R² = {number(fit.r_squared, 4)}{r_squared_note}"
    return Subject(
        context,
        fit._equation(),
        quality,
        Status(fit._fit_status),
        fit._x_range(),
        fit.predict,
        bands,
    )
