"""Describes what is fitted, without fitting it.

spec          `FitSpec`, the whole request.
inputs        The arguments that have a value for each row, as the caller gave them.
observations  The predictors, y and the weights, once they are columns.
broadcasting  Brings those columns to one shape, by position or by the names of xarray's dimensions.
methods       The methods other than least squares, and what each of them reports.
window        Rolling, expanding and decaying windows, and the times that they are measured along.
terms         `Terms`, which describes a finished fit. The next five are its parts.
variables     One variable's name and units.
factors       A categorical predictor's levels and indicator columns.
transforms    The functions that make a curve a straight line.
formula/      Formulas such as "y ~ a + np.log(b)".
remembered    What a fit keeps of its arguments.
positions     What it keeps of the rows' positions, if those were x.
layout        How an array of fits is arranged and labelled.
key_lookup    Finds a key or a column's name in a layout.
"""
