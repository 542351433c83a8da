from cpython.mem cimport PyMem_RawFree
from cpython.pythread cimport NOWAIT_LOCK, WAIT_LOCK, PyThread_acquire_lock, PyThread_type_lock
from libc.stdint cimport uint8_t

cdef enum:
    HUGE_PAGE = 1 << 21
    COST_PER_THREAD = 40_000  # a helper pays once each thread gets this many rows


cdef struct Workspace:
    # A thread's scratch, which it keeps from one round or job to the next.
    void* memory
    size_t size


cdef class Job:
    cdef readonly Py_ssize_t tasks
    cdef readonly Py_ssize_t cost  # of all tasks, in the time that one fit spends on a row
    cdef readonly int row_flags  # FR_SAW_ flags of all the rows left out
    cdef Py_ssize_t claimed, scratch_doubles
    cdef PyThread_type_lock lock
    cdef volatile bint stopped
    cdef unsigned long owner  # the thread that made the job, which alone listens for signals
    cdef double next_check
    cdef object interruption
    cdef list memory

    cdef void* zeroed(self, size_t size) except NULL
    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil
    cdef Py_ssize_t claim(self, int row_flags) noexcept nogil
    cdef void check_signals(self) noexcept with gil
    cdef bint is_stopped(self) noexcept nogil
    cdef bint next_round(self) noexcept nogil
    cdef bint do_tasks(self, Workspace* space) noexcept nogil
    cdef int raise_if_failed(self, bint had_memory) except -1


cdef class SlicedJob(Job):
    cdef Py_ssize_t start, stop


cdef PyThread_type_lock new_lock() except NULL
cdef object zeroed(size_t size)
cdef int check_moments_array(const uint8_t[:, ::1] moments_array, Py_ssize_t count,
                             size_t size) except -1


cdef inline void acquire(PyThread_type_lock lock) noexcept nogil:
    """Of one that is held for far less time than it takes to sleep and wake."""
    for _ in range(64):
        if PyThread_acquire_lock(lock, NOWAIT_LOCK):
            return
    PyThread_acquire_lock(lock, WAIT_LOCK)


cdef inline void free_workspace(Workspace* space) noexcept nogil:
    PyMem_RawFree(space.memory)
    space.memory, space.size = NULL, 0


cdef inline bint was_stopped(void* job) noexcept nogil:
    """For code that may also run outside a job, which is then NULL."""
    return job != NULL and (<Job>job).is_stopped()
