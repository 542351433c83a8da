# What lets a task start in the middle of a series whose windows keep every earlier row. See
# checkpoints.pyx.
from ..model.decay cimport DecayWeights
from .interiors cimport Interiors
from .window_bounds cimport WindowCursor

cdef enum:
    # With fewer rows to a batch, merging the batches takes most of the time, and their moments take
    # more memory than the results.
    MIN_ROWS_PER_BATCH = 16


# The moments of some rows, which follow this header in memory.
cdef struct Summed:
    DecayWeights decay
    Py_ssize_t row  # the first row of the batch that they are aged to


# Where a task begins.
cdef struct Checkpoint:
    WindowCursor cursor  # at its first batch
    Py_ssize_t batch  # that batch's index


cdef struct Checkpoints:
    Py_ssize_t tasks, entry_size
    Checkpoint* starts  # one for each task, and one more at the end of the series
    char* batches  # a Summed for each batch
    char* totals  # a Summed for each task, of all the rows before it


cdef Py_ssize_t plan_checkpoints(Checkpoints* points, WindowCursor cursor,
                                 Py_ssize_t rows) noexcept nogil
cdef void sum_batches(const Checkpoints* points, Py_ssize_t task, Interiors* m) noexcept nogil
cdef void merge_batches(const Checkpoints* points, Interiors* m) noexcept nogil
cdef void resume(const Checkpoints* points, Py_ssize_t task, Interiors* m) noexcept nogil
cdef void add_summed_batch(const Checkpoints* points, Py_ssize_t batch,
                           Interiors* m) noexcept nogil
