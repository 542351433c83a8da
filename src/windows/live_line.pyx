# Lines that take one row at a time, as Python numbers, and are solved after each.
#
# They are the short cut of an `Accumulator`, and decline whatever is unusual or may be an error.
cimport cython
from libc.math cimport INFINITY, fabs
from libc.stdint cimport uint8_t
from libc.string cimport memcpy

from ..arith.double_double cimport dd
from ..arith.moments cimport Moments, clear_moments, merge
from ..line.solution cimport Solution
from ..line.solve cimport line_rules, solve
from ..model.decay cimport DecayWeights, age_moments, merge_later_part, normalise
from ..model.form cimport ModelForm
from ..model.merging cimport Merger, alloc_merger, moments_of_row
from ..runtime.scratch cimport Arena
from ..simd.kernels cimport FR_OK, fr_row_flags

from numpy import dtype, empty

cdef frozenset INTEGERS = frozenset([int, *[dtype(code).type for code in "bhilqBHILQ"]])
cdef frozenset FLOATS = frozenset([dtype(code).type for code in "efd"])

cdef enum:
    X, Y, WEIGHT, ROW_SIZE
    SPARE_ROWS = 1024


cdef inline bint read_number(value, double* out) except -1:
    """Write a Python or NumPy number, or return False unless a double holds it exactly."""
    if type(value) is float or type(value) in FLOATS or (
            type(value) in INTEGERS and -2.0 ** 53 < value < 2.0 ** 53):
        out[0] = value
        return True
    return False


cdef class LiveLine:
    """The base class, which checks each row and solves the line. A subclass keeps the moments."""

    cdef ModelForm model
    cdef Merger merger
    cdef uint8_t[1024] merger_memory
    cdef bint is_weighted
    cdef Py_ssize_t first_position
    cdef object workers
    cdef readonly Py_ssize_t added  # how many rows

    def __cinit__(self, ModelForm model not None, bint is_weighted, position, workers, *_):
        """`position` is the next row's x, if x is to be given as None, and otherwise is None."""
        cdef Arena arena = Arena(<char*>self.merger_memory, 0, False)
        if model.form.predictors != 1 or model.form.degree:
            raise ValueError("this is not a line")
        self.model, self.is_weighted, self.workers = model, is_weighted, workers
        self.first_position = -1 if position is None else position
        alloc_merger(&self.merger, &arena, &model.form)

    def add(self, x, y, weight):
        """Add one row and return True, or return False if the general path must take it."""
        cdef double[ROW_SIZE] row = [self.first_position + self.added, 0, 1]
        if not (read_number(y, &row[Y])
                and (x is None if self.first_position >= 0 else read_number(x, &row[X]))
                and (read_number(weight, &row[WEIGHT]) if self.is_weighted else weight is None)
                and row[WEIGHT] > 0 and not fr_row_flags(row[X], row[Y], row[WEIGHT])
                and self.add_row(row)):
            return False
        self.added += 1
        return True

    def solve(self):
        """Return the line, or None if it fails or fits exactly, which the general path checks."""
        cdef Solution solution = Solution.__new__(Solution)
        cdef Moments total
        cdef double effective = 0, unit = 1
        self.find_moments(&total, &effective, &unit)
        solve(&total, line_rules(self.model.form.has_intercept, self.model.form.omits_missing),
              &solution.line)
        if solution.line.status != FR_OK or solution.line.sse == 0 < solution.line.syy.hi:
            return None
        solution.line.effective, solution.line.unit = effective, unit
        solution.workers = self.workers
        return solution

    cdef void row_moments(self, const double* row, Moments* m) noexcept:
        """Write the moments of a row, which may be one that is left out."""
        clear_moments(m)
        m.row_flags = fr_row_flags(row[X], row[Y], row[WEIGHT])
        if row[WEIGHT] > 0 and not m.row_flags:
            moments_of_row(&self.merger, row, NULL, 1, row[WEIGHT], 1, m)

    cdef bint add_row(self, const double* row) noexcept:
        """Take a usable row and return True, or return False if there is no room for it."""

    cdef void find_moments(self, Moments* total, double* effective, double* unit) noexcept:
        """Write the moments to solve and, if they decay, their effective rows and their unit."""


@cython.final
cdef class RunningLine(LiveLine):
    """The line of all the rows so far, which may decay."""

    cdef Moments total
    cdef double age  # the half-lives from each row to the next
    cdef readonly DecayWeights decay_weights
    cdef readonly double least_y  # the least size of the added y that are not 0

    def __cinit__(self, model, is_weighted, position, workers,
                  const uint8_t[:, ::1] moments not None, decay_weights, double age):
        """Start from an array of one line's moments, with their decay weights or None."""
        if moments.shape[0] != 1 or <size_t>moments.shape[1] != sizeof(Moments):
            raise ValueError("these are not the moments of one line")
        memcpy(&self.total, &moments[0, 0], sizeof(Moments))
        self.age, self.least_y = age, INFINITY
        if self.model.form.decays:
            self.decay_weights = decay_weights

    def moments(self):
        """Return the moments of all the rows, as the bytes of a `Moments`."""
        return (<char*>&self.total)[:sizeof(Moments)]

    cdef bint add_row(self, const double* row) noexcept:
        cdef DecayWeights own = DecayWeights(dd(1, 0), dd(1, 0), 0, 0)
        cdef Moments m
        self.row_moments(row, &m)
        self.least_y = min(self.least_y, fabs(row[Y]) or INFINITY)
        if self.model.form.decays:
            age_moments(&self.model.form, &self.total, &self.decay_weights, self.age)
            merge_later_part(&self.merger, &self.total, &self.decay_weights, &m, &own)
        else:
            merge(&self.total, &m)
        return True

    cdef void find_moments(self, Moments* total, double* effective, double* unit) noexcept:
        total[0] = self.total
        if self.model.form.decays:
            normalise(&self.model.form, total, &self.decay_weights, 1, effective, unit)


@cython.final
cdef class SlidingLine(LiveLine):
    """The line of the last rows, by van Herk's method, in which no row is ever subtracted.

    The window is a suffix of the rows before `middle`, and then all the later ones. Once that
    suffix is empty, the suffixes are summed again from the newest row back. So a row costs two
    merges on average.
    """

    cdef double[:, ::1] ring  # Row k is at k % window.
    cdef uint8_t[:, ::1] suffixes  # at the same index, the moments from row k up to `middle`
    cdef Moments prefix  # of the rows from `middle` up to `summed`
    cdef Py_ssize_t window, middle, summed, stop

    def __cinit__(self, model, is_weighted, position, workers, rows, Py_ssize_t window):
        """Start from the rows so far, as x, y and the weight in an array of shape (rows, 3)."""
        # Until the window is nearly full, there is room only for so many more rows.
        room = min(window, 2 * len(rows) + SPARE_ROWS)
        ring = empty((room, ROW_SIZE))
        ring[:len(rows)] = rows
        self.ring, self.suffixes = ring, empty((room, sizeof(Moments)), "u1")
        self.window, self.stop = window, len(rows)
        if window < 1:
            raise ValueError("a window has at least one row")

    def rows(self):
        """Return a copy of the window's rows, in their order and in the shape (rows, 3)."""
        cdef Py_ssize_t oldest = self.stop % self.window if self.stop > self.window else 0
        cdef Py_ssize_t count = min(self.stop, self.window)
        rows = empty((count, ROW_SIZE))
        rows[:count - oldest] = self.ring.base[oldest:count]
        rows[count - oldest:] = self.ring.base[:oldest]
        return rows

    cdef bint add_row(self, const double* row) noexcept:
        if self.stop % self.window == self.ring.shape[0]:
            return False
        memcpy(&self.ring[self.stop % self.window, 0], row, ROW_SIZE * sizeof(double))
        self.stop += 1
        return True

    cdef inline void merge_row(self, Moments* total, Py_ssize_t k) noexcept:
        cdef Moments m
        self.row_moments(&self.ring[k % self.window, 0], &m)
        merge(total, &m)

    cdef void find_moments(self, Moments* total, double* effective, double* unit) noexcept:
        cdef Py_ssize_t start = max(self.stop - self.window, 0), k
        if start >= self.middle:
            clear_moments(total)
            for k in range(self.stop - 1, start - 1, -1):
                self.merge_row(total, k)
                memcpy(&self.suffixes[k % self.window, 0], total, sizeof(Moments))
            clear_moments(&self.prefix)
            self.middle = self.summed = self.stop
        for k in range(self.summed, self.stop):
            self.merge_row(&self.prefix, k)
        self.summed = self.stop
        memcpy(total, &self.suffixes[start % self.window, 0], sizeof(Moments))
        merge(total, &self.prefix)
