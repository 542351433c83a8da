# Work that threads share. Tasks are cut by the data's shape alone and write to places of their
# own, so the result does not depend on how many threads there are or on which takes what.
cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_RawMalloc
from cpython.pythread cimport PyThread_allocate_lock, PyThread_free_lock, PyThread_release_lock
from cpython.time cimport monotonic
from libc.stdint cimport uint8_t

from .scratch cimport CACHE_LINE, cache_aligned, unpoison


cdef extern from "pythread.h" nogil:
    unsigned long PyThread_get_thread_ident()


cdef object zeros

from numpy import zeros

cdef double SECONDS_BETWEEN_SIGNAL_CHECKS = 0.02

THREAD_COST = COST_PER_THREAD


cdef PyThread_type_lock new_lock() except NULL:
    cdef PyThread_type_lock lock = PyThread_allocate_lock()
    if lock == NULL:
        raise MemoryError
    return lock


cdef object zeroed(size_t size):
    """Aligned bytes. NumPy asks for huge pages, and pages that are never touched cost nothing."""
    cdef size_t unit = HUGE_PAGE if size >= HUGE_PAGE // 2 else CACHE_LINE
    memory = zeros(size + 2 * unit, "u1")
    cdef uint8_t[::1] view = memory
    return memory[unit - <size_t>&view[0] % unit:]


cdef class Job:
    def __cinit__(self):
        self.owner = PyThread_get_thread_ident()
        self.next_check = monotonic() + SECONDS_BETWEEN_SIGNAL_CHECKS
        self.lock = new_lock()

    def __dealloc__(self):
        if self.lock != NULL:
            PyThread_free_lock(self.lock)

    cdef void* zeroed(self, size_t size) except NULL:
        """Memory that lasts as long as the job, to be held as a typed memoryview."""
        cdef uint8_t[::1] view = zeroed(size)
        self.memory = [*(self.memory or ()), view]
        return &view[0]

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        """Does one task, and returns the FR_SAW_ flags of its rows."""
        return 0

    cdef Py_ssize_t claim(self, int row_flags) noexcept nogil:
        acquire(self.lock)
        cdef Py_ssize_t task = self.claimed
        self.claimed += task < self.tasks
        self.row_flags |= row_flags
        PyThread_release_lock(self.lock)
        return task

    cdef void check_signals(self) noexcept with gil:
        """Apart from `is_stopped`, which with a Python variable would take the GIL at each call."""
        try:
            PyErr_CheckSignals()
        except BaseException as error:
            self.interruption, self.stopped = error, True

    cdef bint is_stopped(self) noexcept nogil:
        """True after Ctrl-C. A task that may be long asks this, and leaves its work unfinished."""
        if PyThread_get_thread_ident() == self.owner and monotonic() > self.next_check:
            self.check_signals()
            self.next_check = monotonic() + SECONDS_BETWEEN_SIGNAL_CHECKS
        return self.stopped

    cdef bint next_round(self) noexcept nogil:
        """Once every task is done, it may set up more. True if it has."""
        return False

    cdef bint do_tasks(self, Workspace* space) noexcept nogil:
        """Until none is left. Any number of threads may call this. False if memory ran out."""
        cdef size_t size = self.scratch_doubles * sizeof(double) + CACHE_LINE
        if space.size < size:
            free_workspace(space)
            space.memory = PyMem_RawMalloc(size)
            if space.memory == NULL:
                return False
            space.size = size
        cdef Py_ssize_t task = self.claim(0)
        while task < self.tasks and not self.is_stopped():
            task = self.claim(self.run(task, <double*>cache_aligned(space.memory)))
            unpoison(space.memory, size)
        return True

    def work(self):
        """Does it all on this thread."""
        cdef Workspace space = Workspace(NULL, 0)
        cdef bint had_memory
        with nogil:
            had_memory = self.do_tasks(&space)
            while had_memory and not self.stopped and self.next_round():
                had_memory = self.do_tasks(&space)
            free_workspace(&space)
        self.raise_if_failed(had_memory)

    cdef int raise_if_failed(self, bint had_memory) except -1:
        if not had_memory:
            raise MemoryError(f"fastreg could not allocate {8 * self.scratch_doubles:,} bytes")
        if self.interruption is not None:
            raise self.interruption
        return 0


@cython.final
cdef class CallsJob(Job):
    """Calls a function on each item. It stops at the first error."""

    cdef object function
    cdef readonly list results

    def __cinit__(self, function, items):
        self.function, self.results = function, list(items)
        self.tasks, self.cost = len(self.results), COST_PER_THREAD * len(self.results)

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        with gil:
            try:
                self.results[task] = self.function(self.results[task])
            except BaseException as error:
                acquire(self.lock)
                is_first, self.stopped = not self.stopped, True
                PyThread_release_lock(self.lock)
                if is_first:
                    self.interruption = error
        return 0


cdef class SlicedJob(Job):
    """Has a task for each thread, and is run on slice after slice so that Ctrl-C is heard."""

    def select_rows(self, Py_ssize_t start, Py_ssize_t stop):
        self.start, self.stop, self.claimed = start, stop, 0


cdef int check_moments_array(const uint8_t[:, ::1] moments_array, Py_ssize_t count,
                             size_t size) except -1:
    """Many records are held as the rows of an array of bytes; zeros are those of no rows."""
    if moments_array.shape[0] != count or <size_t>moments_array.shape[1] != size:
        raise ValueError("the records do not match")
    return 0
