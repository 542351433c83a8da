"""The storage of solved fits. It holds few numbers, and derives the rest when they are read.

fit_array    `Solved`, which is what a result needs of any storage; and `FitArray`, the base of
             every array of fits, with indexing and concatenation.
line_array   Many lines. A single line is the core's `Solution`.
reordered    Lines of windows, put back lazily into the order of the input.
model_array  Multiple and polynomial regressions, one or many.
model_output The memory that the core solves models into.
needs        Which stored numbers each member of a result needs, for `only=`.
error_array  Standard errors that are robust, or that come from a known sigma.
method_array What a method other than least squares gives beside its lines.
"""
