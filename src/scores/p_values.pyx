# Two-sided p-values of Student's t. The degrees of freedom need not be whole, and may be infinite.
# simd/p_values.h has the method.
cimport cython

from ..read.columns cimport ColumnSlice
from ..read.elementwise cimport ElementwiseJob
from ..simd.kernels cimport FR_P_VALUE_BLOCK, simd

cdef enum:
    P_VALUE_COST = 30


def t_p_value(double t, double df):
    """Return the two-sided p-value of one t statistic."""
    cdef double p
    simd.t_p_values(&t, &df, 1, &p)
    return p


@cython.final
cdef class PValuesJob(ElementwiseJob):
    """Computes two-sided p-values, element by element.

    The operands are t and the degrees of freedom.
    """

    def __cinit__(self, operands, outputs):
        if self.operands != 2 or None in self.sources:
            raise ValueError("each t needs its degrees of freedom")
        self.cost *= P_VALUE_COST

    cdef void apply(self, const ColumnSlice* operands, Py_ssize_t n, double** outs,
                    double* scratch) noexcept nogil:
        cdef Py_ssize_t start = 0
        while start < n:
            simd.t_p_values(operands[0].hi + start, operands[1].hi + start,
                            min(n - start, <Py_ssize_t>FR_P_VALUE_BLOCK), outs[0] + start)
            start += FR_P_VALUE_BLOCK
