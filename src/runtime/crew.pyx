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

from .jobs cimport Job, Workspace, acquire, give_up, new_lock


cdef extern from "pythread.h" nogil:
    int PyThread_acquire_lock_timed(PyThread_type_lock lock, long long microseconds, int heeds)


cdef double LINGERING_SECONDS = 1e-4


cdef struct Offer:
    void* job
    int seats
    volatile int seated
    bint is_awaited  # the last helper to leave must ring the alarm
    PyThread_type_lock alarm
    Offer* next


cdef struct Sleeper:
    PyThread_type_lock alarm
    Sleeper* next


cdef PyThread_type_lock new_alarm() except NULL:
    """Acquiring it waits until another thread has released it."""
    cdef PyThread_type_lock alarm = new_lock()
    PyThread_acquire_lock(alarm, WAIT_LOCK)
    return alarm


@cython.final
cdef class ThreadPool:
    cdef PyThread_type_lock lock  # of all the rest
    cdef Offer* offers  # that have seats left
    cdef Sleeper* sleepers
    cdef volatile int seats  # in all the offers
    cdef int idle  # helpers that are awake, with no job
    cdef int working  # helpers that have a job
    cdef public int max_idle  # more would take CPUs from those that work
    cdef double last_closed
    cdef bint is_busy  # the latest offer came soon after the one before
    cdef bint is_dismissed

    def __cinit__(self):
        self.lock = new_lock()

    def __dealloc__(self):
        if self.lock != NULL:
            PyThread_free_lock(self.lock)

    cdef void unlock_and_wake(self) noexcept nogil:
        """One sleeper if any is needed, who wakes the next."""
        cdef Sleeper* sleeper = self.sleepers
        if sleeper != NULL and (self.seats > self.idle or self.is_dismissed):
            self.sleepers, self.idle = sleeper.next, self.idle + 1
        else:
            sleeper = NULL
        PyThread_release_lock(self.lock)
        if sleeper != NULL:
            PyThread_release_lock(sleeper.alarm)

    cdef void withdraw(self, Offer* offer) noexcept nogil:
        cdef Offer** link = &self.offers
        while link[0] != offer:
            link = &link[0].next
        link[0], self.seats, offer.seats = offer.next, self.seats - offer.seats, 0

    cdef void help_with(self, Offer* offer, Workspace* space) noexcept nogil:
        """The lock is held before and after."""
        offer.seats, offer.seated = offer.seats - 1, offer.seated + 1
        self.seats, self.idle, self.working = self.seats - 1, self.idle - 1, self.working + 1
        if offer.seats == 0:
            self.withdraw(offer)
        self.unlock_and_wake()
        (<Job>offer.job).do_tasks(space)  # one with no memory for that claims none
        acquire(self.lock)
        if offer.seats:
            self.withdraw(offer)
        offer.seated, self.idle, self.working = offer.seated - 1, self.idle + 1, self.working - 1
        if offer.seated == 0 and offer.is_awaited:
            PyThread_release_lock(offer.alarm)

    def run_helper(self):
        """A helper's whole life."""
        cdef Sleeper own = Sleeper(new_alarm(), NULL)
        cdef Workspace space = Workspace(NULL, 0)
        cdef double bedtime = 0
        with nogil:
            acquire(self.lock)
            self.idle += 1
            while not self.is_dismissed:
                if self.offers != NULL:
                    self.help_with(self.offers, &space)
                    bedtime = perf_counter() + LINGERING_SECONDS
                    continue
                if self.is_busy and self.idle <= self.max_idle and perf_counter() < bedtime:
                    PyThread_release_lock(self.lock)
                    while self.seats == 0 and perf_counter() < bedtime:
                        pass
                else:
                    own.next, self.sleepers, self.idle = self.sleepers, &own, self.idle - 1
                    PyThread_release_lock(self.lock)
                    give_up(&space)
                    PyThread_acquire_lock(own.alarm, WAIT_LOCK)
                    bedtime = perf_counter() + LINGERING_SECONDS
                acquire(self.lock)
            self.idle -= 1
            self.unlock_and_wake()
        give_up(&space)
        PyThread_free_lock(own.alarm)

    def shut_down_if_idle(self):
        """Make every helper return and give True, unless one is at work on a job."""
        with nogil:
            acquire(self.lock)
            self.is_dismissed = self.working == 0
            self.unlock_and_wake()
        return self.is_dismissed

    cdef void close(self, Offer* offer) noexcept nogil:
        """Waits for the helpers that came in time, and listens for Ctrl-C meanwhile."""
        cdef double bedtime = perf_counter() + LINGERING_SECONDS
        acquire(self.lock)
        if offer.seats:
            self.withdraw(offer)
        cdef bint lingers = offer.seated <= self.max_idle
        PyThread_release_lock(self.lock)
        while lingers and offer.seated and perf_counter() < bedtime:
            pass
        acquire(self.lock)
        offer.is_awaited, self.last_closed = offer.seated > 0, perf_counter()
        PyThread_release_lock(self.lock)
        if offer.is_awaited:
            while not PyThread_acquire_lock_timed(offer.alarm, 20_000, 0):
                (<Job>offer.job).is_stopped()
            acquire(self.lock)  # which the last one holds until it has done with the offer
            self.last_closed = perf_counter()
            PyThread_release_lock(self.lock)

    cdef bint share_round(self, Offer* offer, int helpers, Workspace* space) noexcept nogil:
        """False if memory ran out."""
        offer.seats = <int>max(min(helpers, (<Job>offer.job).tasks - 1), 0)
        offer.seated, offer.is_awaited = 0, False
        if offer.seats:
            acquire(self.lock)
            self.is_busy = perf_counter() < self.last_closed + LINGERING_SECONDS
            offer.next, self.offers, self.seats = self.offers, offer, self.seats + offer.seats
            self.unlock_and_wake()
        cdef bint had_memory = (<Job>offer.job).do_tasks(space)
        if not had_memory:
            (<Job>offer.job).stopped = True
        self.close(offer)
        return had_memory

    def run(self, Job job not None, int helpers):
        """Does the job, with up to so many helpers."""
        cdef Workspace space = Workspace(NULL, 0)
        cdef bint had_memory
        cdef PyThread_type_lock alarm = new_alarm()
        # Not on the stack: at exit Python may end a daemon thread here, while its helpers go on.
        cdef Offer* offer = <Offer*>PyMem_RawMalloc(sizeof(Offer))
        if offer == NULL:
            PyThread_free_lock(alarm)
            raise MemoryError
        offer.job, offer.alarm = <void*>job, alarm
        Py_INCREF(job)
        with nogil:
            had_memory = self.share_round(offer, helpers, &space)
            while not job.stopped and job.next_round():
                had_memory = self.share_round(offer, helpers, &space)
            give_up(&space)
        Py_DECREF(job)
        PyThread_free_lock(alarm)
        PyMem_RawFree(offer)
        job.raise_if_failed(had_memory)
