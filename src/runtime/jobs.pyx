# Jobs: work that is cut into tasks, which any number of threads claim and run without the GIL.
#
# Tasks are cut by the data's shape alone and each writes to its own memory, so the result does not
# depend on how many threads there are or on which runs what.
cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_RawCalloc, PyMem_RawMalloc
from cpython.pythread cimport PyThread_allocate_lock, PyThread_free_lock, PyThread_release_lock
from cpython.time cimport monotonic
from libc.stdint cimport uint8_t

from .scratch cimport CACHE_LINE, cache_aligned, poison, unpoison


cdef extern from "pythread.h" nogil:
    unsigned long PyThread_get_thread_ident()


cdef object zeros

from numpy import zeros

cdef double SECONDS_BETWEEN_SIGNAL_CHECKS = 0.02

cdef size_t SMALL_MEMORY = 1 << 14  # bytes; less is quicker to take from calloc than from NumPy

THREAD_COST = COST_PER_THREAD


cdef PyThread_type_lock new_lock() except NULL:
    """Return a new, unlocked lock, or raise MemoryError."""
    cdef PyThread_type_lock lock = PyThread_allocate_lock()
    if lock == NULL:
        raise MemoryError
    return lock


cdef object zeroed(size_t size):
    """Return an aligned NumPy array of at least `size` zero bytes.

    NumPy is used because it asks for huge pages. Pages that are never touched cost nothing.
    """
    cdef size_t unit = HUGE_PAGE if size >= HUGE_PAGE // 2 else CACHE_LINE
    memory = zeros(size + 2 * unit, "u1")
    cdef uint8_t[::1] view = memory
    return memory[unit - <size_t>&view[0] % unit:]


cdef bint run_alone(Runner* runner) noexcept nogil:
    return (<Job>runner.job).do_tasks(&runner.space)


cdef class Job:
    """The base class of all jobs.

    A subclass sets `tasks`, `cost` and `scratch_doubles`, and overrides `run`.

    Run it with `work` on one thread, or with `ThreadPool.run` on several.
    """

    def __cinit__(self):
        self.owner = PyThread_get_thread_ident()
        self.next_check = monotonic() + SECONDS_BETWEEN_SIGNAL_CHECKS
        self.lock = new_lock()

    def __dealloc__(self):
        if self.lock != NULL:
            PyThread_free_lock(self.lock)
        cdef void** block
        while self.small_blocks != NULL:
            block, self.small_blocks = self.small_blocks, <void**>self.small_blocks[0]
            PyMem_RawFree(block)

    cdef void* zeroed(self, size_t size) except NULL:
        """Return `size` zero bytes that last as long as the job.

        Under AddressSanitizer, the bytes that follow them are poisoned.
        """
        cdef uint8_t[::1] view
        cdef void** block
        cdef char* start
        if size < SMALL_MEMORY:
            block = <void**>PyMem_RawCalloc(1, size + 3 * CACHE_LINE)
            if block == NULL:
                raise MemoryError
            block[0], self.small_blocks = self.small_blocks, block
            start = <char*>cache_aligned(block + 1)
        else:
            if self.memory is None:
                self.memory = []
            view = zeroed(size)
            self.memory.append(view)
            start = <char*>&view[0]
        poison(start + size, CACHE_LINE)
        return start

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        """Do one task, and return the FR_ROW_ flags of the rows that it left out."""
        return 0

    cdef Py_ssize_t claim(self, int row_flags) noexcept nogil:
        """Note the last task's row flags, and return the next task; `tasks` if none is left."""
        acquire(self.lock)
        cdef Py_ssize_t task = self.claimed
        self.claimed += task < self.tasks
        self.row_flags |= row_flags
        PyThread_release_lock(self.lock)
        return task

    cdef void check_signals(self) noexcept with gil:
        """Run Python's signal handlers, and stop the job if one raises.

        This is separate from `is_stopped` because Cython takes the GIL at every call of a function
        that has a Python variable.
        """
        try:
            PyErr_CheckSignals()
        except BaseException as error:
            self.interruption, self.stopped = error, True

    cdef bint is_stopped(self) noexcept nogil:
        """Return True after Ctrl-C. A long task polls this, and leaves its work unfinished."""
        if PyThread_get_thread_ident() == self.owner and monotonic() > self.next_check:
            self.check_signals()
            self.next_check = monotonic() + SECONDS_BETWEEN_SIGNAL_CHECKS
        return self.stopped

    cdef bint next_round(self) noexcept nogil:
        """Set up another round of tasks, once all have been done. Return False if there is none."""
        return False

    cdef bint run_rounds(self, Runner* runner) noexcept nogil:
        """Run every round, and return False if memory ran out.

        A job whose rounds are the passes of an iteration overrides this instead of `next_round`.
        """
        cdef bint had_memory = runner.run_round(runner)
        while had_memory and not self.stopped and self.next_round():
            had_memory = runner.run_round(runner)
        return had_memory

    cdef bint do_tasks(self, Workspace* space) noexcept nogil:
        """Claim and run tasks until none is left, and return False if memory ran out.

        Any number of threads may call this at once.
        """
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
        """Run the whole job on this thread."""
        cdef Runner runner = Runner(run_alone, <void*>self, Workspace(NULL, 0), NULL, NULL, 0)
        cdef bint had_memory
        with nogil:
            had_memory = self.run_rounds(&runner)
            free_workspace(&runner.space)
        self.raise_if_failed(had_memory)

    cdef int raise_if_failed(self, bint had_memory) except -1:
        """Raise MemoryError if scratch memory ran out, or the exception that stopped the job."""
        if not had_memory:
            raise MemoryError(f"fastreg could not allocate {8 * self.scratch_doubles:,} bytes")
        if self.interruption is not None:
            raise self.interruption
        return 0


@cython.final
cdef class CallsJob(Job):
    """Calls a Python function on each item, and keeps the `results`.

    It stops at the first error.
    """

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


cdef int check_moments_array(const uint8_t[:, ::1] moments_array, Py_ssize_t count,
                             size_t size) except -1:
    """Raise ValueError unless an array of moments has shape (count, size).

    Many moments are held as the rows of an array of bytes. A row of zeros is the moments of no
    rows.
    """
    if moments_array.shape[0] != count or <size_t>moments_array.shape[1] != size:
        raise ValueError("the moments do not match")
    return 0
