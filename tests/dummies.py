"""Fixed effects the slow way, as indicator columns that the exact oracles can take."""

import numpy as np


def without_singletons(keys, is_used=True):
    """Return which rows are left once every row that has a key to itself has gone."""
    kept = np.broadcast_to(is_used, len(keys[0])).copy()
    while True:
        is_alone = np.any([((key == key[:, None]) & kept).sum(axis=1) == 1 for key in keys], axis=0)
        if not (is_alone & kept).any():
            return kept
        kept &= ~is_alone


def indicators(keys):
    """Return linearly independent indicator columns that span those of all the keys' levels."""
    chosen = []
    for column in (key == level for key in keys for level in np.unique(key)):
        if np.linalg.matrix_rank(np.array([*chosen, column], float)) > len(chosen):
            chosen.append(column)
    return chosen


def assert_same_fit(ours, theirs, tolerance=1e-10, columns=slice(None)):
    """Compare a fit, or these of its coefficients, with one that was made another way."""
    assert (ours.n, ours.status, ours.df_residual) == (theirs.n, theirs.status, theirs.df_residual)
    names = ["sse", "r_squared", "adj_r_squared", "p_value", "aic", "bic", "df_inference"]
    pairs = [(getattr(ours, name), getattr(theirs, name), name) for name in names]
    if hasattr(ours, "coef"):
        names = "coef", "coef_stderr", "p_values"
        pairs += [(getattr(ours, name)[columns], getattr(theirs, name), name) for name in names]
    else:
        pairs += [(getattr(ours, k), getattr(theirs, k), k) for k in ("slope", "slope_stderr")]
    for found, wanted, name in pairs:
        np.testing.assert_allclose(found, wanted, rtol=tolerance, err_msg=name)
