# The helper threads. They take up jobs without the GIL. While jobs follow closely on each other
# they stay awake in between, since waking one takes as long as fitting 100,000 rows.
cimport cython
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from cpython.pythread cimport (
    WAIT_LOCK, PyThread_acquire_lock, PyThread_free_lock, PyThread_release_lock,
    PyThread_type_lock,
)
from cpython.ref cimport Py_DECREF, Py_INCREF
from cpython.time cimport perf_counter

from .jobs cimport Job, Workspace, acquire, free_workspace, new_lock


cdef extern from "pythread.h" nogil:
    int PyThread_acquire_lock_timed(PyThread_type_lock lock, long long microseconds,
                                    int interruptible)


cdef double SPIN_SECONDS = 1e-4


cdef struct PostedJob:
    void* job
    int free_slots
    volatile int active
    bint is_awaited  # the last helper to leave must ring the alarm
    PyThread_type_lock event
    PostedJob* next


cdef struct SleepingHelper:
    PyThread_type_lock event
    SleepingHelper* next


cdef PyThread_type_lock new_event() except NULL:
    """Acquiring it waits until another thread has released it."""
    cdef PyThread_type_lock event = new_lock()
    PyThread_acquire_lock(event, WAIT_LOCK)
    return event


@cython.final
cdef class ThreadPool:
    cdef PyThread_type_lock lock  # of all the rest
    cdef PostedJob* open_jobs  # that have seats left
    cdef SleepingHelper* sleepers
    cdef volatile int free_slots  # in all the offers
    cdef int idle  # helpers that are awake, with no job
    cdef int working  # helpers that have a job
    cdef public int max_idle  # more would take CPUs from those that work
    cdef double last_closed
    cdef bint is_busy  # the latest offer came soon after the one before
    cdef bint is_shut_down

    def __cinit__(self):
        self.lock = new_lock()

    def __dealloc__(self):
        if self.lock != NULL:
            PyThread_free_lock(self.lock)

    cdef void unlock_and_wake(self) noexcept nogil:
        """One sleeper if any is needed, who wakes the next."""
        cdef SleepingHelper* sleeper = self.sleepers
        if sleeper != NULL and (self.free_slots > self.idle or self.is_shut_down):
            self.sleepers, self.idle = sleeper.next, self.idle + 1
        else:
            sleeper = NULL
        PyThread_release_lock(self.lock)
        if sleeper != NULL:
            PyThread_release_lock(sleeper.event)

    cdef void withdraw(self, PostedJob* posted) noexcept nogil:
        cdef PostedJob** link = &self.open_jobs
        while link[0] != posted:
            link = &link[0].next
        link[0] = posted.next
        self.free_slots = self.free_slots - posted.free_slots
        posted.free_slots = 0

    cdef void help_with(self, PostedJob* posted, Workspace* space) noexcept nogil:
        """The lock is held before and after."""
        posted.free_slots, posted.active = posted.free_slots - 1, posted.active + 1
        self.free_slots = self.free_slots - 1
        self.idle = self.idle - 1
        self.working = self.working + 1
        if posted.free_slots == 0:
            self.withdraw(posted)
        self.unlock_and_wake()
        (<Job>posted.job).do_tasks(space)  # one with no memory for that claims none
        acquire(self.lock)
        if posted.free_slots:
            self.withdraw(posted)
        posted.active, self.idle, self.working = posted.active - 1, self.idle + 1, self.working - 1
        if posted.active == 0 and posted.is_awaited:
            PyThread_release_lock(posted.event)

    def run_helper(self):
        """A helper's whole life."""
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
        """Waits for the helpers that came in time, and listens for Ctrl-C meanwhile."""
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
            acquire(self.lock)  # which the last one holds until it has done with the offer
            self.last_closed = perf_counter()
            PyThread_release_lock(self.lock)

    cdef bint run_round(self, PostedJob* posted, int helpers, Workspace* space) noexcept nogil:
        """False if memory ran out."""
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
        """Does the job, with up to so many helpers."""
        cdef Workspace space = Workspace(NULL, 0)
        cdef bint had_memory
        cdef PyThread_type_lock event = new_event()
        # Not on the stack: at exit Python may end a daemon thread here, while its helpers go on.
        cdef PostedJob* posted = <PostedJob*>PyMem_RawMalloc(sizeof(PostedJob))
        if posted == NULL:
            PyThread_free_lock(event)
            raise MemoryError
        posted.job, posted.event = <void*>job, event
        Py_INCREF(job)
        with nogil:
            had_memory = self.run_round(posted, helpers, &space)
            while not job.stopped and job.next_round():
                had_memory = self.run_round(posted, helpers, &space)
            free_workspace(&space)
        Py_DECREF(job)
        PyThread_free_lock(event)
        PyMem_RawFree(posted)
        job.raise_if_failed(had_memory)
