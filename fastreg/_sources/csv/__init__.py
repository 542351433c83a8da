"""Reads the named columns of CSV files with DuckDB, leaving nothing to its guessing.

In the order in which a file passes through them, the modules are:

file      `CsvFile`, the caller's settings.
text      Checks the bytes, and gives DuckDB a path to UTF-8 text.
cells     The file as an SQL table of text cells, and helpers for SQL about cells.
header    Finds the delimiter, the header, comments and rows of units.
formats   Detects what a column holds; `numbers` and `dates` define the formats.
query     The SQL that casts the named columns, and reports each row that it cannot.
reader    Runs that query, and improves the plan or raises an error for such a row.
missing   Applies the caller's markers for a missing value, and looks for codes such as -999.
keys      Gives the keys of groups a type, once all of them are known.
"""
