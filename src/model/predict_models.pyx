# Fitted values of solved models at new points, and the coordinates that give their standard errors.
#
# Points are measured from the model's pivot, which is the means of its terms, or the origin if
# there is no intercept. With dx = terms - pivot and dy = slopes . dx, the fitted value is pivot_y +
# dy. So a large offset costs no digits. layout.pxd describes the x state and the y state.
from cpython.buffer cimport PyBuffer_Release
from cpython.mem cimport PyMem_RawFree
from libc.math cimport fabs, isfinite
from libc.stdint cimport int64_t
from libc.string cimport memset

from ..arith.double_double cimport DD, dd, dd_add, dd_ldexp, dd_mul, dd_times, distance
from ..arith.moments cimport triangle
from ..read.columns cimport ColumnView, view_float64
from ..runtime.scratch cimport allocate
from ..simd.kernels cimport Node
from .form cimport ModelForm
from .layout cimport (
    RESIDUAL, ROWS_USED, TOTAL_WEIGHT, X_SCALES, Y_CENTRE, Y_CENTRE_LO, Y_SCALE, Form, centre_of,
    slope_of,
)

cdef object empty

from numpy import empty


cdef enum:
    MOST_VALUES = 1 << 24  # in one call of `predict_model`, which Ctrl-C cannot interrupt
    # Points are copied this many at a time, since a vector load of values that were only just
    # stored one by one would stall.
    BLOCK_ROWS = 32


cdef inline double dy_float64(const Form* form, const double* y_state, const double* x_state,
                              const DD* point, double* dx, double* size) noexcept nogil:
    """Return dy at one point, in float64, and write dx, which has shape (predictors,).

    `point` has the scaled value of each stored column. size[0] gets the sum of the absolute values
    of the terms of dy, which bounds its rounding error.
    """
    cdef const Node* nodes = <const Node*>(x_state + form.nodes)
    cdef double dy = 0, power = 1, total = 0
    cdef Py_ssize_t j
    for j in range(form.predictors):
        if form.degree:
            power *= ((point[0].hi - nodes[j].hi) + (point[0].lo - nodes[j].lo)) * nodes[j].scale
            dx[j] = (power - x_state[form.centres + j]) - x_state[form.centres_lo + j]
        else:
            power = 0
            dx[j] = ((point[j].hi - x_state[form.centres + j])
                     + (point[j].lo - x_state[form.centres_lo + j]))
        dy += y_state[form.slopes + j] * dx[j]
        total += fabs(y_state[form.slopes + j]) * (fabs(dx[j]) + fabs(power))
    size[0] = total
    return dy


cdef DD dy_dd(const Form* form, const double* y_state, const double* x_state,
              const DD* point) noexcept nogil:
    """Return dy at one point, in double-double."""
    cdef const Node* nodes = <const Node*>(x_state + form.nodes)
    cdef DD dy = dd(0, 0), term = dd(1, 0)
    cdef Py_ssize_t j
    for j in range(form.predictors):
        if form.degree:
            term = dd_mul(term, dd_times(distance(point[0], dd(nodes[j].hi, nodes[j].lo)),
                                         nodes[j].scale))
        else:
            term = point[j]
        dy = dd_add(dy,
                    dd_mul(slope_of(form, y_state, j), distance(term, centre_of(form, x_state, j))))
    return dy


cdef void set_coordinates(const Form* form, const double* x_state, const double* dx, double* out,
                          Py_ssize_t step) noexcept nogil:
    """Write a point's coordinates in the model's orthonormal basis, `step` doubles apart.

    There are predictors + 1 of them. The sum of their squares, times the residual variance, is the
    classical variance of the fitted value.
    """
    cdef const double* direction
    cdef double share
    cdef Py_ssize_t j, k
    out[0] = x_state[form.directions]
    for j in range(form.predictors):
        direction, share = x_state + form.directions + triangle(j + 1) + 1, 0
        for k in range(j + 1):
            share += direction[k] * dx[k]
        out[(j + 1) * step] = share


cdef inline DD scaled_value(const Form* form, const double* x_state, Py_ssize_t j,
                            DD value) noexcept nogil:
    """Return a value of stored column j in the scale that the model was fitted in."""
    return dd_ldexp(value, -<int>x_state[form.x_scale if form.degree else X_SCALES + j])


cdef inline DD fitted_at(const Form* form, const double* y_state, const double* x_state,
                         const DD* point, double* dx) noexcept nogil:
    """Return a model's fitted value at a point, in y's stored units, and write the point's `dx`.

    `point` has a scaled value for each stored column.
    """
    cdef DD fitted, pivot = dd(0, 0)
    cdef double dy, size
    if form.has_intercept:
        pivot = dd(y_state[Y_CENTRE], y_state[Y_CENTRE_LO])
    dy = dy_float64(form, y_state, x_state, point, dx, &size)
    # Use double-double where rounding the terms would move the fitted value by over 1e-11 of the
    # residuals' standard deviation.
    if size * size * max(x_state[TOTAL_WEIGHT], y_state[ROWS_USED]) < 1e10 * y_state[RESIDUAL]:
        fitted = dd_add(pivot, dd(dy, 0))
    else:
        fitted = dd_add(pivot, dy_dd(form, y_state, x_state, point))
    if not isfinite(fitted.lo):
        fitted = dd(pivot.hi + dy, 0)
    return dd_ldexp(fitted, <int>y_state[Y_SCALE])


def predict_model(ModelForm model not None, const double[:, ::1] y_states not None,
                  const double[:, ::1] x_states not None, x):
    """Return one model's fitted values at the rows of a float64 array, or None for any other x.

    x has shape (n, predictors), or (n,) for a polynomial.
    """
    cdef const Form* form = &model.form
    cdef Py_buffer buffer
    cdef ColumnView view
    cdef Py_ssize_t n, step, start = 0, rows, i, j
    cdef double[::1] out
    cdef const char* row
    cdef DD* points = NULL
    cdef double* dx
    cdef DD fitted
    model.check(y_states, x_states, 1, False)
    cdef const double* y_state = &y_states[0, 0]
    cdef const double* x_state = &x_states[0, 0]
    memset(&buffer, 0, sizeof(Py_buffer))  # Releasing an empty buffer does nothing.
    try:
        if not (view_float64(x, 1 if form.degree else 2, &buffer, &view)
                and (form.degree or buffer.shape[1] == form.stored)
                and buffer.shape[0] <= MOST_VALUES // form.predictors):
            return None
        n, step = buffer.shape[0], buffer.strides[buffer.ndim - 1]
        out = array = empty(n)
        points = <DD*>allocate((BLOCK_ROWS + 1) * form.predictors * sizeof(DD))
        dx = <double*>(points + BLOCK_ROWS * form.predictors)
        with nogil:
            while start < n:
                rows = min(n - start, BLOCK_ROWS)
                for i in range(rows):
                    row = view.data + (start + i) * view.stride
                    for j in range(form.stored):
                        points[i * form.stored + j] = scaled_value(
                            form, x_state, j, dd((<const double*>(row + j * step))[0], 0))
                for i in range(rows):
                    fitted = fitted_at(form, y_state, x_state, points + i * form.stored, dx)
                    out[start + i] = fitted.hi + fitted.lo
                start += rows
        return array
    finally:
        PyMem_RawFree(points)
        PyBuffer_Release(&buffer)


def model_fitted_values(ModelForm model not None, const double[:, ::1] y_states not None,
                        const double[:, ::1] x_states not None, const int64_t[::1] indices not None,
                        const double[:, :, ::1] points not None, double[:, ::1] out not None):
    """Write the fitted values of models at new points to `out`.

    `y_states` has a row for each model, and `x_states` has one for each or one for all. `points`
    has shape (2, stored columns, n) and holds high and low halves. Point i belongs to the model
    indices[i].

    `out` has shape (2, n) or (predictors + 3, n). Its first two rows get the high and low halves of
    the fitted values, in y's stored units. Any other rows get the points' coordinates in the
    orthonormal basis, from which standard errors are computed.
    """
    cdef const Form* form = &model.form
    cdef Py_ssize_t count = indices.shape[0], i, j
    cdef double[::1] spare = empty(3 * form.predictors)
    cdef double* dx = &spare[2 * form.predictors]
    cdef DD* point = <DD*>&spare[0]
    cdef const double* y_state
    cdef const double* x_state
    cdef DD fitted
    model.check(y_states, x_states, y_states.shape[0], True)
    if not (points.shape[0] == 2 and points.shape[1] == form.stored
            and out.shape[0] in (2, form.predictors + 3)
            and points.shape[2] == out.shape[1] == count):
        raise ValueError("the points do not match")
    for i in range(count):
        if not 0 <= indices[i] < y_states.shape[0]:
            raise IndexError(indices[i])
    with nogil:
        for i in range(count):
            y_state = &y_states[indices[i], 0]
            x_state = &x_states[min(indices[i], x_states.shape[0] - 1), 0]
            for j in range(form.stored):
                point[j] = scaled_value(form, x_state, j, dd(points[0, j, i], points[1, j, i]))
            fitted = fitted_at(form, y_state, x_state, point, dx)
            out[0, i], out[1, i] = fitted.hi, fitted.lo
            if out.shape[0] > 2:
                set_coordinates(form, x_state, dx, &out[2, i], count)
