from ..simd.kernels cimport FR_MASKED_BITS, Rows, Strip, fr_from_bits
from .columns cimport Source, copy_line
from .rows cimport Reader


cdef struct Tile:
    # Part of one input: row i of fit k is at [i * step + k], or if it is shared at [i].
    double* hi
    double* lo
    Py_ssize_t step
    bint shared


cdef struct Patch:
    # The rows and fits that a strip covers; `width` is `fits` in whole vectors.
    Py_ssize_t row, rows, fit, fits, width


cdef Tile read_tile(Source source, const Patch* patch, double* hi, double* lo,
                    Reader* reader) noexcept nogil
cdef void aim_at_next_tile(Source source, const Patch* patch, Strip* strip) noexcept nogil
cdef bint tile_is_tame(const Tile* tile, const Patch* patch) noexcept nogil
cdef int tameness_of(const Tile* tile, const Patch* patch) noexcept nogil
cdef bint is_only_masked(const Tile* tile, const Patch* patch) noexcept nogil
cdef double* flatten(double* values, const Tile* tile, const Patch* patch,
                     double* out) noexcept nogil


cdef inline void mask_padding(Rows* given, const Rows* flat, const Patch* patch) noexcept nogil:
    cdef Py_ssize_t row, fit
    if patch.fits < patch.width:
        copy_line(given.y, given.n, flat.y)
        given.y = flat.y
    for fit in range(patch.fits, patch.width):
        for row in range(patch.rows):
            flat.y[row * patch.width + fit] = fr_from_bits(FR_MASKED_BITS)
