# The base class of work that threads share, and helpers for its locks. See jobs.pyx.
from cpython.mem cimport PyMem_RawFree
from cpython.pythread cimport NOWAIT_LOCK, WAIT_LOCK, PyThread_acquire_lock, PyThread_type_lock
from libc.stdint cimport uint8_t

cdef enum:
    HUGE_PAGE = 1 << 21
    MIN_TASKS = 32  # what a large job is cut into, so that many threads finish together
    COST_PER_THREAD = 40_000  # another thread pays for itself once each thread gets this many rows


# A thread's scratch memory, which it keeps from one round or job to the next.
cdef struct Workspace:
    void* memory
    size_t size


# Runs the rounds of one job: on the calling thread alone, or with the helpers of a thread pool.
cdef struct Runner:
    bint (*run_round)(Runner* runner) noexcept nogil  # returns False if memory ran out
    void* job
    Workspace space
    void* pool
    void* posted  # the job's entry in the pool
    int helpers


cdef class Job:
    cdef readonly Py_ssize_t tasks  # how many the current round has
    cdef readonly Py_ssize_t cost  # of all the tasks; the unit is one row of a single line's fit
    cdef readonly int row_flags  # the FR_ROW_ flags of all the rows that were left out
    # How many tasks have been handed out, and how much scratch memory each needs.
    cdef Py_ssize_t claimed, scratch_doubles
    cdef PyThread_type_lock lock
    cdef volatile bint stopped
    cdef unsigned long owner  # the thread that made the job, which alone listens for signals
    cdef double next_check  # the time at which to check for signals again
    cdef object interruption  # the exception that stopped the job, or None
    cdef list memory  # keeps the large allocations of `zeroed` alive
    cdef void** small_blocks  # the small ones, each of which starts with the address of the next

    cdef void* zeroed(self, size_t size) except NULL
    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil
    cdef Py_ssize_t claim(self, int row_flags) noexcept nogil
    cdef void check_signals(self) noexcept with gil
    cdef bint is_stopped(self) noexcept nogil
    cdef bint next_round(self) noexcept nogil
    cdef bint run_rounds(self, Runner* runner) noexcept nogil
    cdef bint do_tasks(self, Workspace* space) noexcept nogil
    cdef int raise_if_failed(self, bint had_memory) except -1


cdef PyThread_type_lock new_lock() except NULL
cdef object zeroed(size_t size)
cdef int check_moments_array(const uint8_t[:, ::1] moments_array, Py_ssize_t count,
                             size_t size) except -1


cdef inline void acquire(PyThread_type_lock lock) noexcept nogil:
    """Acquire a lock that is held only briefly. Spin first, since sleeping would take longer."""
    for _ in range(64):
        if PyThread_acquire_lock(lock, NOWAIT_LOCK):
            return
    PyThread_acquire_lock(lock, WAIT_LOCK)


cdef inline void free_workspace(Workspace* space) noexcept nogil:
    """Free a thread's scratch memory."""
    PyMem_RawFree(space.memory)
    space.memory, space.size = NULL, 0


cdef inline bint was_stopped(void* job) noexcept nogil:
    """Return whether a job has been stopped. `job` is NULL in code that runs outside any job."""
    return job != NULL and (<Job>job).is_stopped()
