# Work that threads share. Tasks are cut by the data's shape alone and write to places of their
# own, so the result does not depend on how many threads there are or on which takes what.
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from cpython.pythread cimport (
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_free_lock,
    PyThread_release_lock,
    PyThread_type_lock,
)
from cpython.time cimport monotonic


cdef extern from "pythread.h" nogil:
    unsigned long PyThread_get_thread_ident()


cdef enum:
    CACHE_LINE = 64
    COST_PER_THREAD = 150_000  # waking a helper pays once each thread gets this many rows
    SCRATCH_GAP = 16  # the most doubles that `take` skips

cdef double SECONDS_BETWEEN_SIGNAL_CHECKS = 0.02


THREAD_COST = COST_PER_THREAD


cdef inline Py_ssize_t ceil_div(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return (a + b - 1) // b


cdef inline Py_ssize_t round_up(Py_ssize_t a, Py_ssize_t step) noexcept nogil:
    return ceil_div(a, step) * step


cdef inline double* take(double** scratch, Py_ssize_t count) noexcept nogil:
    """The next `count` doubles of a task's scratch. Parts start on different cache sets."""
    cdef double* part = scratch[0]
    scratch[0] += count + SCRATCH_GAP - count % 8
    return part


cdef inline void take_rows(Rows* rows, double** scratch, Py_ssize_t count) noexcept nogil:
    """Six parts of `count` doubles."""
    rows.x, rows.y, rows.w = take(scratch, count), take(scratch, count), take(scratch, count)
    rows.x_lo, rows.y_lo = take(scratch, count), take(scratch, count)
    rows.faults = take(scratch, count)


cdef void* allocate(size_t size) except NULL:
    cdef void* memory = PyMem_RawMalloc(size)
    if memory == NULL:
        raise MemoryError(f"fastreg could not allocate {size:,} bytes")
    return memory


cdef inline void* line_aligned(void* memory) noexcept nogil:
    return <char*>memory + (CACHE_LINE - <size_t>memory % CACHE_LINE) % CACHE_LINE


cdef class Job:
    cdef readonly Py_ssize_t tasks
    cdef readonly Py_ssize_t cost  # of all tasks, in the time that one fit spends on a row
    cdef readonly int saw  # FR_SAW_ flags of all the rows left out
    cdef Py_ssize_t claimed, scratch_doubles
    cdef PyThread_type_lock lock
    cdef volatile bint stopped
    cdef unsigned long owner  # the thread that made the job, which alone listens for signals
    cdef double next_check
    cdef object interruption

    def __cinit__(self):
        self.owner = PyThread_get_thread_ident()
        self.next_check = monotonic() + SECONDS_BETWEEN_SIGNAL_CHECKS
        self.lock = PyThread_allocate_lock()
        if self.lock == NULL:
            raise MemoryError

    def __dealloc__(self):
        if self.lock != NULL:
            PyThread_free_lock(self.lock)

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        """Does one task, and returns the FR_SAW_ flags of its rows."""
        return 0

    cdef Py_ssize_t claim(self, int saw) noexcept nogil:
        PyThread_acquire_lock(self.lock, WAIT_LOCK)
        cdef Py_ssize_t task = self.claimed
        self.claimed += task < self.tasks
        self.saw |= saw
        PyThread_release_lock(self.lock)
        return task

    cdef bint is_stopped(self) noexcept nogil:
        """True after Ctrl-C. A task that may be long asks this, and leaves its work unfinished."""
        if PyThread_get_thread_ident() == self.owner and monotonic() > self.next_check:
            with gil:
                try:
                    PyErr_CheckSignals()
                except BaseException as error:
                    self.interruption, self.stopped = error, True
            self.next_check = monotonic() + SECONDS_BETWEEN_SIGNAL_CHECKS
        return self.stopped

    def stop(self):
        """Abandons the job, and even the tasks that have begun."""
        self.stopped = True

    def work(self):
        """Does tasks until none is left. Any number of threads may call this at once."""
        cdef void* memory = allocate(self.scratch_doubles * sizeof(double) + CACHE_LINE)
        cdef Py_ssize_t task
        try:
            with nogil:
                task = self.claim(0)
                while task < self.tasks and not self.is_stopped():
                    task = self.claim(self.run(task, <double*>line_aligned(memory)))
        finally:
            PyMem_RawFree(memory)
        if self.interruption is not None and PyThread_get_thread_ident() == self.owner:
            raise self.interruption
