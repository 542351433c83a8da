# Grouping keys that are already sorted. One pass finds the runs of equal keys, which give the
# distinct keys and the row at which each starts.
cimport cython
from cpython.mem cimport PyMem_RawFree, PyMem_RawRealloc
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memchr

from ..arith.integers cimport ceil_div
from ..runtime.jobs cimport Job
from .keys cimport KEY_DOUBLES, KeyBlock, Keys
from .rows cimport BLOCK_ROWS

from numpy import empty, zeros


cdef enum:
    TASK_ROWS = 64 * BLOCK_ROWS


cdef inline Py_ssize_t run_length(const int64_t* keys, Py_ssize_t n, int64_t key) noexcept nogil:
    """Return how many of the first n keys equal `key`, before one differs."""
    cdef Py_ssize_t i = 0
    while i + 4 <= n and not (keys[i] ^ key | keys[i + 1] ^ key | keys[i + 2] ^ key
                              | keys[i + 3] ^ key):
        i += 4
    while i < n and keys[i] == key:
        i += 1
    return i


# A growing list of the runs that one task has found.
cdef struct Runs:
    int64_t* heads  # for each run, its key and its first row
    Py_ssize_t count, room


@cython.final
@cython.no_gc_clear
cdef class SortedKeysJob(Job):
    """Finds the runs of sorted keys.

    It gives up at a key that is null or less than the one before.
    """

    cdef Keys keys
    cdef uint8_t[:, ::1] runs  # each task's Runs
    cdef volatile bint has_given_up

    def __cinit__(self, Keys keys not None):
        self.keys, self.cost, self.scratch_doubles = keys, keys.n, KEY_DOUBLES
        self.runs = zeros((ceil_div(keys.n, TASK_ROWS), sizeof(Runs)), "u1")
        self.tasks = self.runs.shape[0]

    def __dealloc__(self):
        for task in range(self.tasks):
            PyMem_RawFree(self.runs_of(task).heads)

    cdef inline Runs* runs_of(self, Py_ssize_t task) noexcept nogil:
        """Return a task's list of runs."""
        return <Runs*>&self.runs[task, 0]

    cdef inline void add_run(self, Runs* runs, int64_t key, Py_ssize_t row) noexcept nogil:
        """Append a run to a list, or give up if memory runs out."""
        cdef void* larger
        if runs.count == runs.room:
            larger = PyMem_RawRealloc(runs.heads, 16 * (2 * runs.room + 64))
            if larger == NULL:
                self.has_given_up = True
                return
            runs.heads, runs.room = <int64_t*>larger, 2 * runs.room + 64
        runs.heads[2 * runs.count], runs.heads[2 * runs.count + 1] = key, row
        runs.count += 1

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        """List the runs that start among one task's rows."""
        cdef Py_ssize_t start = task * TASK_ROWS, stop = min(start + TASK_ROWS, self.keys.n), n, i
        cdef int64_t key = self.keys.read(max(start - 1, 0), 1, scratch).keys[0], last
        cdef Runs runs = Runs(NULL, 0, 0)
        cdef KeyBlock block
        if start == 0:
            self.add_run(&runs, key, 0)
        while start < stop and not self.has_given_up:
            n = min(stop - start, <Py_ssize_t>BLOCK_ROWS)
            block = self.keys.read(start, n, scratch)
            if block.is_null != NULL and memchr(block.is_null, 1, n) != NULL:
                self.has_given_up = True
            i = run_length(block.keys, n, key)
            while i < n:
                last, key = key, block.keys[i]
                if key <= last:
                    self.has_given_up = True
                    break
                self.add_run(&runs, key, start + i)
                i += 1 + run_length(block.keys + i + 1, n - i - 1, key)
            start += n
        self.runs_of(task)[0] = runs
        return 0

    def result(self):
        """Return the distinct keys and their bounds, or None if the job gave up.

        The shapes are (keys,) and (keys + 1,). Key k has the rows from bounds[k] up to bounds[k +
        1].
        """
        cdef Py_ssize_t task, k, count = 0
        cdef const Runs* runs
        if self.has_given_up:
            return None
        for task in range(self.tasks):
            count += self.runs_of(task).count
        cdef int64_t[::1] distinct = empty(count, "i8"), bounds = empty(count + 1, "i8")
        bounds[count], count = self.keys.n, 0
        for task in range(self.tasks):
            runs = self.runs_of(task)
            for k in range(runs.count):
                distinct[count + k], bounds[count + k] = runs.heads[2 * k], runs.heads[2 * k + 1]
            count += runs.count
        return distinct.base, bounds.base
