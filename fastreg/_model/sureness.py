"""The third of a fit's choices: how sure it is."""

from numbers import Real
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from .._base.options import as_integer, check_choice

Cov = Literal["classical", "HC0", "HC1", "HC2", "HC3", "HAC", "cluster"]
_COVS = get_args(Cov)

ONE_OR_THE_OTHER = "sigma sets the weights, to 1 / sigma²; pass one or the other"


class CovarianceType(NamedTuple):
    """Cluster keys are not here, nor a sigma for each row: they are among the inputs."""

    kind: str = "classical"  # as `cov`, or "sigma"
    lags: int | None = None
    sigma: float | None = None  # if it is one for all the rows

    @property
    def is_robust(self) -> bool:
        """It then needs a second pass over the rows."""
        return self.kind not in ("classical", "sigma")

    @property
    def keyword(self) -> str:
        return f"{self.kind}=" if self.kind in ("cluster", "sigma") else f"cov={self.kind!r}"


CLASSICAL = CovarianceType()


def how_sure(
    cov: str, lags: Any, cluster: Any, sigma: Any, weights: Any
) -> tuple[CovarianceType, Any]:
    """And what takes the place of the weights among the inputs."""
    check_choice("cov", cov, _COVS)
    if cov == "classical" and lags is cluster is sigma is None:
        return CLASSICAL, weights
    if lags is not None:
        if cov != "HAC":
            raise ValueError('lags needs cov="HAC"')
        if (lags := as_integer("lags", lags)) < 0:
            raise ValueError(f"lags must be 0 or more, not {lags}")
    if cluster is None and cov == "cluster":
        raise ValueError('cov="cluster" needs the keys, as cluster=')
    if cluster is not None and cov not in ("classical", "cluster"):
        raise ValueError(f"cluster= chooses a covariance of its own; leave out cov={cov!r}")
    sure = CovarianceType(cov if cluster is None else "cluster", lags)
    if sigma is None:
        return sure, weights
    if weights is not None:
        raise ValueError(ONE_OR_THE_OTHER)
    if sure.is_robust:
        raise ValueError(
            f"sigma takes y's errors as known, but {sure.keyword} estimates them; for both, "
            "pass weights=1 / sigma**2 instead"
        )
    if isinstance(sigma, Real) and not isinstance(sigma, np.timedelta64):
        return CovarianceType("sigma", sigma=float(sigma)), None
    return CovarianceType("sigma"), sigma
