"""Which of the stored numbers each field and method of a result needs, for `only=`.

A member that is not listed needs them all. `tests/results/test_only.py` holds every member of every
result to the one that stores everything.
"""

from ..._model.spec import FitSpec
from ..._model.terms import Terms

# The columns of a `LineArray`.
_OF_EVERY_LINE = "tag effective unit"
_SUMS = "slope sxx sse"
_LINE_NEEDS = {
    "n n_effective status df_residual df_inference autocorrelation lags n_clusters vif": "",
    "slope derivative": "slope",
    "intercept": "intercept",
    "x_mean": "x_mean x_mean_lo",
    "y_mean": "y_mean y_mean_lo",
    "sxx": "sxx",
    "sse residual_std chi_squared chi_squared_p_value": "sse",
    "r r_squared adj_r_squared sxy syy slope_stderr t_statistic p_value": _SUMS,
    "predict residuals": f"{_SUMS} x_mean y_mean slope_lo x_mean_lo y_mean_lo",
}

# The `numbers` of a `ModelArray`.
_OF_EVERY_MODEL = "status effective unit y_exponent weight_exponent exponents x_exponent"
_OF_EVERY_MODEL += " omitted absorbed effects"
_MODEL_NEEDS = {
    "n n_effective status df_residual df_inference autocorrelation lags n_clusters dropped": "n",
    "coef intercept": "estimates",
    "derivative": "slopes nodes",
    "y_mean": "y_mean",
    "sse residual_std chi_squared chi_squared_p_value": "n sse",
    "r_squared adj_r_squared syy": "n explained sse syy",
    "predict residuals": "n sse weight slopes slopes_lo y_mean y_mean_lo pivot pivot_lo nodes",
}


def numbers_needed(spec: FitSpec, terms: Terms) -> frozenset[str] | None:
    """Return the names of the numbers that `only` needs, or None if it needs them all."""
    if (only := spec.only) is None:
        return None
    is_line = terms.kind == "line"
    table = _LINE_NEEDS if is_line else _MODEL_NEEDS
    needs = {member: own for members, own in table.items() for member in members.split()}
    if terms.curve:
        needs |= {"a": needs["intercept"], "b": needs["slope"], "derivative": needs["predict"]}
    if terms.kind == "multiple":
        needs["derivative"] = needs["coef"]
    if not only <= needs.keys():
        return None
    common = _OF_EVERY_LINE if is_line else _OF_EVERY_MODEL
    names = set(" ".join([common, *map(needs.__getitem__, only)]).split())
    if "slope" in names and terms.ticks:  # A slope is converted to `per` in double-double.
        names.add("slope_lo")
    if names & {"estimates", "slopes"} and not terms.degree:  # Both are derived from these.
        names.add("scaled_estimates")
    if terms.drops_columns:  # These show which columns were left out, and why.
        names |= {"n", "slope_directions", "pivot"}
    if spec.covariance.kind == "sigma":  # The mean of ln σ is found when a fit is selected.
        names.add("n")
    return frozenset(names)
