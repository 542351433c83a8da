# Sharing one long series among threads, when its windows expand or decay.
#
# Each such window depends on all the rows before it, so the work takes three rounds:
#
# 1. The tasks sum the rows of each batch of windows.
# 2. One thread merges the batches in order, and keeps the total at the start of each task.
# 3. The tasks fit their windows, starting from those totals.
#
# The merges are the ones that a single thread would make, in the same order, so no bit changes.
from ..arith.moments cimport Moments
from ..model.merging cimport copy_moments
from ..runtime.jobs cimport was_stopped
from .interiors cimport advance_interior, batch_moments, merge_into_interior
from .window_bounds cimport WindowBatch, next_batch


cdef inline Summed* entry(const Checkpoints* points, char* array, Py_ssize_t k) noexcept nogil:
    """Return entry k of `batches` or of `totals`."""
    return <Summed*>(array + k * points.entry_size)


cdef inline Moments* moments_in(Summed* summed) noexcept nogil:
    """Return the moments that follow a header."""
    return <Moments*>(summed + 1)


cdef Py_ssize_t plan_checkpoints(Checkpoints* points, WindowCursor cursor,
                                 Py_ssize_t rows) noexcept nogil:
    """Cut a series into tasks of whole batches, and return how many batches it has.

    Return 0 if they are too short for checkpoints to pay.
    """
    cdef Py_ssize_t count = 0, task
    cdef WindowBatch batch
    for task in range(points.tasks + 1):
        while cursor.row < rows * task // points.tasks:
            next_batch(&cursor, &batch, NULL, NULL)
            count += 1
            if count > rows // MIN_ROWS_PER_BATCH:
                return 0
        points.starts[task] = Checkpoint(cursor, count)
    return count


cdef void sum_batches(const Checkpoints* points, Py_ssize_t task, Interiors* m) noexcept nogil:
    """Store the moments of each of a task's batches."""
    cdef WindowCursor cursor = points.starts[task].cursor
    cdef WindowBatch batch
    cdef Summed* summed
    cdef Py_ssize_t k
    for k in range(points.starts[task].batch, points.starts[task + 1].batch):
        if was_stopped(m.aggregator.job):
            return
        next_batch(&cursor, &batch, NULL, m.stage.buffers.factors)
        summed = entry(points, points.batches, k)
        summed.row = batch.first
        copy_moments(&m.merger, batch_moments(m, &batch, 0, False, &summed.decay),
                     moments_in(summed))


cdef void merge_batches(const Checkpoints* points, Interiors* m) noexcept nogil:
    """Merge the batches in order, and store the total of those before each task."""
    cdef Py_ssize_t task, k
    cdef Summed* total
    for task in range(1, points.tasks):
        for k in range(points.starts[task - 1].batch, points.starts[task].batch):
            advance_interior(m, entry(points, points.batches, k).row, k == 0)
            add_summed_batch(points, k, m)
        total = entry(points, points.totals, task)
        total.decay, total.row = m.decay, m.latest
        copy_moments(&m.merger, m.newer, moments_in(total))


cdef void resume(const Checkpoints* points, Py_ssize_t task, Interiors* m) noexcept nogil:
    """Set the interior to the total of the rows before a task."""
    cdef Summed* total = entry(points, points.totals, task)
    m.decay, m.latest = total.decay, total.row
    copy_moments(&m.merger, moments_in(total), m.newer)


cdef void add_summed_batch(const Checkpoints* points, Py_ssize_t batch,
                           Interiors* m) noexcept nogil:
    """Merge the stored moments of a batch into the interior."""
    cdef Summed* summed = entry(points, points.batches, batch)
    merge_into_interior(m, moments_in(summed), &summed.decay)
