# The base class of the jobs that fit many models. See many_models.pyx.
from ..model.aggregate cimport Aggregator
from ..model.float64_solver cimport Float64Solver
from ..model.form cimport ModelForm
from ..model.layout cimport Form
from ..model.model_store cimport ModelStore, States
from ..read.blocks cimport BlockReader
from ..runtime.jobs cimport Job
from ..runtime.scratch cimport Arena


# One thread's memory for fitting models, in float64 or by the general path.
cdef struct Fitter:
    Aggregator aggregator
    Float64Solver solver
    States states


cdef class ModelsJob(Job):
    cdef ModelForm model
    cdef list sources
    cdef size_t[::1] addresses  # the address of each Source, for use without the GIL
    cdef Py_ssize_t rows, series
    cdef ModelStore store  # None unless the job solves models

    cdef void bind(self, BlockReader* reader, Py_ssize_t series) noexcept nogil


cdef void alloc_fitter(Fitter* fitter, Arena* arena, const Form* form, Py_ssize_t max_rows,
                       void* job) noexcept nogil
