"""Converts whatever the user holds into columns that the core can read, and groups rows by key.

column      `Column`: an argument's values, with its mask, labels, time zone and unit.
adapters/   All that is particular to NumPy, pandas, Polars, PyArrow, xarray, Dask, pint or astropy.
convert     `as_column` and `unwrap`, through which every argument passes, and `stack_columns`.
objects     Python objects, such as decimals and dates, as typed arrays.
pieces      `Pieces`, the values of a column that lie in several arrays; and `Positions`.
labels      Compares row labels, and looks up columns by name.
categories  Text and categorical predictors, as codes and levels.
keys        `key_columns`, which encodes keys of any type as integers.
text        Encodes keys of text as their ranks.
distinct    Finds the distinct values among integers or floats.
factorize   `factorize`, which finds the distinct keys and each row's group.
dask_inputs Finds Dask collections among the arguments, and computes them together.
dask_tiles  Builds Dask arrays with one task for each tile.
"""
