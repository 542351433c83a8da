# Integer division that rounds up, for cutting rows into tasks and padding them to whole vectors.


cdef inline Py_ssize_t ceil_div(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    """Return a / b rounded up, for a >= 0 and b > 0."""
    return (a + b - 1) // b


cdef inline Py_ssize_t round_up(Py_ssize_t a, Py_ssize_t step) noexcept nogil:
    """Return the least multiple of `step` that is at least a."""
    return ceil_div(a, step) * step
