# Building any model's moments by merging smaller ones, down to the moments of single rows.
from libc.math cimport fabs, sqrt

from ..arith.double_double cimport DD, dd, fast_ldexp, two_product
from ..arith.moments cimport Marginal, Moments, marginals_of, merge, merge_moments
from ..arith.scaling cimport scaling_exponent
from ..runtime.scratch cimport Arena, arena_alloc
from .aggregate cimport basis_of, model_moments_bytes
from .basis cimport basis_of_row, rebase_to_common_basis
from .layout cimport Form


cdef void alloc_merger(Merger* merger, Arena* arena, const Form* form) noexcept nogil:
    """Allocate a merger's scratch memory from an arena."""
    merger.form, merger.size = form, model_moments_bytes(form)
    merger.merged = <Marginal*>arena_alloc(arena, (form.predictors + 1) * sizeof(Marginal))
    merger.deltas = <DD*>arena_alloc(arena, (form.predictors + 1) * sizeof(DD))
    merger.spare = <Moments*>arena_alloc(arena, merger.size if form.degree else 0)


cdef void merge_part(const Merger* merger, Moments* total, const Moments* part) noexcept nogil:
    """Merge `part` into `total`. Polynomials are first converted to a common basis."""
    cdef const Form* form = merger.form
    if form.degree and part.n and total.n:
        part = copy_moments(merger, part, merger.spare)
        rebase_to_common_basis(form, total, basis_of(form, total), merger.spare,
                               basis_of(form, part))
    elif form.degree and part.n:
        basis_of(form, total)[0] = basis_of(form, part)[0]
    if form.predictors == 1:
        merge(total, part)
    else:
        merge_moments(total, part, form.predictors + 1, merger.merged, merger.deltas)


cdef void moments_of_row(const Merger* merger, const double* hi, const double* lo, Py_ssize_t pitch,
                         double weight, double factor, Moments* m) noexcept nogil:
    """Write to m the moments of one row, whose weight is weight * factor.

    Its predictors and y lie `pitch` apart in `hi` and `lo`, and `lo` may be NULL.
    """
    cdef const Form* form = merger.form
    cdef Marginal* marginal
    cdef Py_ssize_t j
    cdef DD value
    copy_moments(merger, NULL, m)
    m.n, m.weight_exponent = 1, scaling_exponent(weight)
    m.weight = two_product(fast_ldexp(weight, -m.weight_exponent), factor)
    for j in range(form.stored + 1):
        value = dd(hi[j * pitch], lo[j * pitch] if lo != NULL else 0)
        if form.degree and j == 0:
            basis_of_row(form, value, sqrt(weight) * sqrt(factor), basis_of(form, m), m)
            continue
        marginal = &marginals_of(m)[j + form.predictors - form.stored]
        marginal.low = value
        marginal.high = value
        marginal.exponent = scaling_exponent(fabs(value.hi))
        marginal.base = fast_ldexp(value.hi, -marginal.exponent)
        marginal.rest.hi = fast_ldexp(value.lo, -marginal.exponent)
