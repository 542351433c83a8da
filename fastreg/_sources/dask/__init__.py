"""Fits Dask collections where their chunks lie, so that only aggregates or solved fits travel.

`rows.py` merges aggregates over chunks of rows. `blocks.py` fits the series of an N-D array block
by block.
"""
