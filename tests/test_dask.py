"""Dask collections, on a cluster of worker processes on loopback."""

import os

import awkward
import numpy as np
import pytest
from awkward import assert_same
from oracle import assert_contract, exact_line
from pytest import approx

from fastreg import fit, fit_groups, fit_multiple

dask, da, dd, distributed, pd = map(
    pytest.importorskip, ["dask", "dask.array", "dask.dataframe", "distributed", "pandas"]
)
# A cluster that is shut down, or loses a worker, leaves sockets to the garbage collector.
pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
X, Y = awkward.case("epoch ns, straight", 5000)
FRAME = pd.DataFrame(
    {"x": X, "y": Y, "row": range(5000), "z": np.cos(X % 97), "key": (X % 7).astype(str)}
)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, processes=True, **options
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(params=["cluster", "threads"])
def scheduler(request):
    chosen = request.getfixturevalue("client").get if request.param == "cluster" else "threads"
    with dask.config.set(scheduler=chosen):
        yield


@pytest.mark.usefixtures("scheduler")
def test_dataframes(capsys):
    frame = dd.from_pandas(FRAME, npartitions=20)
    kept = FRAME[FRAME.row >= 600]
    data = frame[frame.row >= 600]  # which leaves some partitions empty
    assert_contract(fit("x", "y", data=data, progress=True), exact_line(kept.x, kept.y))
    assert "100%" in capsys.readouterr().err
    assert_contract(fit(data.x, data.y), exact_line(kept.x, kept.y))
    fits = fit_groups("x", "y", "key", data=data)
    assert_same(fits, fit_groups("x", "y", "key", data=kept), 1e-10)
    assert fits.to_frame()["key"].tolist() == list("0123456")
    model, wanted = (fit_multiple(["x", "z"], "y", data=table) for table in (data, kept))
    assert model.coef_stderr == approx(wanted.coef_stderr, rel=1e-12, abs=0)


@pytest.mark.usefixtures("scheduler")
def test_arrays():
    x, y = da.from_array(X, 700), da.from_array(Y, 333)
    w = awkward.weights("uniform", 5000)
    assert_contract(fit(x, y, weights=w), exact_line(X, Y, w))
    y = y.rechunk(700)
    assert_contract(fit(x[y > 1e16], y[y > 1e16]), exact_line(X[Y > 1e16], Y[Y > 1e16]))
    matrix = da.from_array(np.c_[FRAME.z, w], (900, 1))
    assert fit_multiple(matrix, y).coef == approx(fit_multiple(np.c_[FRAME.z, w], Y).coef)
    cube = np.random.default_rng(0).normal(size=(6, 20, 5))
    assert_same(fit(X[:20], da.from_array(cube, (4, 7, 2)), axis=1), fit(X[:20], cube, axis=1))
    assert_same(fit(X[:20], da.from_array(cube, (4, 20, 2)), axis=1), fit(X[:20], cube, axis=1))


def test_errors():
    data = dd.from_pandas(FRAME.assign(y=FRAME.y.where(FRAME.index != 2503)), npartitions=2)
    with pytest.raises(
        ValueError, match=r"in partition 1: y \(column 'y'\) has a missing .* row 3"
    ):
        fit("x", "y", data=data)
    with pytest.raises(ValueError, match="the columns of data are 'x', 'y'"):
        fit("x", "v", data=data)
    with pytest.raises(ValueError, match="rows do not match: 5000 and 4999"):
        fit(da.from_array(X), Y[1:])


def test_rows_never_travel_to_the_client(client):
    class StaysPut(np.ndarray):
        def __reduce_ex__(self, protocol):
            raise AssertionError("rows were sent")

    x = da.arange(10**6, chunks=10**5).map_blocks(
        lambda rows: rows.view(StaysPut), meta=np.array([0])
    )
    with dask.config.set(scheduler=client.get):
        assert fit(x, x).slope == 1


def test_a_worker_lost_mid_run(client, tmp_path):
    marker = str(tmp_path / "died")

    def partition(number):
        if number == 11 and not os.path.exists(marker):
            os.mkdir(marker)
            os._exit(1)
        return rows[250 * number :][:250]

    rows = FRAME
    with dask.config.set(scheduler=client.get):
        line = fit("x", "y", data=dd.from_map(partition, range(20), meta=FRAME[:0]))
    assert os.path.exists(marker)
    assert_contract(line, exact_line(X, Y))
