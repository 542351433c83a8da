from ..model.form cimport ModelForm
from ..model.gather cimport Gatherer
from ..model.layout cimport Form
from ..model.plain cimport PlainSolve
from ..read.blocks cimport BlockReader
from ..runtime.jobs cimport Job
from ..runtime.scratch cimport Arena


cdef struct Fitter:
    Gatherer gatherer
    PlainSolve plain


cdef class ModelsJob(Job):
    cdef ModelForm model
    cdef list sources
    cdef size_t[::1] addresses  # of each Source, for use without the GIL
    cdef Py_ssize_t rows, series
    cdef double[:, ::1] y_states, x_states

    cdef void aim(self, BlockReader* reader, Py_ssize_t series) noexcept nogil


cdef void carve_fitter(Fitter* fitter, Arena* arena, const Form* form, Py_ssize_t most_rows,
                       void* job) noexcept nogil
