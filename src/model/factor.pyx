# Solving a model: C = L D L^T in double-double, with y as the last variable.
#
# Row j of M = L^-1 is what is left of variable j when those before it are regressed out, and D[j]
# is the sum of squares of that. So y's row holds the coefficients, and its pivot the residual sum.
cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport fabs, sqrt

from ..arith.double_double cimport DD, NOISE, dd, dd_add, dd_div, dd_mul, dd_neg, dd_sub
from ..arith.moments cimport Margin, mean_of
from .cross_moments cimport CrossMoments, dd_dot, entry, set_entry

from numpy import zeros

# A remainder this small beside the columns that it came from is the factorisation's own rounding.
cdef double FACTOR_NOISE = 4e-15
# A remainder this large beside its own column is never put down to the rounding of the input.
cdef double CLEARLY_INDEPENDENT = 1.0 / 32


@cython.final
cdef class Factor:
    def __cinit__(self, CrossMoments moments not None, bint has_intercept, epsilons):
        """`epsilons` is the relative rounding of each predictor's values as they were given."""
        cdef Py_ssize_t j
        cdef DD mean
        self.moments, self.size, self.has_intercept = moments, moments.size, has_intercept
        self.triangles, self.vectors = zeros((2, self.size, self.size)), zeros((2, 2, self.size))
        self.spreads, self.roundings = zeros(self.size), zeros(self.size)
        for j in range(self.size):
            mean = mean_of(&moments.margins[j])
            if has_intercept:
                set_entry(self.vectors, 1, j, mean)
            self.spreads[j] = sqrt(max(self.product(j, j).hi, 0.0))
            if j < self.size - 1:
                self.roundings[j] = epsilons[j] * sqrt(
                    fabs(moments.products[0, j, j]) + moments.weight.hi * mean.hi * mean.hi)
            with nogil:
                self.add_row(j)
            PyErr_CheckSignals()

    cdef DD product(self, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        cdef DD centred = entry(self.moments.products, i, j)
        if self.has_intercept:
            return centred
        cdef DD total = dd_mul(self.moments.weight, mean_of(&self.moments.margins[i]))
        return dd_add(centred, dd_mul(total, mean_of(&self.moments.margins[j])))

    cdef DD scaled_row_dot(self, Py_ssize_t row) noexcept nogil:
        return dd_dot(&self.vectors[0, 0, 0], &self.vectors[1, 0, 0], &self.triangles[0, row, 0],
                      &self.triangles[1, row, 0], row)

    cdef void add_row(self, Py_ssize_t j) noexcept nogil:
        """A variable that depends on those before it gets the pivot 0 and no further part."""
        cdef double[:, :, ::1] t = self.triangles
        cdef double sources = self.spreads[j], rounding = self.roundings[j], limit
        cdef DD value
        cdef Py_ssize_t k
        for k in range(j):
            value = dd_sub(self.product(j, k), self.scaled_row_dot(k)) if t[0, k, k] else dd(0, 0)
            set_entry(self.vectors, 0, k, value)
            set_entry(t, j, k, dd_div(value, entry(t, k, k)) if t[0, k, k] else value)
        for k in range(j):
            value = dd_add(entry(t, j, k), dd_dot(&t[0, j, k + 1], &t[1, j, k + 1], &t[0, k, k + 1],
                                                  &t[1, k, k + 1], j - k - 1))
            set_entry(t, k, j, dd_neg(value))
            sources += fabs(value.hi) * self.spreads[k]
            rounding += fabs(value.hi) * self.roundings[k]
        self.total, self.explained = self.product(j, j), self.scaled_row_dot(j)
        value = dd_sub(self.total, self.explained)
        if j < self.size - 1:
            limit = FACTOR_NOISE * sources + min(rounding, CLEARLY_INDEPENDENT * self.spreads[j])
        else:
            limit = sqrt(NOISE) * sources
            for k in range(j):
                if fabs(t[0, k, j]) * self.spreads[k] <= NOISE * sources:
                    set_entry(t, k, j, dd(-0.0, 0))
        set_entry(t, j, j, value if value.hi > limit * limit else dd(0, 0))

    cdef double worst_inflation(self) noexcept nogil:
        """The largest variance inflation factor among the predictors that are not constant."""
        cdef double worst = 0, inverse
        cdef Py_ssize_t j, k
        for j in range(self.size - 1):
            if self.spreads[j] == 0:
                continue
            inverse = 1 / self.triangles[0, j, j]
            for k in range(j + 1, self.size - 1):
                if self.triangles[0, k, k]:
                    inverse += self.triangles[0, j, k] ** 2 / self.triangles[0, k, k]
            worst = max(worst, inverse * self.spreads[j] ** 2)
        return worst

    def numbers(self):
        """In the moments' scaled units. Double-doubles have a first dimension of 2."""
        cdef double[:, :, ::1] at_means = zeros((2, 1, self.size))
        cdef Py_ssize_t j, k
        cdef DD value
        with nogil:
            for j in range(self.size):
                value = entry(self.vectors, 1, j)
                for k in range(j):
                    value = dd_add(value, dd_mul(entry(self.triangles, k, j),
                                                 entry(self.vectors, 1, k)))
                if fabs(value.hi) <= NOISE * fabs(self.vectors[0, 1, j]):
                    value = dd(0, 0)
                set_entry(at_means, 0, j, value)
        cdef Margin* margins = self.moments.margins
        return {
            "triangles": self.triangles.base,
            "pivot_point": self.vectors.base[:, 1],
            "at_means": at_means.base[:, 0],  # M times that point; for y, the intercept
            "spreads": self.spreads.base,
            "explained": self.explained.hi,
            "total": self.total.hi,
            "weight": self.moments.weight.hi,
            "weight_exponent": self.moments.weight_exponent,
            "exponents": [margins[j].exponent for j in range(self.size)],
            "means": [mean_of(&margins[j]).hi for j in range(self.size)],
            "ranges": [(margins[j].low.hi, margins[j].high.hi) for j in range(self.size)],
        }
