"""Utilities that know nothing about regression, and that every other folder may import.

errors          `FitError`, `Status` and warnings.
options         The keywords that all fits share, and checks of simple arguments.
extras          Imports optional packages, and checks their versions.
machine         The CPUs, memory and vector instructions that this process may use.
pool            The thread pool.
blas            Keeps BLAS's own threads out of that pool's way.
time_units      Units of time, and how a column of times counts.
double_double   Numbers that are held as the sum of two floats.
"""
