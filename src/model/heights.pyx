# The heights of solved models at new points, and the coordinates that their errors come from.
from libc.math cimport fabs, isfinite
from libc.stdint cimport int64_t

from ..arith.double_double cimport DD, dd, dd_add, dd_mul, dd_shifted, dd_times, distance, shifted
from ..arith.moments cimport triangle
from ..simd.kernels cimport Node
from .form cimport ModelForm
from .layout cimport (
    RESIDUAL, ROWS_USED, TOTAL_WEIGHT, X_SCALES, Y_CENTRE, Y_CENTRE_LO, Y_SCALE, Form, centre_of,
    slope_of,
)

from numpy import empty


cdef double plain_runs(const Form* form, const double* outcome, const double* design,
                       const DD* point, double* runs, double* size) noexcept nogil:
    """Sets each predictor's distance from the pivot. Returns the rise, and sets the `size` of the
    terms that it was left from."""
    cdef const Node* nodes = <const Node*>(design + form.nodes)
    cdef double rise = 0, power = 1
    cdef Py_ssize_t j
    size[0] = 0
    for j in range(form.predictors):
        if form.degree:
            power *= ((point[0].hi - nodes[j].hi) + (point[0].lo - nodes[j].lo)) * nodes[j].scale
            runs[j] = (power - design[form.centres + j]) - design[form.centres_lo + j]
        else:
            power = 0
            runs[j] = (point[j].hi - design[form.centres + j]) + (
                point[j].lo - design[form.centres_lo + j])
        rise += outcome[form.slopes + j] * runs[j]
        size[0] += fabs(outcome[form.slopes + j]) * (fabs(runs[j]) + fabs(power))
    return rise


cdef DD exact_rise(const Form* form, const double* outcome, const double* design,
                   const DD* point) noexcept nogil:
    cdef const Node* nodes = <const Node*>(design + form.nodes)
    cdef DD rise = dd(0, 0), term = dd(1, 0)
    cdef Py_ssize_t j
    for j in range(form.predictors):
        if form.degree:
            term = dd_mul(term, dd_times(distance(point[0], dd(nodes[j].hi, nodes[j].lo)),
                                         nodes[j].scale))
        else:
            term = point[j]
        rise = dd_add(rise, dd_mul(slope_of(form, outcome, j),
                                   distance(term, centre_of(form, design, j))))
    return rise


cdef void set_coordinates(const Form* form, const double* design, const double* runs, double* out,
                          Py_ssize_t step) noexcept nogil:
    """What the height gains from each orthonormal direction of y."""
    cdef const double* direction
    cdef double share
    cdef Py_ssize_t j, k
    out[0] = design[form.directions]
    for j in range(form.predictors):
        direction, share = design + form.directions + triangle(j + 1) + 1, 0
        for k in range(j + 1):
            share += direction[k] * runs[k]
        out[(j + 1) * step] = share


def model_fitted_values(ModelForm model not None, const double[:, ::1] y_states not None,
                        const double[:, ::1] x_states not None, const int64_t[::1] places not None,
                        const double[:, :, ::1] points not None, double[:, ::1] out not None):
    """Point i has a high and a low half points[:, j, i] for each stored column, and belongs to the
    model places[i]. out[:, i] gets the halves of its height, in ticks of y, and then if it has
    room its coordinates."""
    cdef const Form* form = &model.form
    cdef Py_ssize_t count = places.shape[0], i, j
    cdef double[::1] spare = empty(3 * form.predictors)
    cdef double* runs = &spare[2 * form.predictors]
    cdef DD* point = <DD*>&spare[0]
    cdef const double* outcome
    cdef const double* design
    cdef double rise, size
    cdef DD height, pivot
    cdef int exponent
    model.check(y_states, x_states, y_states.shape[0], True)
    if not (points.shape[0] == 2 and points.shape[1] == form.stored
            and out.shape[0] in (2, form.predictors + 3)
            and points.shape[2] == out.shape[1] == count):
        raise ValueError("the points do not match")
    for i in range(count):
        if not 0 <= places[i] < y_states.shape[0]:
            raise IndexError(places[i])
    with nogil:
        for i in range(count):
            outcome = &y_states[places[i], 0]
            design = &x_states[min(places[i], x_states.shape[0] - 1), 0]
            for j in range(form.stored):
                exponent = <int>design[form.x_scale if form.degree else X_SCALES + j]
                point[j] = dd_shifted(dd(points[0, j, i], points[1, j, i]), -exponent)
            pivot = dd(outcome[Y_CENTRE], outcome[Y_CENTRE_LO]) if form.has_intercept else dd(0, 0)
            rise = plain_runs(form, outcome, design, point, runs, &size)
            # Exactly, where rounding the terms would move it by over 1e-11 of the scatter.
            if size * size * max(design[TOTAL_WEIGHT], outcome[ROWS_USED]) < (
                    1e10 * outcome[RESIDUAL]):
                height = dd_add(pivot, dd(rise, 0))
            else:
                height = dd_add(pivot, exact_rise(form, outcome, design, point))
            if not isfinite(height.lo):
                height = dd(pivot.hi + rise, 0)
            exponent = <int>outcome[Y_SCALE]
            out[0, i], out[1, i] = shifted(height.hi, exponent), shifted(height.lo, exponent)
            if out.shape[0] > 2:
                set_coordinates(form, design, runs, &out[2, i], count)
