from libc.string cimport memcpy, memset

from ..arith.double_double cimport DD
from ..arith.moments cimport Marginal, Moments
from ..runtime.scratch cimport Arena
from .layout cimport Form


cdef struct Merger:
    const Form* form
    size_t size  # of a record
    Marginal* merged
    DD* deltas
    Moments* spare


cdef void alloc_merger(Merger* merger, Arena* arena, const Form* form) noexcept nogil
cdef void merge_part(const Merger* merger, Moments* total, const Moments* part) noexcept nogil
cdef void moments_of_row(const Merger* merger, const double* hi, const double* lo, Py_ssize_t pitch,
                         double weight, double factor, Moments* m) noexcept nogil


cdef inline Moments* copy_moments(const Merger* merger, const Moments* m, void* out) noexcept nogil:
    """Without `m`, that of no rows."""
    return <Moments*>(memset(out, 0, merger.size) if m == NULL else memcpy(out, m, merger.size))
