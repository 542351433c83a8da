"""The replacements for SciPy, NumPy, `statistics` and scikit-learn, on the awkward values."""

from functools import partial

import numpy as np
import pandas as pd
import scipy.sparse

from fastreg import compat
from fastreg.sklearn import LinearRegression

from .awkward import ARRAYS, LISTS, MATRICES, SCALARS, SERIES, VECTORS
from .questions import again
from .small import X, Y, note_all, w, x, y


def whole(result):
    """SciPy's results have fields beyond those that they unpack to."""
    extra = getattr(result, "intercept_stderr", None)
    return type(result).__name__, tuple(result), extra, repr(result)


def learnt(X, y, weights=None, model=None, **settings):
    model = model or LinearRegression(**settings)
    assert model.fit(X, y, weights) is model
    return dict(sorted(vars(model).items()))


def used(X, y):
    model = again(LinearRegression().fit(X, y))
    return model.predict(X), model.score(X, y), repr(model)


def fitted_on_names():
    return LinearRegression().fit(MATRICES["frame"](X), y)


STATISTICS = {
    "x": lambda a: compat.linear_regression(a(x), y.tolist()),
    "y": lambda a: compat.linear_regression(x.tolist(), a(y)),
    "both": lambda a: compat.linear_regression(a(x), a(y)),
    "proportional": lambda a: compat.linear_regression(a(x), a(y), proportional=True),
    "correlation": lambda a: compat.correlation(a(x), a(y)),
    "ranked": lambda a: compat.correlation(a(x), y.tolist(), method="ranked"),
    "linregress": lambda a: whole(compat.linregress(a(x), a(y))),
    "linregress, omit": lambda a: whole(compat.linregress(x, a(y), "less", nan_policy="omit")),
    "pearsonr": lambda a: whole(compat.pearsonr(a(x), a(y))),
    "polyfit": lambda a: compat.polyfit(x, a(y), 2),
}
MATRIX = {
    "X": lambda a: learnt(a(X), y),
    "X, no intercept": lambda a: learnt(a(X), y.astype("f4"), fit_intercept=False),
    "X, weights": lambda a: learnt(a(X), y, w),
    "Y": lambda a: learnt(X, a(Y)),
    "refitted": lambda a: learnt(a(X), y, model=fitted_on_names()),
    "used": lambda a: used(a(X), y),
    "linregress": lambda a: whole(compat.linregress(x[:, None], a(Y))),
    "pearsonr": lambda a: whole(compat.pearsonr(a(X), Y, alternative="greater")),
    "polyfit": lambda a: compat.polyfit(x, a(Y), 1, cov=True),
}
VECTOR = {
    "y": lambda a: learnt(X, a(y)),
    "weights": lambda a: learnt(X, y, a(w)),
}
OTHERS = {
    "positive": lambda: learnt(X, y, positive=True),
    "tol": lambda: learnt(X, y, tol=1e-3),
    "n_jobs": lambda: learnt(X, y, n_jobs=2, copy_X=False),
    "sparse": lambda: learnt(scipy.sparse.csr_array(X), y),
    "f4": lambda: learnt(X.astype("f4"), y.astype("f4"), w.astype("f4")),
    "exact": lambda: learnt(X.round(), X.round() @ [1, 2, 3]),
    "bad fit_intercept": lambda: learnt(X, y, fit_intercept="yes"),
    "fit_intercept of 1": lambda: learnt(X, y, fit_intercept=1),
    "fit_intercept of NumPy": lambda: learnt(X, y, fit_intercept=np.False_),
    "bad n_jobs": lambda: learnt(X, y, n_jobs="all"),
    "bad copy_X": lambda: learnt(X, y, copy_X=None),
    "bad tol": lambda: learnt(X, y, tol=-1),
    "bad positive": lambda: learnt(X, y, positive=0),
    "Series misaligned": lambda: learnt(pd.DataFrame(X), pd.Series(y)[::-1]),
    "unfitted": lambda: LinearRegression().predict(X),
    "names forgotten": lambda: fitted_on_names().predict(X),
    "parameters": lambda: LinearRegression().get_params(),
    "polyfit w": lambda: compat.polyfit(x, y, 3, w=w, cov="unscaled"),
    "polyfit full": lambda: compat.polyfit(x, y, 1, full=True),
    "polyfit 0": lambda: compat.polyfit(x, y, 0),
    "polyfit -1": lambda: compat.polyfit(x, y, -1),
    "polyfit offset": lambda: compat.polyfit(x + 1e6, y, 3),
    "polyfit f4": lambda: compat.polyfit(x.astype("f4"), y.astype("f4"), 1),
    "linregress keepdims": lambda: whole(compat.linregress(X.T, Y.T, axis=1, keepdims=True)),
    "linregress flat": lambda: whole(compat.linregress(X, Y, axis=None)),
    "linregress alternative": lambda: compat.linregress(x, y, "both"),
    "pearsonr interval": lambda: tuple(compat.pearsonr(x, y).confidence_interval()),
    "correlation method": lambda: compat.correlation(x, y, method="other"),
    "proportional of 1": lambda: compat.linear_regression([1, 2], [3, 5], proportional=1),
    "exact lists": lambda: compat.linear_regression([1, 2, 3], [3, 5, 7]),
}


def note_others(sheet):
    for name, call in OTHERS.items():
        sheet.note(name, call)


POLYFIT = {
    "x": lambda a: compat.polyfit(a(x), y, 1),
    "y": lambda a: compat.polyfit(x, a(y), 1),
    "w": lambda a: compat.polyfit(x, y, 1, w=a(w)),
    "cov": lambda a: compat.polyfit(a(x), a(y), 1, cov=True),
    "linregress, raise": lambda a: whole(compat.linregress(a(x), y, nan_policy="raise")),
}


def cases():
    few_lists = {name: LISTS[name] for name in ("floats", "ints", "bools", "one None", "texts")}
    # NumPy is handed what it cannot scale, and LAPACK then prints its complaints.
    noisy = ("NaN", "NaN in f4", "all NaN", "inf", "all zero", "small", "1e308", "one None")
    scalable = {name: make for name, make in (ARRAYS | few_lists).items() if name not in noisy}
    for family, calls, values in [
        ("compat", STATISTICS, VECTORS),
        ("polyfit", POLYFIT, scalable),
        ("sklearn matrix", MATRIX, MATRICES),
        ("sklearn vector", VECTOR, ARRAYS | SERIES | SCALARS | few_lists),
    ]:
        for name, make in values.items():
            yield f"{family}/{name}", partial(note_all, calls, make)
    yield "compat/other calls", note_others
