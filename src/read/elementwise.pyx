# Applying a function to arrays element by element, whatever their dtypes, masks and strides.
from libc.string cimport memcpy

from ..arith.integers cimport ceil_div
from ..runtime.jobs cimport HUGE_PAGE, Job
from ..runtime.scratch cimport SCRATCH_PADDING, take_scratch
from .columns cimport ColumnSlice, ColumnView, Source, check_sources, column_of_fit, read_column

cdef object FLOAT64

from numpy import dtype
FLOAT64 = dtype(float)

cdef enum:
    MIN_TASKS = 32


cdef class ElementwiseJob(Job):
    """Reads up to three operands as doubles, and has a subclass's `apply` fill the outputs.

    The operands are Sources, and the outputs are one or two float64 arrays. All have one shape, and
    are traversed along their first dimension.
    """

    def __cinit__(self, operands, outputs, *_):
        cdef Source source
        cdef Py_ssize_t k
        self.operands, self.outputs = len(operands), len(outputs)
        if not (0 < self.operands <= MAX_OPERANDS and 0 < self.outputs <= 2
                and all(out.dtype is FLOAT64 and out.flags.behaved for out in outputs)):
            raise ValueError("this needs a few operands, and one or two arrays to fill")
        self.sources = [*operands, *map(Source, outputs)]
        self.rows = self.sources[0].rows
        self.size = self.rows * check_sources([None, *self.sources], len(self.sources) + 1)
        for k, source in enumerate(self.sources):
            self.addresses[k] = <size_t><void*>source
        # Tasks are large, since two threads that touch a fresh page together would both clear it.
        self.per_task = min(max(self.size // MIN_TASKS, 8 * ELEMENT_BLOCK), HUGE_PAGE // 4)
        self.tasks, self.cost = ceil_div(self.size, self.per_task), self.size
        self.scratch_doubles = (2 * MAX_OPERANDS + 4) * (ELEMENT_BLOCK + SCRATCH_PADDING)

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        """Read one task's elements a block at a time, apply the function, and store the results."""
        cdef Py_ssize_t done = task * self.per_task, stop = min(done + self.per_task, self.size)
        cdef Py_ssize_t start, n, i, k
        cdef ColumnView[MAX_OPERANDS + 2] views
        cdef const ColumnView* out
        cdef ColumnSlice[MAX_OPERANDS] operands
        cdef double* buffers[2 * MAX_OPERANDS + 2]
        cdef double* outs[2]
        for k in range(2 * MAX_OPERANDS + 2):
            buffers[k] = take_scratch(&scratch, ELEMENT_BLOCK)
        outs[1] = NULL
        while done < stop:
            start = done % self.rows
            n = min(self.rows - start, stop - done, <Py_ssize_t>ELEMENT_BLOCK)
            for k in range(self.operands + self.outputs):
                views[k] = column_of_fit(<Source><void*>self.addresses[k], done // self.rows)
            for k in range(self.operands):
                operands[k] = read_column(&views[k], start, n, False, buffers[2 * k + 2],
                                          buffers[2 * k + 3], <char*>scratch)
            for k in range(self.outputs):
                out = &views[self.operands + k]
                outs[k] = <double*>out.data + start if out.stride == 8 else buffers[k]
            self.apply(operands, n, outs)
            for k in range(self.outputs):
                out = &views[self.operands + k]
                if out.stride != 8:
                    for i in range(n):
                        memcpy(<char*>out.data + (start + i) * out.stride, outs[k] + i, 8)
            done += n
        return 0

    cdef void apply(self, const ColumnSlice* operands, Py_ssize_t n, double** outs) noexcept nogil:
        """Compute the outputs of n <= ELEMENT_BLOCK elements.

        outs[1] is NULL if there is only one.
        """
