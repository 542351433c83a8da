"""HAC errors whose lags count the times in `on`, which on a panel are Driscoll and Kraay's."""

import pickle

import numpy as np
import pytest
from dummies import assert_same_fit
from pytest import approx, importorskip
from sandwich import assert_errors, exact_errors

import fastreg
from fastreg import FitError, Status, fit, fit_multiple

N = 80
RNG = np.random.default_rng(9)
TIME, FIRM = RNG.integers(0, 12, N) ** 2, np.arange(N) % 4
X, Z, NOISE = RNG.standard_normal((3, N))
Y, W = X - Z + NOISE + np.sin(TIME), RNG.integers(1, 5, N)
DATES = np.datetime64("2024-01-01") + TIME.astype("m8[D]")
TABLE = {"x": X, "z": Z, "y": Y, "date": DATES, "firm": FIRM}


@pytest.mark.parametrize("lags", [0, 1, 5, 11])
@pytest.mark.parametrize("weights", [None, W], ids=["plain", "weighted"])
def test_against_the_formula(weights, lags):
    model = fit_multiple(np.c_[X + 1e9, Z], Y, weights=weights, cov="HAC", lags=lags, on=TIME)
    assert_errors(model, exact_errors([X + 1e9, Z], Y, weights, cov="HAC", lags=lags, on=TIME))
    line = pickle.loads(pickle.dumps(fit(X, Y, weights=weights, cov="HAC", lags=lags, on=DATES)))
    assert_errors(line, exact_errors([X], Y, weights, cov="HAC", lags=lags, on=TIME))
    assert (line.lags, line.df_inference, line.n_clusters) == (lags, 11, None)


def test_against_statsmodels():
    sm = importorskip("statsmodels.api")
    options = {"time": np.unique(TIME, return_inverse=True)[1], "maxlags": 2}
    wanted = sm.OLS(Y, sm.add_constant(X)).fit(
        cov_type="hac-groupsum", cov_kwds=options, use_t=True
    )
    line = fit(X, Y, cov="HAC", on=TIME)
    assert line.lags == 2 and line.slope_stderr == approx(wanted.bse[1], rel=1e-11)


def test_distinct_times_in_any_order_give_newey_and_west():
    order = RNG.permutation(N)
    days = np.datetime64("2024-01-01") + np.arange(N).astype("m8[D]")
    shuffled = fit(days[order], Y[order], cov="HAC", on=days[order])
    assert_same_fit(shuffled, fit(days, Y, cov="HAC"))


def test_a_time_whose_rows_are_all_missing_is_not_counted():
    is_kept = TIME != 25
    wanted = fit(X[is_kept], Y[is_kept], cov="HAC", on=TIME[is_kept])
    for y, time in ((np.where(is_kept, Y, np.nan), TIME), (Y, np.where(is_kept, TIME, np.nan))):
        assert_same_fit(fit(X, y, cov="HAC", on=time, nan_policy="omit"), wanted)
    with pytest.raises(ValueError, match="on has a missing key"):
        fit(X, Y, cov="HAC", on=time)


def test_groups_and_series_have_their_own_times_and_lags():
    group, ys = np.where(TIME < 9, 0, 1 + (TIME > 9)), np.c_[Y, np.where(TIME > 60, np.nan, Z)]
    fits = fit(X, ys, by=group, cov="HAC", on=TIME, nan_policy="omit")
    assert fits.lags.tolist() == [[1, 1], [1, 1], [2, 1]]
    assert fits.status[1].tolist() == [Status.TOO_FEW_CLUSTERS] * 2
    for k in (0, 2):
        for own, y in zip(fits[k], ys[group == k].T, strict=True):
            keywords = {"cov": "HAC", "on": TIME[group == k], "nan_policy": "omit"}
            assert_same_fit(own, fit(X[group == k], y, **keywords))
    each = fastreg.fit_groups(X, Y, group, cov="HAC", on=TIME).for_key(np.r_[2, np.nan])
    assert each.df_inference.tolist() == [7, 0]


def test_sources_and_reports(tmp_path):
    pd, dd = importorskip("pandas"), importorskip("dask.dataframe")
    importorskip("duckdb"), importorskip("formulaic")
    frame, keywords = pd.DataFrame(TABLE), {"cov": "HAC", "on": "date", "absorb": "firm"}
    frame.to_csv(tmp_path / "f.csv", index=False)
    wanted = fit_multiple(X, Y, cov="HAC", on=TIME, absorb=FIRM)
    periods = frame.assign(date=pd.PeriodIndex(frame.date, freq="D"))
    for data in (periods, tmp_path / "f.csv", dd.from_pandas(frame, npartitions=3)):
        assert_same_fit(fit_multiple("x", "y", data=data, **keywords), wanted)
    model = fastreg.fit_formula("y ~ x | firm", frame, cov="HAC", on="date")
    assert_same_fit(model, wanted)
    for text in (model.summary(), fastreg.compare([model])):
        assert "HAC (Driscoll and Kraay) over the times in date, 2 lags" in text
    assert "clustered" not in text
    indexed = frame.set_index(["firm", "date"])
    assert_same_fit(fit(indexed.x, indexed.y, cov="HAC", on="date"), fit(X, Y, cov="HAC", on=TIME))


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"lags": 12}, FitError, "lags is 12, but must be less than the 12 times"),
        ({"on": 0 * TIME}, FitError, "at least 2 distinct times"),
        ({"cov": "HC1"}, ValueError, 'on needs window= or halflife=, or else cov="HAC"'),
        ({"on": np.c_[TIME, TIME]}, ValueError, "on must be 1-D"),
        ({"on": np.array(["May", "June"])[FIRM % 2]}, (TypeError, ValueError), "on "),
    ],
)
def test_refusals(keywords, error, message):
    with pytest.raises(error, match=message):
        fit(X, Y, **{"cov": "HAC", "on": TIME} | keywords)


def test_a_lag_needs_the_rows_in_the_order_of_the_times():
    importorskip("formulaic")
    data = TABLE | {"date": np.where(np.arange(N) == 9, np.nan, np.arange(N) // 4)}
    keywords = {"cov": "HAC", "on": "date", "nan_policy": "omit"}
    assert fastreg.fit_formula("y ~ lag(x) | firm", data, **keywords).n == N - 5
    backwards = {name: values[::-1] for name, values in data.items()}
    for keys, table in ("| firm", backwards), ("", data), ("| date + firm", data):
        with pytest.raises(ValueError, match="the times in on repeat or fall"):
            fastreg.fit_formula(f"y ~ lag(x) {keys}", table, **keywords)
