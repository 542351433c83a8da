"""Turns numbers into text, tables and plots. It is handed values, and never a result object.

report      `Report`, the formatting of numbers, and the pieces of a summary.
markup      A report as HTML, LaTeX or Markdown.
comparison  The table of several models side by side.
workings    The textbook calculation of a line.
export      Data frames.
datasets    xarray Datasets.
plots/      Everything that is drawn with Matplotlib.

Only `report` is loaded by `import fastreg`.
"""
