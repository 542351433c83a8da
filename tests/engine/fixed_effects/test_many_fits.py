"""Fixed effects in many fits, each of which must be what its own rows give alone."""

import pickle

import numpy as np
import pytest
from dummies import assert_same_fit
from pytest import approx, importorskip

from fastreg import Status, fit_multiple
from fastreg._engine.fixed_effects import series

N = 240
RNG = np.random.default_rng(12)
DAY, STOCK, SECTOR = RNG.integers(0, [[3], [9], [4]], (3, N))
STOCK[:3], SECTOR[(DAY == 1) & (SECTOR == 2)] = (20, 21, 22), 3
X = RNG.standard_normal((N, 2)) * 10.0 ** (40 * DAY[:, None]) + [1e9, 0]
YS = RNG.standard_normal((N, 3)) + (STOCK + SECTOR)[:, None]
YS[RNG.integers(0, N, 9), RNG.integers(1, 3, 9)] = np.nan
Y, W = YS[:, 0], RNG.integers(1, 4, N)
KEYS = {"one key": [STOCK], "two keys": [SECTOR, STOCK], "three": [STOCK, SECTOR, np.arange(N) % 2]}
ERRORS = {
    "classical": {},
    "weights": {"weights": W},
    "sigma": {"sigma": W},
    "counts": {"counts": W, "cov": "HC2"},
    "HC3": {"cov": "HC3", "weights": W},
    "HAC": {"cov": "HAC"},
    "over times": {"cov": "HAC", "on": np.arange(N) % 11},
    "nested": {"cluster": STOCK},
    "nested in one fit": {"cluster": np.where(DAY, np.arange(N) % 7, STOCK)},
}


def alone(rows, y, keys, keywords, x=X):
    own = {name: value[rows] if np.ndim(value) else value for name, value in keywords.items()}
    keys = [key[rows] for key in keys]
    return fit_multiple(x[rows], y[rows], absorb=keys, nan_policy="omit", **own)


@pytest.mark.parametrize("errors", ERRORS)
@pytest.mark.parametrize("keys", KEYS)
def test_groups(keys, errors):
    fits = fit_multiple(X, Y, by=DAY, absorb=KEYS[keys], **ERRORS[errors])
    for day, own in enumerate(fits):
        assert_same_fit(own, wanted := alone(day == DAY, Y, KEYS[keys], ERRORS[errors]))
        assert own.intercept == approx(wanted.intercept, rel=1e-10)


@pytest.mark.parametrize("errors", ["classical", "sigma", "counts", "HAC", "nested"])
@pytest.mark.parametrize("keys", ["one key", "two keys"])
@pytest.mark.parametrize("batch", [1, 1 << 22], ids=["apart", "stacked"])
def test_several_y(monkeypatch, batch, keys, errors):
    monkeypatch.setattr(series, "_VALUES_PER_BATCH", batch)
    x, keys, keywords = X / 10.0 ** (40 * DAY[:, None]), KEYS[keys], ERRORS[errors]
    fits = fit_multiple(x, YS, axis=0, absorb=keys, nan_policy="omit", **keywords)
    grouped = fit_multiple(x, YS, by=DAY, absorb=keys, nan_policy="omit", **keywords)
    assert (fits.shape, grouped.shape) == ((3,), (3, 3))
    residuals = fits.residuals(x, YS, absorb=keys if keys[1:] else keys[0])
    for k, y in enumerate(YS.T):
        assert_same_fit(fits[k], wanted := alone(slice(None), y, keys, keywords, x))
        assert residuals[:, k] == approx(wanted.residuals(x, y, absorb=keys), abs=1e-9, nan_ok=True)
        assert_same_fit(grouped[2 - k // 2, k], alone(2 - k // 2 == DAY, y, keys, keywords, x))


@pytest.mark.parametrize("keys", [["sector"], ["sector", "stock"]])
def test_each_row_is_predicted_by_its_own_fit_and_effects(keys):
    data = {"a": X[:, 0], "b": X[:, 1], "y": Y, "day": DAY, "sector": SECTOR, "stock": STOCK}
    fits = fit_multiple(["a", "b"], "y", data=data, by="day", absorb=keys)
    fits, columns = pickle.loads(pickle.dumps(fits)), [data[key] for key in keys]
    predicted = fits.predict(data=data)
    for day in range(3):
        rows = day == DAY
        wanted = alone(rows, Y, columns, {})
        own = wanted.predict(X[rows], absorb=[key[rows] for key in columns])
        assert predicted[rows] == approx(own, abs=1e-9, nan_ok=True)
        one = pickle.loads(pickle.dumps(fits.for_key(day)))
        assert one.predict(data=data)[rows] == approx(own, abs=1e-9, nan_ok=True)
        ours, theirs = (
            f.intercepts if not keys[1:] else next(iter(f.intercepts.values()))
            for f in (one, wanted)
        )
        assert ours == approx(theirs, rel=1e-9)
    lacking = fits.predict(data=data | {"sector": np.full(N, 2)})
    assert np.isnan(lacking[DAY == 1]).all() and np.isfinite(lacking[3:][DAY[3:] == 0]).all()
    only = fit_multiple(["a", "b"], "y", data=data, by="day", absorb=keys, only="predict")
    assert only.predict(data=data) == approx(predicted, nan_ok=True)


def test_the_intercepts_and_bands_of_groups():
    fits = fit_multiple(X, Y, by=DAY, absorb=SECTOR, weights=W)
    assert fits.absorbed_keys.tolist() == [0, 1, 2, 3] and fits[1].absorbed_keys.tolist() == [
        0,
        1,
        3,
    ]
    assert np.argwhere(np.isnan(fits.intercepts)).tolist() == [[1, 2]]
    assert "Fixed effects for key, whose" in fits.summary() and "key (3)" in fits[1].summary()
    rows, each = DAY == 2, fits.for_key(DAY)
    wanted = alone(rows, Y, [SECTOR], {"weights": W})
    band = each.confidence_band(X, absorb=SECTOR).high[rows]
    assert band == approx(wanted.confidence_band(X[rows], absorb=SECTOR[rows]).high)
    distances = each.influence(X, Y, absorb=SECTOR, weights=W).cooks_distance[rows]
    own = wanted.influence(X[rows], Y[rows], absorb=SECTOR[rows], weights=W[rows])
    assert distances == approx(own.cooks_distance)


@pytest.mark.parametrize("keys", ["one key", "two keys"])
def test_one_fit_fails_alone(keys):
    day, keys = np.r_[3, 3, 3, DAY[3:]], KEYS[keys]
    x = np.c_[X[:, 0], np.where(day == 0, STOCK / 7, X[:, 1])]
    y = np.where((day == 1) & (STOCK == 1), np.nan, Y)
    fits = fit_multiple(x, y, by=day, absorb=keys, nan_policy="propagate", cov="HC1")
    failures = [Status.DEPENDENT_COLUMNS, Status.MISSING_VALUES, Status.OK, Status.TOO_FEW_ROWS]
    assert fits.status.tolist() == failures
    assert_same_fit(fits[2], alone(day == 2, y, keys, {"cov": "HC1"}, x))
    dropping = fit_multiple(x, Y, by=day, absorb=keys, collinear="drop", cov="HC1")
    assert np.argwhere(dropping.dropped).tolist() == [[0, 1]]
    assert_same_fit(dropping[0], alone(day == 0, Y, keys, {"cov": "HC1"}, x[:, :1]), columns=[0])
    short = fit_multiple(X, Y, by=DAY, absorb=keys, min_periods=int(np.bincount(DAY).max()) - 3)
    assert {*short.status.tolist()} == {Status.OK, Status.TOO_FEW_ROWS}


def test_an_error_names_the_row_as_it_was_given():
    row, column = np.argwhere(np.isnan(YS))[0]
    with pytest.raises(ValueError, match=rf"missing value .* at index \({row}, {column}\)"):
        fit_multiple(X, YS, axis=0, absorb=STOCK)


def test_frames_cubes_and_ordered_keys():
    pd, xr = importorskip("pandas"), importorskip("xarray")
    names = np.array(["oil", "gas", "coal", "wind"])
    sector = pd.Categorical(names[SECTOR], names, ordered=True)
    day = pd.Categorical(names[DAY], names[::-1], ordered=True)
    frame = pd.DataFrame({"x": X[:, 1], "y": Y, "z": -Y, "day": day, "sector": sector})
    fits = fit_multiple(["x"], ["y", "z"], data=frame, by="day", absorb="sector")
    wanted = fit_multiple(X[:, 1], Y, by=DAY, absorb=SECTOR)
    assert fits.keys.tolist() == ["coal", "gas", "oil"] and fits.absorbed_keys.tolist() == [*names]
    assert fits.intercepts[::-1, 1] == approx(-wanted.intercepts, nan_ok=True)
    assert fits.predict(data=frame)["y"].to_numpy() == approx(
        wanted.for_key(DAY).predict(X[:, 1], absorb=SECTOR)
    )
    cube = xr.DataArray(np.stack([Y, -Y, 2 * Y, Y]).reshape(2, 2, N), dims=["lat", "lon", "time"])
    x, key = (xr.DataArray(own, dims="time") for own in (X[:, 1], SECTOR))
    importorskip("dask.array")
    maps = fit_multiple({"x": x}, cube.chunk(lat=1), axis="time", absorb=key).to_xarray()
    slope = fit_multiple(X[:, 1], Y, absorb=SECTOR).coef[0]
    assert maps.coef.sel(term="x").to_numpy() == approx(slope * np.array([[1, -1], [2, 1]]))
