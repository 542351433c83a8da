# Runs the vector loops of simd/predict.h on any number of points.
from ..simd.kernels cimport Fits, Kernels, Points, scalar, simd


cdef inline const Kernels* select_part(Points* points, Py_ssize_t n, int part) noexcept nogil:
    """Select the points that fill whole vectors (part 0) or the rest (1), and return their path.

    That is NULL if there are no such points.
    """
    cdef Py_ssize_t whole = n - n % simd.lanes
    points.start, points.stop = (whole if part else 0), (n if part else whole)
    if points.start == points.stop:
        return NULL
    return &scalar if part else simd


cdef inline void fitted_values(const Fits* fits, Points* points, Py_ssize_t n) noexcept nogil:
    """Evaluate n points, as the kernel of this name does."""
    cdef const Kernels* path
    cdef int part
    for part in range(2):
        path = select_part(points, n, part)
        if path != NULL:
            path.fitted_values(fits, points)
