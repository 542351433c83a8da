"""CSV files, read by DuckDB without guessing."""
