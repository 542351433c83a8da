# Where the jobs that solve models put them. See model_store.pyx.
cimport cython
from libc.stdint cimport uint8_t

from ..runtime.scratch cimport Arena, alloc_doubles
from ..simd.kernels cimport Models
from .form cimport ModelForm
from .layout cimport Form


# One thread's memory for a model between its solve and its store.
cdef struct States:
    double* y
    double* x
    double* spare


@cython.final
cdef class ModelStore:
    cdef ModelForm model
    cdef Models columns
    cdef uint8_t[:, ::1] entries  # a StoredEntry in each row
    cdef double[:, ::1] y_states, x_states  # None unless the store is complete
    cdef list blocks
    cdef Py_ssize_t size, entry_count, y_entry_count
    cdef bint is_complete, shares_x

    cdef int check(self, ModelForm model, Py_ssize_t fits, bint may_share) except -1
    cdef void put(self, Py_ssize_t index, const States* states) noexcept nogil
    cdef void put_shared(self, const States* states) noexcept nogil


cdef inline void alloc_states(States* states, Arena* arena, const Form* form) noexcept nogil:
    """Allocate one model's states from an arena."""
    states.y = alloc_doubles(arena, form.y_state_size)
    states.x = alloc_doubles(arena, form.x_state_size)
    states.spare = alloc_doubles(arena, form.predictors)
