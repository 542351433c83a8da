"""Dask collections, on a cluster of worker processes on loopback."""

import os
import tempfile
from contextlib import contextmanager

import awkward
import numpy as np
import pytest
from awkward import assert_same
from oracle import assert_contract, exact_line
from pytest import approx

import fastreg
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


@contextmanager
def on(client):
    with (
        client.as_current(),
        dask.config.set({"scheduler": "distributed", "dataframe.shuffle.method": "p2p"}),
    ):
        yield


@pytest.fixture(params=["cluster", "threads"])
def scheduler(request):
    is_cluster = request.param == "cluster"
    with (
        on(request.getfixturevalue("client"))
        if is_cluster
        else dask.config.set(scheduler="threads")
    ):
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
    with on(client):
        assert fit(x, x).slope == 1


def test_a_worker_lost_mid_run(client, tmp_path):
    marker = str(tmp_path / "died")

    def partition(number):
        if number == 11 and not os.path.exists(marker):
            os.mkdir(marker)
            os._exit(1)
        return rows[250 * number :][:250]

    rows = FRAME
    with on(client):
        line = fit("x", "y", data=dd.from_map(partition, range(20), meta=FRAME[:0]))
    assert os.path.exists(marker)
    client.wait_for_workers(2, timeout=60)
    assert_contract(line, exact_line(X, Y))


def counted_source(folder):
    """y = 2x in six partitions, each of which leaves a file whenever it is read."""
    folder.mkdir()

    def partition(number):
        os.close(tempfile.mkstemp(dir=folder)[0])
        i = np.arange(500 * number, 500 * number + 500)
        return pd.DataFrame({"k": i % 700, "g": i % 3, "x": np.sqrt(i), "y": 2 * np.sqrt(i)})

    meta = pd.DataFrame({"k": [0], "g": [0], "x": [0.0], "y": [0.0]})[:0]
    return dd.from_map(partition, range(6), meta=meta)


def merged(frame, _):
    return frame.merge(dd.from_pandas(pd.DataFrame({"k": range(700), "w": 1.0}), npartitions=4))


def through_parquet(frame, folder):
    frame.to_parquet(folder / "rows")
    return merged(dd.read_parquet(folder / "rows"), folder)


STEPS = {
    "merge": merged,
    "shuffle": lambda frame, _: frame.shuffle("k"),
    "parquet": through_parquet,
}
CALLS = [
    lambda d: fit(d.x, d.y, weights=d.k + 1).slope,
    lambda d: fit_groups(d.x, d.y, [d.g, d.k > 9]).slope,
    lambda d: fit_multiple({"x": d.x, "k": d.k}, d.y).coef[0],
    lambda d: fit_multiple(d[["x", "k"]], d.y).coef[0],
    lambda d: fastreg.fit_polynomial(d.x, d.y, 2).coef[0],
    lambda d: fastreg.compat.linregress(d.x, d.y).slope,
    lambda d: 2 + fastreg.Line(intercept=0, slope=2).residuals(d.x, d.y),
]


@pytest.mark.usefixtures("scheduler")
@pytest.mark.parametrize("step", STEPS)
def test_columns_of_one_frame_are_computed_together(tmp_path, step):
    frame = STEPS[step](counted_source(tmp_path / "reads"), tmp_path)
    for call in CALLS:
        before = len(os.listdir(tmp_path / "reads"))
        assert call(frame) == approx(2, rel=1e-13, abs=0)
        # A cluster may still hold the partitions from the last call.
        assert 6 <= len(os.listdir(tmp_path / "reads")) <= before + 6


@pytest.mark.usefixtures("scheduler")
def test_rows_in_an_unknown_order_are_not_paired(tmp_path):
    source = counted_source(tmp_path / "reads")
    d, other = merged(source, None), source.shuffle("g")
    for call in (
        lambda: fit(d.x, other.y),
        lambda: fit(d.x.to_dask_array(), d.y.to_dask_array()),
        lambda: fit(np.arange(3000), d.y),
        lambda: fit(np.arange(3000), d.y.to_dask_array()),
        lambda: fit(np.arange(3000), d[["x", "y"]].to_dask_array(), axis=0),
        lambda: fastreg.fit_polynomial(np.arange(3000), d.y, 1),
        lambda: fit_groups([1, 2], [1, 2], [0, 0]).for_key(d.g),
    ):
        with pytest.raises(ValueError, match="not known to be in the same order"):
            call()
    both = d[["x", "y"]].to_dask_array()
    assert fit(both[:, 0], both[:, 1]).slope == 2


def test_arrays_share_their_source():
    reads = []

    def noise(block):
        reads.append(len(block))
        return np.random.default_rng().normal(size=block.shape)  # different every time

    x = da.zeros((40, 2), chunks=(10, 2)).map_blocks(noise, meta=np.empty((0, 0)))
    for call in (
        lambda: fit(x[:, 0], 2 * x[:, 0]),
        lambda: fit(x, 2 * x, axis=0),
        lambda: fastreg.fit_rolling(x, 2 * x, 40)[-1],
    ):
        reads.clear()
        assert np.all(call().slope == 2) and sum(reads) == 40


@pytest.mark.parametrize("axis", [0, 1])
def test_chunks_of_unknown_size(axis):
    values = np.random.default_rng(0).normal(size=(30, 5))
    y, kept = da.from_array(values, (7, 2)), values[values[:, 0] > 0]
    y = y[y[:, 0] > 0]
    x = np.arange(kept.shape[axis])
    wanted = [float(exact_line(x, series).slope) for series in np.moveaxis(kept, axis, 1)]
    assert fit(x, y, axis=axis).slope == approx(wanted, rel=1e-11, abs=0)
    assert fit(y, 3 * y, axis=axis).slope == approx(3)
    assert fit(kept, 3 * y, axis=axis).slope == approx(3)


def test_a_masked_cube_beside_rows_in_memory():
    y = np.ma.masked_equal(np.c_[[0, 1, 2, 3, -9999, 5.0], 1:7], -9999)
    x = pd.Series([None, 1, 2, 3, 4, 5], dtype="Int64")
    fits = fit(x, da.from_array(y, (4, 1)), axis=0, nan_policy="omit")
    assert (fits.slope.tolist(), fits.n.tolist()) == ([1, 1], [4, 5])


def test_arguments_that_the_optimiser_would_plan_apart(tmp_path):
    source = counted_source(tmp_path / "reads")
    source.assign(**dict.fromkeys("abcdef", 0.0)).to_parquet(tmp_path / "rows", write_index=False)
    rows = dd.read_parquet(tmp_path / "rows")
    for d in (rows, merged(rows, None)):
        assert fit(d.map_partitions(lambda part: part.x), d.y).slope == 2
        assert not fit("x", "y", data=d).residuals(d, d.y).any()
    indexed = source.set_index("x", divisions=[0.0, 20.0, 60.0])
    assert fit(indexed.index, indexed.y).slope == 2
    days = dd.from_pandas(FRAME.set_axis(pd.date_range("2000", periods=5000)), npartitions=3)
    assert len(fit_groups(days.x, days.y, days.index.year)) == 14


def test_separate_frames_need_an_index_that_tells_rows_apart():
    x, y = (dd.from_pandas(FRAME[name], npartitions=3) for name in "xy")
    assert_contract(fit(x, y), exact_line(X, Y))
    x, y = (dd.from_pandas(FRAME[name].set_axis(FRAME.row // 2), npartitions=3) for name in "xy")
    with pytest.raises(ValueError, match="repeat a label"):
        fit(x, y)


def test_a_matrix_of_keys():
    keys = np.c_[X % 2, X % 3]
    fits = fit_groups(X, Y, da.from_array(keys, (900, 1)))
    assert fits.n.tolist() == np.unique(keys, axis=0, return_counts=True)[1].tolist()
