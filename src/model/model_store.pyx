# The store of solved models.
#
# A complete store has the two states of each model, as layout.pxd describes them. It serves single
# models, and those whose rows will be scored. Any other store has a column for each entry that the
# caller wants, and leaves out what simd/model_store.h finds to be negligible.
cimport cython
from cpython.buffer cimport PyBuffer_IsContiguous
from cpython.memoryview cimport PyMemoryView_GET_BUFFER
from libc.stdint cimport int64_t
from libc.string cimport memcpy, strcmp

from ..simd.kernels cimport (
    FR_ALWAYS, FR_INTERCEPT_ROW, FR_LOW_HALF_OF_X, FR_LOW_HALF_OF_Y, FR_UNLESS_ZERO, Models,
    StoredEntry, scalar,
)
from .form cimport ModelForm
from .layout cimport Form, fail_model

from numpy import zeros

# The kinds of entry. All but the first are written only where they are needed.
ALWAYS, UNLESS_ZERO, INTERCEPT_ROW = FR_ALWAYS, FR_UNLESS_ZERO, FR_INTERCEPT_ROW
LOW_HALF_OF_X, LOW_HALF_OF_Y = FR_LOW_HALF_OF_X, FR_LOW_HALF_OF_Y


@cython.final
cdef class ModelStore:
    """Wraps the arrays for `size` models. If it `shares_x`, they have one x state between them."""

    def __cinit__(self, ModelForm model not None, Py_ssize_t size, bint shares_x):
        """Make a store that has no arrays yet. Call `hold_states` or `hold_columns` next."""
        cdef const Form* f = &model.form
        self.model, self.size, self.shares_x = model, size, shares_x
        self.y_states = self.x_states = None
        self.columns = Models(f.predictors, f.slopes, f.slopes_lo, f.effective, f.estimates,
                              f.y_state_size, f.centres, f.centres_lo, f.directions, f.x_state_size,
                              f.degree, f.x_scale, f.nodes, f.power_directions, f.power_scales,
                              f.epsilons, <const double*>f.ticks, NULL, 0, False)

    def hold_states(self, double[:, ::1] y_states not None, double[:, ::1] x_states not None):
        """Make the store complete, with a row of each array for each model."""
        self.model.check(y_states, x_states, self.size, True)
        if x_states.shape[0] != (1 if self.shares_x else self.size):
            raise ValueError("the arrays must have a row for each model")
        self.y_states, self.x_states, self.is_complete = y_states, x_states, True

    def hold_columns(self, list blocks not None, const Py_ssize_t[:, ::1] columns not None):
        """Take float64 arrays of shape (columns, models), with those of the y state first.

        For each of their columns in turn, `columns` has the index of its entry among those of the y
        state and then the x state, and its kind. Unless that is ALWAYS, it must start as zeros.
        """
        cdef const Form* form = &self.model.form
        cdef Py_ssize_t count = 0, entry, kind, k
        cdef const Py_buffer* view
        cdef bint is_of_y
        self.blocks = [memoryview(block) for block in blocks]
        self.entries = zeros((columns.shape[0] + 1, sizeof(StoredEntry)), "u1")
        self.columns.entries = <StoredEntry*>&self.entries[0, 0]
        for block in self.blocks:
            view = PyMemoryView_GET_BUFFER(block)
            if (view.ndim != 2 or view.readonly or strcmp(view.format, b"d")
                    or not PyBuffer_IsContiguous(view, b"C") or columns.shape[1] != 2
                    or count + view.shape[0] > columns.shape[0]):
                raise ValueError("these are not the columns that are listed")
            for k in range(view.shape[0]):
                entry, kind = columns[count, 0], columns[count, 1]
                is_of_y = entry < form.y_state_size
                if not (0 <= entry < form.y_state_size + form.x_state_size
                        and FR_ALWAYS <= kind <= FR_INTERCEPT_ROW
                        and (self.y_entry_count == count or not is_of_y)
                        and view.shape[1] == (self.size if is_of_y or not self.shares_x else 1)):
                    raise ValueError("each column needs an entry, and a place for each model")
                self.columns.entries[count] = StoredEntry(<double*>view.buf + k * view.shape[1],
                                                          entry, <int>kind, kind == FR_ALWAYS)
                self.columns.may_drop |= kind > FR_UNLESS_ZERO
                self.y_entry_count, count = self.y_entry_count + is_of_y, count + 1
        self.entry_count = count
        self.columns.entry_count = self.y_entry_count if self.shares_x else count

    def put_failed(self, const int64_t[::1] indices not None, int status):
        """Store a model that has no rows and this status at each of the indices."""
        cdef const Form* form = &self.model.form
        cdef double[::1] memory = zeros(form.y_state_size + form.x_state_size + form.predictors)
        cdef States states = States(&memory[0], &memory[form.y_state_size],
                                    &memory[form.y_state_size + form.x_state_size])
        cdef Py_ssize_t k
        fail_model(form, 0, status, states.y, states.x)
        for k in range(indices.shape[0]):
            if not 0 <= indices[k] < self.size:
                raise IndexError(indices[k])
            self.put(indices[k], &states)

    def written(self):
        """Return a byte for each column, which is 0 if the column holds only its first zeros."""
        return bytes([self.columns.entries[k].is_written for k in range(self.entry_count)])

    cdef int check(self, ModelForm model, Py_ssize_t fits, bint may_share) except -1:
        """Raise ValueError unless this is a store for so many such models."""
        if model is not self.model or fits != self.size or (self.shares_x and not may_share):
            raise ValueError("the store must have a place for each model")
        return 0

    cdef void put(self, Py_ssize_t index, const States* states) noexcept nogil:
        """Store one model, which may change its y state. A shared x state is not written."""
        cdef const Form* form = &self.model.form
        if not self.is_complete:
            scalar.store_models(&self.columns, states.y, states.x, &index, 1, states.spare)
            return
        memcpy(&self.y_states[index, 0], states.y, form.y_state_size * sizeof(double))
        if not self.shares_x:
            memcpy(&self.x_states[index, 0], states.x, form.x_state_size * sizeof(double))

    cdef void put_shared(self, const States* states) noexcept nogil:
        """Store the x state that all the models share. The y state may hold any numbers."""
        cdef Models columns = self.columns
        cdef Py_ssize_t index = 0
        if self.is_complete:
            memcpy(&self.x_states[0, 0], states.x, columns.x_state_size * sizeof(double))
            return
        columns.entries += self.y_entry_count
        columns.entry_count = self.entry_count - self.y_entry_count
        scalar.store_models(&columns, states.y, states.x, &index, 1, states.spare)
