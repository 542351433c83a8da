"""A trend for each pixel of a model run, and the run without it. Nothing is read until the end."""

import dask.array as da
import netCDF4  # noqa: F401 (xarray writes with it)
import numpy as np
import xarray as xr

import fastreg

time = xr.date_range("1950", periods=840, freq="MS", calendar="360_day", use_cftime=True)
lat = np.linspace(-80, 80, 40)
warming = np.arange(840)[:, None, None] / 120 * (0.1 + 0.3 * (lat[:, None] / 80) ** 2)
values = 288 + warming + da.random.default_rng(0).normal(size=(840, 40, 60), chunks=(840, 10, 60))
cube = xr.DataArray(
    values, {"time": time, "lat": lat}, ("time", "lat", "lon"), attrs={"units": "K"}
)

fits = fastreg.fit(cube.time, cube, axis="time", per="decade", cov="AR1")
result = fits.to_xarray()[["slope", "slope_stderr", "p_value", "n_effective"]]
result["detrended"] = fits.residuals(cube.time, cube)
result.to_netcdf("trends.nc")

with xr.open_dataset("trends.nc") as saved:
    for where in (0, 80):
        slope = saved.slope.sel(lat=where, method="nearest").mean().item()
        print(f"At {where}°: {slope:.2f} {saved.slope.units}")
