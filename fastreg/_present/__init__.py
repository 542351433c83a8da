"""Turns numbers into text, tables and plots. It is handed values, and never a result object.

report        `Report`, the formatting of numbers, and the pieces of a summary.
markup        A report as HTML, LaTeX or Markdown.
comparison    The table of several models side by side.
workings      The textbook calculation of a line.
export        Data frames and xarray Datasets.
plot          Plots of fits, residuals, diagnostics and rolling coefficients.
plot_labels   What a plot is told about a fit, and the equation in its legend.
plot_axes     Axis scales, points and the legend, in Matplotlib.

Only `report` is loaded by `import fastreg`.
"""
