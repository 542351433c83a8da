# The merge of any model's moments. See merging.pyx.
from libc.string cimport memcpy, memset

from ..arith.double_double cimport DD
from ..arith.moments cimport Marginal, Moments
from ..runtime.scratch cimport Arena
from .layout cimport Form


# One thread's scratch memory for merging a model's moments.
cdef struct Merger:
    const Form* form
    size_t size  # of the model's moments, in bytes
    Marginal* merged
    DD* deltas
    Moments* spare  # for a polynomial, a copy whose basis can be changed


cdef void alloc_merger(Merger* merger, Arena* arena, const Form* form) noexcept nogil
cdef void merge_part(const Merger* merger, Moments* total, const Moments* part) noexcept nogil
cdef void moments_of_row(const Merger* merger, const double* hi, const double* lo, Py_ssize_t pitch,
                         double weight, double factor, Moments* m) noexcept nogil


cdef inline Moments* copy_moments(const Merger* merger, const Moments* m, void* out) noexcept nogil:
    """Copy moments to `out`, and return it. If m is NULL, write the moments of no rows."""
    return <Moments*>(memset(out, 0, merger.size) if m == NULL else memcpy(out, m, merger.size))
