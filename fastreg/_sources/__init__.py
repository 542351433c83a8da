"""The one driver, and where rows come from: memory, files, streams and Dask."""
