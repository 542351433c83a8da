# The record that every model of several predictors is solved from, and the merge of two of them.
cimport cython
from cpython.mem cimport PyMem_RawFree
from libc.string cimport memcpy, memset

from ..arith.double_double cimport DD, dd, dd_add, dd_div, dd_mul, dd_shifted, shifted
from ..arith.moments cimport Margin, mean_gap, merge_margin, rescale_margin, shared_exponent
from ..runtime.scratch cimport allocate
from ..simd.kernels cimport FR_MOST_LANES, simd

from numpy import zeros


cdef DD dd_dot(const double* a_hi, const double* a_lo, const double* b_hi, const double* b_lo,
               Py_ssize_t n) noexcept nogil:
    cdef double[2 * FR_MOST_LANES] lanes
    cdef Py_ssize_t whole = n - n % simd.lanes, k
    cdef DD total = dd(0, 0)
    if whole:
        simd.dot_lanes(a_hi, a_lo, b_hi, b_lo, whole, lanes)
        for k in range(simd.lanes):
            total = dd_add(total, dd(lanes[k], lanes[simd.lanes + k]))
    for k in range(whole, n):
        total = dd_add(total, dd_mul(dd(a_hi[k], a_lo[k]), dd(b_hi[k], b_lo[k])))
    return total


@cython.final
cdef class CrossMoments:
    """As Moments, for `size` variables: the predictors, then y. It is never changed once made."""

    def __cinit__(self, Py_ssize_t size):
        self.products = zeros((2, size, size))
        self.margins = <Margin*>memset(allocate(size * sizeof(Margin)), 0, size * sizeof(Margin))
        self.size = size

    def __dealloc__(self):
        PyMem_RawFree(self.margins)

    def state(self):
        return {
            "n": self.n,
            "saw": self.saw,
            "weight_exponent": self.weight_exponent,
            "weight": self.weight,
            "margins": [self.margins[j] for j in range(self.size)],
            "products": [
                [self.products.base[plane, i, :i + 1].tolist() for i in range(self.size)]
                for plane in range(2)
            ],
        }

    @staticmethod
    def from_state(state):
        cdef CrossMoments m = CrossMoments(len(state["margins"]))
        m.n, m.saw, m.weight = state["n"], state["saw"], state["weight"]
        m.weight_exponent = state["weight_exponent"]
        high, low = state["products"]
        for i in range(m.size):
            m.margins[i] = state["margins"][i]
            m.products.base[:, i, :i + 1] = high[i], low[i]
        return m

    def __reduce__(self):
        return cross_moments_from, (self.state(),)

    cdef DD product_in(self, CrossMoments units, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        return dd_shifted(entry(self.products, i, j), self.weight_exponent - units.weight_exponent
                          + self.margins[i].exponent - units.margins[i].exponent
                          + self.margins[j].exponent - units.margins[j].exponent)

    def merged(self, CrossMoments other not None):
        """The same formula as `merge`, for every pair of variables."""
        if other.size != self.size:
            raise ValueError("moments of different sizes cannot merge")
        cdef CrossMoments total = CrossMoments(self.size), heavy = self, light = other
        if self.n == 0 or (other.n and shifted(
                other.weight.hi, other.weight_exponent - self.weight_exponent) > self.weight.hi):
            heavy, light = other, self
        total.n, total.saw = self.n + other.n, self.saw | other.saw
        if light.n == 0:
            total.weight, total.weight_exponent = heavy.weight, heavy.weight_exponent
            total.products = heavy.products
            memcpy(total.margins, heavy.margins, self.size * sizeof(Margin))
            return total
        cdef double[:, :, ::1] gaps = zeros((2, 1, self.size))
        with nogil:
            total.set_to_merge(heavy, light, gaps)
        return total

    cdef void set_to_merge(self, CrossMoments heavy, CrossMoments light,
                           double[:, :, ::1] gaps) noexcept nogil:
        self.weight_exponent = max(heavy.weight_exponent, light.weight_exponent)
        cdef DD base = dd_shifted(heavy.weight, heavy.weight_exponent - self.weight_exponent)
        cdef DD added = dd_shifted(light.weight, light.weight_exponent - self.weight_exponent)
        self.weight = dd_add(base, added)
        cdef DD share = dd_div(added, self.weight), step, pull
        cdef Margin incoming
        cdef Py_ssize_t i, j
        for i in range(self.size):
            self.margins[i], incoming = heavy.margins[i], light.margins[i]
            rescale_margin(&self.margins[i], shared_exponent(&self.margins[i], &incoming))
            rescale_margin(&incoming, self.margins[i].exponent)
            set_entry(gaps, 0, i, mean_gap(&self.margins[i], &incoming))
            step = dd_mul(entry(gaps, 0, i), share)
            merge_margin(&self.margins[i], &incoming, step)
            pull = dd_mul(step, base)
            for j in range(i + 1):
                set_entry(self.products, i, j, dd_add(heavy.product_in(self, i, j), dd_add(
                    light.product_in(self, i, j), dd_mul(pull, entry(gaps, 0, j)))))


def cross_moments_from(state):
    return CrossMoments.from_state(state)
