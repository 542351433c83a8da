# The Python object that holds a model's Form. See form.pyx.
cimport cython

from .layout cimport Form


@cython.final
cdef class ModelForm:
    cdef Form form
    cdef const double[::1] epsilons
    cdef const double[:, ::1] tick_pairs

    cdef int check(self, const double[:, ::1] y_states, const double[:, ::1] x_states,
                   Py_ssize_t fits, bint may_share) except -1
