# Moments that outlive one call, to be merged with those of later rows.
cimport cython
from libc.stdint cimport int64_t, uint8_t

from ..arith.moments cimport Moments, merge
from .solution cimport Solution
from .solve cimport line_rules, solve

MOMENTS_BYTES = sizeof(Moments)


@cython.final
@cython.no_gc
cdef class LineMoments:
    """Of one line. It is never changed once made."""

    @property
    def n(self):
        return self.moments.n

    @property
    def saw(self):
        return self.moments.saw

    def state(self):
        return self.moments

    @staticmethod
    def from_state(state):
        cdef LineMoments made = LineMoments.__new__(LineMoments)
        made.moments = state
        return made

    def __reduce__(self):
        return line_moments_from, (self.state(),)

    def merged(self, LineMoments other not None):
        cdef LineMoments total = LineMoments.__new__(LineMoments)
        total.moments = self.moments
        merge(&total.moments, &other.moments)
        return total

    def solve(self, bint has_intercept, bint omits_missing):
        cdef Solution solution = Solution.__new__(Solution)
        solve(&self.moments, line_rules(has_intercept, omits_missing), &solution.line)
        return solution


cdef Moments* moments_in(const uint8_t[:, ::1] records, Py_ssize_t count) except? NULL:
    """Many Moments are held as the rows of an array of bytes; zeros are those of no rows."""
    if records.shape[0] != count or records.shape[1] != sizeof(Moments):
        raise ValueError("the records do not match")
    return <Moments*>&records[0, 0] if count else NULL


def merge_records(uint8_t[:, ::1] totals, const int64_t[::1] places, const uint8_t[:, ::1] parts):
    cdef Moments* total = moments_in(totals, totals.shape[0])
    cdef const Moments* part = moments_in(parts, places.shape[0])
    cdef Py_ssize_t k
    with nogil:
        for k in range(places.shape[0]):
            if 0 <= places[k] < totals.shape[0]:
                merge(&total[places[k]], &part[k])


def line_moments_from(state):
    return LineMoments.from_state(state)
