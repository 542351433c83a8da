"""Describes what is fitted, without fitting it.

`spec.py` has `FitSpec`, the whole request, and `inputs.py` the arguments that have a value for each
row. `observations.py`, `broadcasting.py` and `dimensions.py` bring those into one shape.
`terms.py`, `factors.py`, `transforms.py` and `formula/` describe a model's columns, and `window.py`
its moving windows. `layout.py` says how an array of fits is arranged and labelled.
"""
