"""Detrends a cube that is ten times the memory of its cluster, from Zarr to Zarr.

It needs Linux, and 30 GB of temporary disk.
"""

import os
import shutil
import time
from pathlib import Path
from unittest.mock import patch

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from distributed import Client
from targets import verdict

import fastreg

WORKERS, LIMIT = 2, 500_000_000  # bytes each; a worker that passes it is killed
SHAPE = 1250, 1000, 1000
TIME = xr.date_range("1850", periods=SHAPE[0], freq="MS", calendar="noleap", use_cftime=True)


@pytest.mark.parametrize("chunks", [(1250, 10, 200), (2, 1000, 1000)], ids=["series", "steps"])
def test_detrending_under_a_memory_cap(chunks, tmp_path, report):
    # Within the test, since workers cannot import this module.
    def logged(block, log, block_id=None):
        with open(log, "a") as file:
            print(block_id, file=file)
        return block

    def peak_memory():
        status = Path("/proc/self/status").read_text()
        return 1024 * int(status.partition("VmHWM:")[2].split()[0])

    source, log, target = (tmp_path / name for name in ("in.zarr", "reads", "out.zarr"))
    raw = {"compressors": None}
    values = da.random.default_rng(0).random(SHAPE, chunks=chunks)
    values = xr.DataArray(values, {"time": TIME}, ("time", "lat", "lon"), "tas")
    values.to_zarr(source, consolidated=False, encoding={"tas": raw})
    cluster = {"n_workers": WORKERS, "threads_per_worker": 1, "memory_limit": LIMIT}
    # A local cluster sets OMP_NUM_THREADS here too, which would hold later benchmarks to 1 thread.
    with (
        patch.dict(os.environ),
        Client(**cluster, dashboard_address=None, local_directory=tmp_path) as client,
    ):
        cube = xr.open_zarr(source, consolidated=False).tas
        series = cube[:, -1, -1].values
        cube.data = cube.data.map_blocks(logged, log, meta=np.empty((0, 0, 0)))
        start = time.perf_counter()
        fits = fastreg.fit(cube.time, cube, axis="time", per="decade")
        out = fits.to_xarray()[["slope", "p_value"]].assign(left=fits.residuals(cube.time, cube))
        out.to_zarr(target, consolidated=False, encoding={"left": raw})
        seconds, peak = time.perf_counter() - start, max(client.run(peak_memory).values())
    days = np.array([(date - TIME[0]).days for date in TIME])
    left = xr.open_zarr(target, consolidated=False).left[:, -1, -1].values
    assert left == pytest.approx(series - np.polyval(np.polyfit(days, series, 1), days))
    reads = len(log.read_text().splitlines()) / cube.data.npartitions
    shutil.rmtree(tmp_path)
    size = cube.nbytes / (WORKERS * LIMIT)
    report(f"{cube.nbytes / 1e9:g} GB in {seconds:.0f} s: {size:g} × the cluster's memory")
    report(f"a worker's peak is {peak / 1e6:.0f} MB of {LIMIT / 1e6:.0f}: {verdict(peak < LIMIT)}")
    report(f"each block of the source is read {reads:g} times; target 1: {verdict(reads == 1)}")
