# Making the record of any model from smaller ones, down to those of single rows.
from libc.math cimport fabs, sqrt

from ..arith.double_double cimport DD, dd, shifted, two_product
from ..arith.moments cimport Margin, Moments, margins_of, merge, merge_moments
from ..arith.scaling cimport safe_exponent
from ..runtime.scratch cimport Arena, carve
from .basis cimport basis_of_row, share_basis
from .gather cimport basis_of, record_bytes
from .layout cimport Form


cdef void carve_merger(Merger* merger, Arena* arena, const Form* form) noexcept nogil:
    merger.form, merger.size = form, record_bytes(form)
    merger.merged = <Margin*>carve(arena, (form.predictors + 1) * sizeof(Margin))
    merger.gaps = <DD*>carve(arena, (form.predictors + 1) * sizeof(DD))
    merger.spare = <Moments*>carve(arena, merger.size if form.degree else 0)


cdef void merge_part(const Merger* merger, Moments* total, const Moments* part) noexcept nogil:
    cdef const Form* form = merger.form
    if form.degree and part.n and total.n:
        part = copy_record(merger, part, merger.spare)
        share_basis(form, total, basis_of(form, total), merger.spare, basis_of(form, part))
    elif form.degree and part.n:
        basis_of(form, total)[0] = basis_of(form, part)[0]
    if form.predictors == 1:
        merge(total, part)
    else:
        merge_moments(total, part, form.predictors + 1, merger.merged, merger.gaps)


cdef void record_of_row(const Merger* merger, const double* hi, const double* lo, Py_ssize_t pitch,
                        double weight, double factor, Moments* m) noexcept nogil:
    """Its values lie `pitch` apart, and `lo` may be NULL. It weighs weight * factor."""
    cdef const Form* form = merger.form
    cdef Margin* margin
    cdef Py_ssize_t j
    cdef DD value
    copy_record(merger, NULL, m)
    m.n, m.weight_exponent = 1, safe_exponent(weight)
    m.weight = two_product(shifted(weight, -m.weight_exponent), factor)
    for j in range(form.stored + 1):
        value = dd(hi[j * pitch], lo[j * pitch] if lo != NULL else 0)
        if form.degree and j == 0:
            basis_of_row(form, value, sqrt(weight) * sqrt(factor), basis_of(form, m), m)
            continue
        margin = &margins_of(m)[j + form.predictors - form.stored]
        margin.low, margin.high, margin.exponent = value, value, safe_exponent(fabs(value.hi))
        margin.base = shifted(value.hi, -margin.exponent)
        margin.rest.hi = shifted(value.lo, -margin.exponent)
