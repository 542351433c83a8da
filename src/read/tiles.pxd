# Tiles: some rows of several neighbouring fits. See tiles.pyx.
from ..simd.kernels cimport FR_MASKED_BITS, Rows, Strip, fr_from_bits
from .blocks cimport Segment
from .columns cimport Source, copy_or_zero
from .rows cimport Reader


# Part of one input. Row i of fit k is at [i * step + k] or, if all the fits share the column, at
# [i].
cdef struct Tile:
    double* hi
    double* lo
    Py_ssize_t step
    bint shared


# The first row and the first fit of a tile, and how many of each it has. `width` is `fits`, rounded
# up to whole vectors. If there is an `order`, the rows are counted in that segment.
cdef struct TileBounds:
    Py_ssize_t row, rows, fit, fits, width
    const Segment* order


cdef Tile read_tile(Source source, const TileBounds* bounds, double* hi, double* lo,
                    Reader* reader) noexcept nogil
cdef void prefetch_next_tile(Source source, const TileBounds* bounds, Strip* strip) noexcept nogil
cdef bint tile_in_safe_range(const Tile* tile, const TileBounds* bounds) noexcept nogil
cdef int tile_range_class(const Tile* tile, const TileBounds* bounds) noexcept nogil
cdef bint is_only_masked(const Tile* tile, const TileBounds* bounds) noexcept nogil
cdef double* flatten(double* values, const Tile* tile, const TileBounds* bounds,
                     double* out) noexcept nogil


cdef inline void mask_padding(Rows* given, const Rows* flat,
                              const TileBounds* bounds) noexcept nogil:
    """Mark y as masked in any lanes that only pad the tile, after copying it to `flat`."""
    cdef Py_ssize_t row, fit
    if bounds.fits < bounds.width:
        copy_or_zero(given.y, given.n, flat.y)
        given.y = flat.y
    for fit in range(bounds.fits, bounds.width):
        for row in range(bounds.rows):
            flat.y[row * bounds.width + fit] = fr_from_bits(FR_MASKED_BITS)
