# The thread pool, whose helper threads run the tasks of jobs without the GIL.
#
# A caller posts its job with a number of slots, each of which one helper may fill, and works on the
# job itself. While jobs follow closely on each other the helpers spin in between, since waking one
# takes as long as fitting 100,000 rows.
cimport cython
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from cpython.pythread cimport (
    WAIT_LOCK, PyThread_acquire_lock, PyThread_free_lock, PyThread_release_lock,
    PyThread_type_lock,
)
from cpython.ref cimport Py_DECREF, Py_INCREF
from cpython.time cimport perf_counter

from .jobs cimport Job, Runner, Workspace, acquire, free_workspace, new_lock


cdef extern from "pythread.h" nogil:
    int PyThread_acquire_lock_timed(PyThread_type_lock lock, long long microseconds,
                                    int interruptible)


cdef double SPIN_SECONDS = 1e-4


# A job that helpers may join.
cdef struct PostedJob:
    void* job
    int free_slots  # how many more helpers it can use
    volatile int active  # how many helpers are working on it
    bint is_awaited  # the caller is asleep, so the last helper to leave must release `event`
    PyThread_type_lock event
    PostedJob* next


# An entry in the stack of helpers that wait for their `event`.
cdef struct SleepingHelper:
    PyThread_type_lock event
    SleepingHelper* next


cdef PyThread_type_lock new_event() except NULL:
    """Return a lock that is held, so that acquiring it waits for another thread's release."""
    cdef PyThread_type_lock event = new_lock()
    PyThread_acquire_lock(event, WAIT_LOCK)
    return event


@cython.final
cdef class ThreadPool:
    """Shares jobs among helper threads. Python starts the threads, each in `run_helper`."""

    cdef PyThread_type_lock lock  # guards all the other attributes
    cdef PostedJob* open_jobs  # a linked list of the jobs that have free slots
    cdef SleepingHelper* sleepers
    cdef volatile int free_slots  # the total over the open jobs
    cdef int idle  # helpers that are awake, with no job
    cdef int working  # helpers that have a job
    cdef public int max_idle  # how many may spin; more would take CPUs from those that work
    cdef double last_closed  # the time at which the latest round ended
    cdef bint is_busy  # the latest job came soon after the one before, so spinning pays
    cdef bint is_shut_down

    def __cinit__(self):
        self.lock = new_lock()

    def __dealloc__(self):
        if self.lock != NULL:
            PyThread_free_lock(self.lock)

    cdef void unlock_and_wake(self) noexcept nogil:
        """Release the lock, and wake one sleeping helper if any is needed.

        It will wake the next.
        """
        cdef SleepingHelper* sleeper = self.sleepers
        if sleeper != NULL and (self.free_slots > self.idle or self.is_shut_down):
            self.sleepers, self.idle = sleeper.next, self.idle + 1
        else:
            sleeper = NULL
        PyThread_release_lock(self.lock)
        if sleeper != NULL:
            PyThread_release_lock(sleeper.event)

    cdef void withdraw(self, PostedJob* posted) noexcept nogil:
        """Remove a job and its free slots from the list of open jobs. The lock must be held."""
        cdef PostedJob** link = &self.open_jobs
        while link[0] != posted:
            link = &link[0].next
        link[0] = posted.next
        self.free_slots = self.free_slots - posted.free_slots
        posted.free_slots = 0

    cdef void help_with(self, PostedJob* posted, Workspace* space) noexcept nogil:
        """Fill one of a job's slots, and run its tasks until none is left.

        The lock is held before and after, but not meanwhile.
        """
        posted.free_slots, posted.active = posted.free_slots - 1, posted.active + 1
        self.free_slots = self.free_slots - 1
        self.idle = self.idle - 1
        self.working = self.working + 1
        if posted.free_slots == 0:
            self.withdraw(posted)
        self.unlock_and_wake()
        # A helper that cannot allocate its scratch memory claims no task.
        (<Job>posted.job).do_tasks(space)
        acquire(self.lock)
        if posted.free_slots:
            self.withdraw(posted)
        posted.active, self.idle, self.working = posted.active - 1, self.idle + 1, self.working - 1
        if posted.active == 0 and posted.is_awaited:
            PyThread_release_lock(posted.event)

    def run_helper(self):
        """Run jobs on this thread as they are posted, until the pool is shut down."""
        cdef SleepingHelper own = SleepingHelper(new_event(), NULL)
        cdef Workspace space = Workspace(NULL, 0)
        cdef double spin_deadline = 0
        with nogil:
            acquire(self.lock)
            self.idle += 1
            while not self.is_shut_down:
                if self.open_jobs != NULL:
                    self.help_with(self.open_jobs, &space)
                    spin_deadline = perf_counter() + SPIN_SECONDS
                    continue
                if self.is_busy and self.idle <= self.max_idle and perf_counter() < spin_deadline:
                    PyThread_release_lock(self.lock)
                    while self.free_slots == 0 and perf_counter() < spin_deadline:
                        pass
                else:
                    own.next, self.sleepers, self.idle = self.sleepers, &own, self.idle - 1
                    PyThread_release_lock(self.lock)
                    free_workspace(&space)
                    PyThread_acquire_lock(own.event, WAIT_LOCK)
                    spin_deadline = perf_counter() + SPIN_SECONDS
                acquire(self.lock)
            self.idle -= 1
            self.unlock_and_wake()
        free_workspace(&space)
        PyThread_free_lock(own.event)

    def shut_down_if_idle(self):
        """Make every helper return and give True, unless one is at work on a job."""
        with nogil:
            acquire(self.lock)
            self.is_shut_down = self.working == 0
            self.unlock_and_wake()
        return self.is_shut_down

    cdef void close(self, PostedJob* posted) noexcept nogil:
        """Stop helpers from joining a job, and wait for those that have, checking for Ctrl-C."""
        cdef double spin_deadline = perf_counter() + SPIN_SECONDS
        acquire(self.lock)
        if posted.free_slots:
            self.withdraw(posted)
        cdef bint spins = posted.active <= self.max_idle
        PyThread_release_lock(self.lock)
        while spins and posted.active and perf_counter() < spin_deadline:
            pass
        acquire(self.lock)
        posted.is_awaited, self.last_closed = posted.active > 0, perf_counter()
        PyThread_release_lock(self.lock)
        if posted.is_awaited:
            while not PyThread_acquire_lock_timed(posted.event, 20_000, 0):
                (<Job>posted.job).is_stopped()
            # The last helper holds the lock until it has finished with `posted`.
            acquire(self.lock)
            self.last_closed = perf_counter()
            PyThread_release_lock(self.lock)

    cdef bint run_round(self, PostedJob* posted, int helpers, Workspace* space) noexcept nogil:
        """Post one round of a job, work on it, and wait for its end.

        Return False if memory ran out.
        """
        posted.free_slots = <int>max(min(helpers, (<Job>posted.job).tasks - 1), 0)
        posted.active, posted.is_awaited = 0, False
        if posted.free_slots:
            acquire(self.lock)
            self.is_busy = perf_counter() < self.last_closed + SPIN_SECONDS
            posted.next = self.open_jobs
            self.open_jobs = posted
            self.free_slots = self.free_slots + posted.free_slots
            self.unlock_and_wake()
        cdef bint had_memory = (<Job>posted.job).do_tasks(space)
        if not had_memory:
            (<Job>posted.job).stopped = True
        self.close(posted)
        return had_memory

    def run(self, Job job not None, int helpers):
        """Run every round of a job, on this thread and on up to `helpers` others."""
        cdef bint had_memory
        cdef PyThread_type_lock event = new_event()
        # This is on the heap because, at exit, Python may end a daemon thread here while its
        # helpers go on.
        cdef PostedJob* posted = <PostedJob*>PyMem_RawMalloc(sizeof(PostedJob))
        if posted == NULL:
            PyThread_free_lock(event)
            raise MemoryError
        posted.job, posted.event = <void*>job, event
        cdef Runner runner = Runner(run_in_pool, <void*>job, Workspace(NULL, 0), <void*>self,
                                    posted, helpers)
        Py_INCREF(job)
        with nogil:
            had_memory = job.run_rounds(&runner)
            free_workspace(&runner.space)
        Py_DECREF(job)
        PyThread_free_lock(event)
        PyMem_RawFree(posted)
        job.raise_if_failed(had_memory)


cdef bint run_in_pool(Runner* runner) noexcept nogil:
    return (<ThreadPool>runner.pool).run_round(<PostedJob*>runner.posted, runner.helpers,
                                               &runner.space)
