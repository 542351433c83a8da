# Applying a function to arrays element by element, whatever their dtypes, masks and strides.
from libc.string cimport memcmp, memcpy, memset

from ..arith.integers cimport ceil_div, round_up
from ..runtime.jobs cimport HUGE_PAGE, MIN_TASKS, Job
from ..runtime.scratch cimport SCRATCH_PADDING, take_scratch
from ..simd.kernels cimport FR_MAX_LANES, simd
from .columns cimport (
    ColumnSlice, ColumnView, Source, check_sources, column_of_fit, is_native_float64, read_column,
)

cdef object FLOAT64

from numpy import dtype
FLOAT64 = dtype(float)

cdef enum:
    MAX_BLOCK = 1024
    MIN_TASK_SIZE = 4 * MAX_BLOCK
    CACHED_DOUBLES = 1 << 14  # the most that a block's buffers should hold between them


cdef inline Py_ssize_t doubles_in(size_t size) noexcept nogil:
    return ceil_div(<Py_ssize_t>size, sizeof(double))


cdef bint is_column_of_matrix(Source source, Source first, Py_ssize_t index) noexcept:
    """Return whether a source is float64, and lies `index` doubles after the first in each row."""
    return (source is not None and is_native_float64(&source.column)
            and <size_t>source.column.data == <size_t>first.column.data + 8 * index
            and (<size_t>first.column.data | first.column.stride) % 8 == 0
            and not memcmp(source.values.strides, first.values.strides,
                           first.values.ndim * sizeof(Py_ssize_t)))


cdef class ElementwiseJob(Job):
    """Reads its operands as doubles, a block at a time, and has `apply` fill the outputs.

    The operands are Sources or None, and the outputs are float64 arrays. All have one shape, and
    are traversed along their first dimension. A subclass may add to `scratch_doubles`, after any
    call of `plan_blocks`.
    """

    def __cinit__(self, operands, outputs, *_):
        cdef Source source, first = operands[0]
        cdef Py_ssize_t k
        self.operands, self.outputs = len(operands), len(outputs)
        if not (first is not None and 0 < self.outputs <= MAX_OUTPUTS
                and all(out.dtype is FLOAT64 and out.flags.behaved for out in outputs)):
            raise ValueError("this needs an operand, and a few arrays to fill")
        self.sources = [*operands, *map(Source, outputs)]
        given = [None, *filter(None, self.sources)]
        self.rows = first.values.shape[0]
        self.cost = self.size = self.rows * check_sources(given, len(given))
        self.addresses = <size_t*>self.zeroed(len(self.sources) * sizeof(size_t))
        for k, source in enumerate(self.sources):
            self.addresses[k] = <size_t><void*>source if source is not None else 0
            if k == self.matrix_width < self.operands and is_column_of_matrix(source, first, k):
                self.matrix_width += 1
        if self.matrix_width < 2 or first.column.stride == 0:
            self.matrix_width = 0
        self.plan_blocks(0)

    cdef void plan_blocks(self, Py_ssize_t own_columns) noexcept:
        """Size the blocks and the tasks, given how many buffers `apply` fills for each block."""
        cdef Py_ssize_t most = CACHED_DOUBLES // (self.operands + own_columns)
        self.block = round_up(max(min(most, self.rows, <Py_ssize_t>MAX_BLOCK), 1), 4 * FR_MAX_LANES)
        self.pitch = self.block + FR_MAX_LANES
        # Tasks are large, since two threads that touch a fresh page together would both clear it.
        self.per_task = max(MIN_TASK_SIZE * self.size // max(self.cost, 1), 1)
        self.per_task = min(max(self.size // MIN_TASKS, self.per_task), HUGE_PAGE // 4)
        self.tasks = ceil_div(self.size, self.per_task)
        self.scratch_doubles = ((2 * self.operands + self.outputs + 2) * self.pitch
                                + self.operands * (doubles_in(sizeof(ColumnSlice)) + 1)
                                + 6 * SCRATCH_PADDING)

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        """Read one task's elements a block at a time, apply the function, and store the results."""
        cdef Py_ssize_t done = task * self.per_task, stop = min(done + self.per_task, self.size)
        cdef Py_ssize_t pitch = self.pitch, fit, start, n, i, k
        cdef ColumnSlice* operands = <ColumnSlice*>take_scratch(
            &scratch, self.operands * doubles_in(sizeof(ColumnSlice)))
        # The address of the one value that fills an operand's buffer, if it does not vary by row.
        cdef const char** repeated = <const char**>take_scratch(&scratch, self.operands)
        cdef double* his = take_scratch(&scratch, self.operands * pitch)
        cdef double* los = take_scratch(&scratch, self.operands * pitch)
        cdef double* results = take_scratch(&scratch, self.outputs * pitch)
        cdef char* raw = <char*>take_scratch(&scratch, 2 * pitch)
        cdef ColumnView view
        cdef ColumnView[MAX_OUTPUTS] out_views
        cdef double* outs[MAX_OUTPUTS]
        memset(operands, 0, self.operands * sizeof(ColumnSlice))
        memset(repeated, 0, self.operands * sizeof(char*))
        while done < stop and not (self.operands > 64 and self.is_stopped()):
            fit, start = done // self.rows, done % self.rows
            n = min(self.rows - start, stop - done, self.block)
            if self.matrix_width:
                view = column_of_fit(<Source><void*>self.addresses[0], fit)
                simd.transpose(<const double*>(view.data + start * view.stride), view.stride // 8,
                               n, self.matrix_width, his, pitch)
            for k in range(self.operands):
                if k < self.matrix_width:
                    operands[k].hi = his + k * pitch
                elif self.addresses[k]:
                    view = column_of_fit(<Source><void*>self.addresses[k], fit)
                    if view.stride or view.mask != NULL:
                        operands[k] = read_column(&view, start, n, False, his + k * pitch,
                                                  los + k * pitch, raw)
                    elif view.data != repeated[k]:
                        operands[k] = read_column(&view, 0, self.block, False, his + k * pitch,
                                                  los + k * pitch, raw)
                        repeated[k] = view.data
            for k in range(self.outputs):
                view = out_views[k] = column_of_fit(
                    <Source><void*>self.addresses[self.operands + k], fit)
                outs[k] = <double*>view.data + start if view.stride == 8 else results + k * pitch
            self.apply(operands, n, outs, scratch)
            for k in range(self.outputs):
                view = out_views[k]
                if view.stride != 8:
                    for i in range(n):
                        memcpy(<char*>view.data + (start + i) * view.stride, outs[k] + i, 8)
            done += n
        return 0

    cdef void apply(self, const ColumnSlice* operands, Py_ssize_t n, double** outs,
                    double* scratch) noexcept nogil:
        """Compute the outputs of n <= `block` elements. An operand that is None has NULL values."""
