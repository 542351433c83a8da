# Short cuts for the fitted values of one line or model at a small array of float64.
#
# They skip the Python layer's conversions, and give the same bits as `PredictJob`.
from cpython.buffer cimport PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.mem cimport PyMem_RawFree
from libc.string cimport memset

from ..arith.double_double cimport DD, dd
from ..line.solution cimport Solution
from ..line.solve cimport SolvedLine
from ..model.form cimport ModelForm
from ..model.layout cimport (
    RESIDUAL, ROWS_USED, TOTAL_WEIGHT, X_SCALES, Y_CENTRE, Y_CENTRE_LO, Y_SCALE, Form,
)
from ..read.columns cimport ColumnView, packed, view_float64
from ..runtime.jobs cimport COST_PER_THREAD
from ..runtime.scratch cimport allocate
from ..simd.kernels cimport (
    FR_FIT_ROWS, FR_FIT_SSE, FR_FIT_SXX, FR_FIT_WEIGHT, FR_MEAN, FR_MEAN_LO, FR_NODES, FR_PIVOT,
    FR_PIVOT_LO, FR_SLOPES, FR_SLOPES_LO, Fits, Numbers, Points, simd,
)
from .points cimport fitted_values

cdef object empty

from numpy import empty


cdef enum:
    BLOCK_POINTS = 512
    PITCH = BLOCK_POINTS + 8


cdef inline void set_numbers(Fits* fits, int table, const double* values) noexcept:
    """Give every point the same numbers, which lie next to each other."""
    fits.numbers[table] = Numbers(values, 1, False)


cdef void predict_rows(const Fits* fits, const ColumnView* x, Py_ssize_t columns, Py_ssize_t step,
                       Py_ssize_t n, const double** pointers, double* buffers,
                       double* out) noexcept nogil:
    """Write the fitted values at n rows of x, whose columns are `step` bytes apart.

    `pointers` has room for two pointers for each column, and `buffers` for PITCH doubles for each.
    """
    cdef double[3 * PITCH] scratch
    cdef Points points = Points(pointers, pointers + columns, 0, 0, PITCH, NULL, NULL, NULL,
                                &scratch[0], &scratch[PITCH], &scratch[2 * PITCH], NULL, NULL)
    cdef bint is_matrix = columns > 1 and step == 8 and x.stride % 8 == 0
    cdef ColumnView column = x[0]
    cdef Py_ssize_t start = 0, rows, j
    while start < n:
        rows = min(n - start, <Py_ssize_t>BLOCK_POINTS)
        if is_matrix:
            simd.transpose(<const double*>(x.data + start * x.stride), x.stride // 8, rows, columns,
                           buffers, PITCH)
        for j in range(columns):
            column.data, pointers[columns + j] = x.data + j * step, NULL
            pointers[j] = buffers + j * PITCH
            if not is_matrix:
                pointers[j] = <const double*>packed(&column, start, rows, <char*>pointers[j])
        points.out = out + start
        fitted_values(fits, &points, rows)
        start += rows


cdef object predict_array(const Fits* fits, x, bint is_matrix):
    """Return the fitted values at a float64 array, or None unless x is one that is small."""
    cdef Py_ssize_t columns = fits.predictors if is_matrix else 1, n
    cdef Py_buffer x_buffer, out_buffer
    cdef ColumnView view
    cdef double* memory = NULL
    memset(&x_buffer, 0, sizeof(Py_buffer))  # Releasing an empty buffer does nothing.
    memset(&view, 0, sizeof(ColumnView))
    out_buffer = x_buffer
    try:
        if not view_float64(x, 1 + is_matrix, &x_buffer, &view):
            return None
        n = x_buffer.shape[0]
        if (is_matrix and x_buffer.shape[1] != columns) or (
                n * fits.predictors >= 2 * COST_PER_THREAD):
            return None
        out = empty(n)
        PyObject_GetBuffer(out, &out_buffer, PyBUF_WRITABLE)
        memory = <double*>allocate(columns * (PITCH * sizeof(double) + 2 * sizeof(double*)))
        with nogil:
            predict_rows(fits, &view, columns, x_buffer.strides[x_buffer.ndim - 1], n,
                         <const double**>(memory + columns * PITCH), memory,
                         <double*>out_buffer.buf)
        return out
    finally:
        PyMem_RawFree(memory)
        PyBuffer_Release(&x_buffer)
        PyBuffer_Release(&out_buffer)


def predict_line(Solution solution not None, x):
    """Return a line's fitted values at one float or at a 1-D float64 array, or else None."""
    cdef const SolvedLine* line = &solution.line
    cdef DD x_mean = line.x_mean, y_mean = line.y_mean
    cdef const double* pointers[2]
    cdef double value, buffer, fitted
    cdef ColumnView view
    cdef Fits fits
    if line.x_exponent or line.y_exponent:
        return None
    if not line.has_intercept:
        x_mean = y_mean = dd(0, 0)
    memset(&fits, 0, sizeof(Fits))
    fits.predictors = 1
    set_numbers(&fits, FR_PIVOT, &x_mean.hi)
    set_numbers(&fits, FR_PIVOT_LO, &x_mean.lo)
    set_numbers(&fits, FR_MEAN, &y_mean.hi)
    set_numbers(&fits, FR_MEAN_LO, &y_mean.lo)
    set_numbers(&fits, FR_SLOPES, &line.slope.hi)
    set_numbers(&fits, FR_SLOPES_LO, &line.slope.lo)
    set_numbers(&fits, FR_FIT_SSE, &line.sse)
    set_numbers(&fits, FR_FIT_SXX, &line.sxx.hi)
    if type(x) is not float:
        return predict_array(&fits, x, False)
    value = x
    memset(&view, 0, sizeof(ColumnView))
    view.data, view.stride, view.itemsize = <const char*>&value, 8, 8
    predict_rows(&fits, &view, 1, 8, 1, pointers, &buffer, &fitted)
    return fitted


def predict_model(ModelForm model not None, const double[:, ::1] y_states not None,
                  const double[:, ::1] x_states not None, x):
    """Return one model's fitted values at the rows of a float64 array, or else None.

    x has shape (n, predictors), or (n,) for a polynomial.
    """
    cdef const Form* form = &model.form
    cdef Py_ssize_t j
    cdef Fits fits
    model.check(y_states, x_states, 1, False)
    cdef const double* y_state = &y_states[0, 0]
    cdef const double* x_state = &x_states[0, 0]
    for j in range(form.stored):
        if y_state[Y_SCALE] or x_state[form.x_scale if form.degree else X_SCALES + j]:
            return None
    memset(&fits, 0, sizeof(Fits))
    fits.predictors = form.predictors
    set_numbers(&fits, FR_PIVOT, x_state + form.centres)
    set_numbers(&fits, FR_PIVOT_LO, x_state + form.centres_lo)
    set_numbers(&fits, FR_SLOPES, y_state + form.slopes)
    set_numbers(&fits, FR_SLOPES_LO, y_state + form.slopes_lo)
    set_numbers(&fits, FR_FIT_SSE, y_state + RESIDUAL)
    set_numbers(&fits, FR_FIT_WEIGHT, x_state + TOTAL_WEIGHT)
    set_numbers(&fits, FR_FIT_ROWS, y_state + ROWS_USED)
    if form.has_intercept:
        set_numbers(&fits, FR_MEAN, y_state + Y_CENTRE)
        set_numbers(&fits, FR_MEAN_LO, y_state + Y_CENTRE_LO)
    if form.degree:
        set_numbers(&fits, FR_NODES, x_state + form.nodes)
    return predict_array(&fits, x, not form.degree)
