# Merging, ageing, rescaling and solving moments that Python holds between calls.
#
# These are the partial aggregates of streams, Dask collections and accumulators. Each is one row of
# an array of bytes, of shape (fits, moments_size(model)).
cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport fabs, frexp, ldexp
from libc.stdint cimport int64_t, uint8_t

from ..arith.double_double cimport DD, dd, dd_add, dd_mul, two_product
from ..arith.integers cimport ceil_div
from ..arith.moments cimport Marginal, Moments, marginals_of, products_of, set_mean, triangle
from ..runtime.jobs cimport Job, check_moments_array
from ..runtime.scratch cimport Arena
from ..simd.kernels cimport FR_DEPENDENT_COLUMNS, Node
from .aggregate cimport basis_of, model_moments_bytes
from .basis cimport Basis, rebase
from .decay cimport DecayWeights, age_moments, merge_later_part, normalise
from .finalise cimport solve_moments
from .form cimport ModelForm
from .layout cimport Form
from .ldl cimport Ldl, alloc_ldl, ldl_entry
from .merging cimport Merger, alloc_merger, copy_moments, merge_part
from .model_store cimport ModelStore, States, alloc_states

from numpy import dtype, zeros
PAIR = dtype([("hi", float), ("lo", float)], align=True)
MARGINAL = dtype([("base", float), ("rest", PAIR), ("exponent", "intc"), ("low", PAIR),
                  ("high", PAIR)], align=True)


def moments_size(ModelForm model not None):
    """Return the size in bytes of one model's moments, with a polynomial's basis."""
    return model_moments_bytes(&model.form)


def moments_dtype(Py_ssize_t size):
    """Return the NumPy dtype of the `Moments` of `size` variables.

    Its field names are part of the saved format, in which "saw" is the row flags and "margins" the
    marginals.
    """
    return dtype([("n", "i8"), ("saw", "intc"), ("weight_exponent", "intc"), ("weight", PAIR),
                  ("margins", MARGINAL, (size,)), ("products", PAIR, (triangle(size),))],
                 align=True)


def count_rows(const uint8_t[:, ::1] moments_array):
    """Return the total rows used by an array of moments, and the flags of the rows left out."""
    cdef Py_ssize_t k
    cdef int64_t n = 0
    cdef int row_flags = 0
    if <size_t>moments_array.shape[1] < sizeof(Moments):
        raise ValueError("these are not moments")
    for k in range(moments_array.shape[0]):
        n += (<const Moments*>&moments_array[k, 0]).n
        row_flags |= (<const Moments*>&moments_array[k, 0]).row_flags
    return n, row_flags


cdef object new_merger(Merger* merger, const Form* form):
    """Set up a merger, and return its memory, which the caller must keep alive."""
    cdef Arena arena = Arena(NULL, 0, False)
    alloc_merger(merger, &arena, form)
    memory = bytearray(arena.used)
    arena = Arena(<char*>memory, 0, False)
    alloc_merger(merger, &arena, form)
    return memory


@cython.final
cdef class MergeJob(Job):
    """Merges pairs of moments: out[k] is ours[indices[k, 0]] merged with theirs[indices[k, 1]].

    `indices` has shape (fits, 2), and -1 stands for no rows.
    """

    cdef ModelForm model
    cdef const uint8_t[:, ::1] ours, theirs
    cdef const int64_t[:, ::1] indices
    cdef uint8_t[:, ::1] out
    cdef Py_ssize_t per_task

    def __cinit__(self, ModelForm model not None, const uint8_t[:, ::1] ours not None,
                  const uint8_t[:, ::1] theirs not None, const int64_t[:, ::1] indices not None,
                  uint8_t[:, ::1] out not None):
        cdef Py_ssize_t each = 50 * (model.form.predictors + 1) ** 2 * max(model.form.degree, 1)
        cdef Arena arena = Arena(NULL, 0, False)
        cdef Merger merger
        alloc_merger(&merger, &arena, &model.form)
        check_moments_array(ours, ours.shape[0], merger.size)
        check_moments_array(theirs, theirs.shape[0], merger.size)
        check_moments_array(out, indices.shape[0] if indices.shape[1] == 2 else -1, merger.size)
        self.model = model
        self.ours = ours
        self.theirs = theirs
        self.indices = indices
        self.out = out
        self.per_task, self.scratch_doubles = 1 + (1 << 22) // each, arena.used // sizeof(double)
        self.tasks, self.cost = ceil_div(out.shape[0], self.per_task), each * out.shape[0]

    cdef inline const Moments* moments_at(self, bint is_theirs, Py_ssize_t k) noexcept nogil:
        """Return one of the two moments that go into out[k], or NULL if there are none."""
        cdef Py_ssize_t index = self.indices[k, <int>is_theirs]
        if is_theirs:
            return <Moments*>&self.theirs[index, 0] if 0 <= index < self.theirs.shape[0] else NULL
        return <Moments*>&self.ours[index, 0] if 0 <= index < self.ours.shape[0] else NULL

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        cdef Arena arena = Arena(<char*>scratch, 0, True)
        cdef Py_ssize_t k
        cdef Moments* total
        cdef Merger merger
        alloc_merger(&merger, &arena, &self.model.form)
        for k in range(task * self.per_task, min((task + 1) * self.per_task, self.out.shape[0])):
            total = copy_moments(&merger, self.moments_at(False, k), <Moments*>&self.out[k, 0])
            if self.moments_at(True, k) != NULL:
                merge_part(&merger, total, self.moments_at(True, k))
        return 0


def decay_moments(ModelForm model not None, uint8_t[:, ::1] moments, DecayWeights decay,
                  double halflives):
    """Age one fit's moments in place by so many half-lives, and return their new decay weights."""
    check_moments_array(moments, 1, model_moments_bytes(&model.form))
    age_moments(&model.form, <Moments*>&moments[0, 0], &decay, halflives)
    return decay


def merge_decayed(ModelForm model not None, uint8_t[:, ::1] total, DecayWeights decay,
                  const uint8_t[:, ::1] later, DecayWeights later_decay):
    """Merge `later` into `total`, and return the total's new decay weights.

    Each is an array of one row, and both must have been aged to the same time.
    """
    cdef Merger merger
    _memory = new_merger(&merger, &model.form)
    check_moments_array(total, 1, merger.size)
    check_moments_array(later, 1, merger.size)
    merge_later_part(&merger, <Moments*>&total[0, 0], &decay, <Moments*>&later[0, 0], &later_decay)
    return decay


def normalise_moments(ModelForm model not None, uint8_t[:, ::1] moments, DecayWeights decay):
    """Scale one fit's decayed moments for solving, in place.

    Return the effective rows and the unit.
    """
    cdef double effective, unit
    check_moments_array(moments, 1, model_moments_bytes(&model.form))
    normalise(&model.form, <Moments*>&moments[0, 0], &decay, 1, &effective, &unit)
    return effective, unit


cdef void rescale_variable(Moments* m, Py_ssize_t size, Py_ssize_t j, DD factor) noexcept nogil:
    """Change moments of `size` variables as if variable j had been multiplied by a factor."""
    cdef Marginal* marginal = &marginals_of(m)[j]
    cdef DD* products = products_of(m, size)
    cdef DD top = two_product(marginal.base, factor.hi)
    cdef Py_ssize_t i, at
    set_mean(marginal, top.hi, dd_add(dd_add(dd(top.lo, 0), two_product(marginal.base, factor.lo)),
                                      dd_mul(marginal.rest, factor)))
    marginal.low, marginal.high = dd_mul(marginal.low, factor), dd_mul(marginal.high, factor)
    for i in range(size):
        at = triangle(max(i, j)) + min(i, j)
        products[at] = dd_mul(products[at], dd_mul(factor, factor) if i == j else factor)


cdef void rescale_basis(Moments* m, Basis* basis, int degree, DD factor) noexcept nogil:
    """Change a polynomial's moments and basis as if x had been multiplied by a factor."""
    cdef Basis old = basis[0]
    cdef int k, exponent = 0
    cdef DD node
    frexp(factor.hi, &exponent)
    basis.low, basis.high = dd_mul(old.low, factor), dd_mul(old.high, factor)
    for k in range(degree + 1):
        node = dd_mul(dd(old.nodes[k].hi, old.nodes[k].lo), factor)
        basis.nodes[k] = Node(node.hi, node.lo, ldexp(old.nodes[k].scale, -exponent))
    rebase(m, &old, factor, basis, degree)


def rescale_moments(ModelForm model not None, uint8_t[:, ::1] moments_array, Py_ssize_t column,
                    factor):
    """Change moments in place as if one column had been multiplied by a whole number.

    `column` counts the stored predictors, and then y. This converts times to a finer tick.
    """
    cdef const Form* form = &model.form
    cdef DD exact = dd(float(factor), float(factor - int(float(factor))))
    cdef Moments* m
    cdef Py_ssize_t k
    check_moments_array(moments_array, moments_array.shape[0], model_moments_bytes(form))
    if not 0 <= column <= form.stored:
        raise IndexError(column)
    for k in range(moments_array.shape[0]):
        PyErr_CheckSignals()
        m = <Moments*>&moments_array[k, 0]
        if form.degree and column == 0:
            rescale_basis(m, basis_of(form, m), form.degree, exact)
        else:
            rescale_variable(m, form.predictors + 1, column + form.predictors - form.stored, exact)


@cython.final
cdef class SolveJob(Job):
    """Solves each row of an array of moments into the same index of a store."""

    cdef ModelForm model
    cdef const uint8_t[:, ::1] moments_array
    cdef ModelStore store
    cdef Py_ssize_t per_task
    # If a single model fails with DEPENDENT_COLUMNS, this is the predictor that depends on others.
    cdef readonly Py_ssize_t dependent_column
    cdef double[::1] contributions

    def __cinit__(self, ModelForm model not None, const uint8_t[:, ::1] moments_array not None,
                  ModelStore store not None):
        cdef Py_ssize_t size = model.form.predictors + 1, each = 1000 + 2 * size ** 3
        cdef Arena arena = Arena(NULL, 0, False)
        cdef Ldl ldl
        cdef States states
        check_moments_array(moments_array, moments_array.shape[0], model_moments_bytes(&model.form))
        store.check(model, moments_array.shape[0], False)
        self.model, self.moments_array, self.store = model, moments_array, store
        alloc_ldl(&ldl, &arena, size)
        alloc_states(&states, &arena, &model.form)
        self.scratch_doubles, self.per_task = arena.used // sizeof(double), 1 + 200_000 // each
        self.tasks = ceil_div(moments_array.shape[0], self.per_task)
        self.cost = each * moments_array.shape[0]
        self.contributions = zeros(size)

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        cdef const Form* form = &self.model.form
        cdef Arena arena = Arena(<char*>scratch, 0, True)
        cdef Py_ssize_t count = self.moments_array.shape[0], k, j
        cdef const Moments* m
        cdef Ldl f
        cdef States states
        cdef int status
        alloc_ldl(&f, &arena, form.predictors + 1)
        alloc_states(&states, &arena, form)
        f.allows_float64 = True
        for k in range(task * self.per_task, min((task + 1) * self.per_task, count)):
            m = <const Moments*>&self.moments_array[k, 0]
            status = solve_moments(form, &f, m, basis_of(form, m), states.y, states.x, <void*>self)
            self.store.put(k, &states)
            if status == FR_DEPENDENT_COLUMNS and count == 1:
                self.dependent_column = f.dependent_column
                if not f.is_nearly_constant:
                    for j in range(f.dependent_column):
                        self.contributions[j] = (
                            fabs(ldl_entry(&f, j, f.dependent_column).hi) * f.norms[j])
        return 0

    def dependency_sizes(self):
        """Return how much each earlier predictor contributes to the dependent one, as a norm."""
        return self.contributions.base[:self.dependent_column]
