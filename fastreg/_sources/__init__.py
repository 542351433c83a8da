"""Where rows come from: memory, streams, CSV and Parquet files, and Dask.

`select.py` chooses the `RowSource` for a request, and runs the pipeline on it. A new kind of source
is a subclass of `ChunkedSource`, in `chunks.py`, with a `reduce` method.
"""
