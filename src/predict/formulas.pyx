# Runs the formulas of simd/formulas.h over arrays that broadcast together.
cimport cython

from ..read.columns cimport ColumnSlice
from ..read.elementwise cimport ElementwiseJob
from ..simd.kernels cimport (
    FR_CORRELATION_INTERVAL, FR_FULL_LEVERAGE, FR_INFLUENCE, FR_INTERVAL, scalar, simd,
)

FULL_LEVERAGE = FR_FULL_LEVERAGE

# Each formula's index in a path's table, and its numbers of operands and of outputs.
FORMULAS = {
    "influence": (FR_INFLUENCE, 5, 3),
    "interval": (FR_INTERVAL, 3, 2),
    "correlation_interval": (FR_CORRELATION_INTERVAL, 3, 2),
}

cdef enum:
    MAX_OPERANDS = 5


@cython.final
cdef class FormulaJob(ElementwiseJob):
    """Applies one of the FORMULAS, element by element."""

    cdef int formula

    def __cinit__(self, operands, outputs, name):
        self.formula, operand_count, output_count = FORMULAS[name]
        if (self.operands, self.outputs) != (operand_count, output_count) or None in self.sources:
            raise ValueError(f"these are not the operands and the outputs of {name}")
        self.cost *= self.outputs

    cdef void apply(self, const ColumnSlice* operands, Py_ssize_t n, double** outs,
                    double* scratch) noexcept nogil:
        cdef const double* values[MAX_OPERANDS]
        cdef Py_ssize_t whole = n - n % simd.lanes, k
        for k in range(self.operands):
            values[k] = operands[k].hi
        simd.formulas[self.formula](values, outs, 0, whole)
        scalar.formulas[self.formula](values, outs, whole, n)
