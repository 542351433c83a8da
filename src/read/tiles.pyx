# Reading some rows of neighbouring fits as a tile, in which the fits lie side by side whatever the
# input's memory order. Each fit can then take one lane of a vector.
from libc.stdint cimport uint64_t
from libc.stdlib cimport llabs

from ..simd.kernels cimport FR_ALL_SAFE, FR_MASKED_BITS, Strip, fr_to_bits, simd
from .blocks cimport row_of
from .columns cimport (
    ColumnSlice, ColumnView, Source, column_of_fit, copy_or_zero, is_native_float64, read_column,
    row_address,
)
from .rows cimport Reader


cdef inline void pad_fits(double* values, const TileBounds* bounds) noexcept nogil:
    """Write zeros in the lanes that only pad the tile."""
    cdef Py_ssize_t row, fit
    for fit in range(bounds.fits, bounds.width):
        for row in range(bounds.rows):
            values[row * bounds.width + fit] = 0


cdef Tile read_listed_rows(Source source, const TileBounds* bounds, double* hi, double* lo,
                           Reader* reader) noexcept nogil:
    """Do as `read_tile` does for the rows of a segment, by reading each as a tile of its own."""
    cdef TileBounds one = TileBounds(0, 1, bounds.fit, bounds.fits, bounds.width, NULL)
    cdef Tile tile = Tile(hi, NULL, 0, False), row
    cdef Py_ssize_t i
    for i in range(bounds.rows):
        one.row = row_of(bounds.order, bounds.row + i)
        row = read_tile(source, &one, hi + i * tile.step, lo + i * tile.step, reader)
        tile.shared, tile.step = row.shared, 1 if row.shared else bounds.width
        copy_or_zero(row.hi, tile.step, hi + i * tile.step)
        if row.lo != NULL and tile.lo == NULL:
            copy_or_zero(NULL, i * tile.step, lo)
            tile.lo = lo
        if tile.lo != NULL:
            copy_or_zero(row.lo, tile.step, lo + i * tile.step)
    return tile


cdef Tile read_tile(Source source, const TileBounds* bounds, double* hi, double* lo,
                    Reader* reader) noexcept nogil:
    """Return a tile of an N-D source.

    It is left in place if possible, or else copied to `hi` and `lo`.
    """
    if bounds.order != NULL:
        return read_listed_rows(source, bounds, hi, lo, reader)
    cdef ColumnView down = column_of_fit(source, bounds.fit), line = down
    cdef Py_ssize_t across = source.values.strides[source.values.ndim - 1], mask_across = 0, k
    cdef ColumnSlice part
    cdef Tile tile
    if down.mask != NULL:
        mask_across = source.mask.strides[source.mask.ndim - 1]
    tile.hi, tile.lo, tile.step, tile.shared = hi, NULL, bounds.width, False

    if across == 0 and mask_across == 0:
        part = read_column(&down, bounds.row, bounds.rows, False, hi, lo, reader.raw)
        tile.hi, tile.lo, tile.step, tile.shared = part.hi, part.lo, 1, True
        return tile
    cdef bint is_in_place = (is_native_float64(&down)
                             and (<size_t>down.data | down.stride | across) % 8 == 0)
    if is_in_place and across == 8 and bounds.fits == bounds.width:
        tile.hi, tile.step = <double*>(down.data + bounds.row * down.stride), down.stride // 8
        return tile

    # Read in the direction that memory runs: row by row into the tile, or else fit by fit into a
    # buffer that is then transposed.
    cdef bint by_fit = llabs(down.stride) < llabs(across) and bounds.rows > 1
    cdef Py_ssize_t lines = bounds.fits if by_fit else bounds.rows
    cdef Py_ssize_t length = bounds.rows if by_fit else bounds.fits
    cdef Py_ssize_t step = bounds.rows if by_fit else bounds.width
    cdef double* lines_hi = reader.buffers.x if by_fit else hi
    cdef double* lines_lo = reader.buffers.x_lo if by_fit else lo
    cdef const double* gathered = lines_hi
    if by_fit and is_in_place and down.stride == 8:
        lines, step = 0, across // 8
        gathered = <const double*>(down.data + bounds.row * down.stride)
    elif by_fit and across == bounds.rows * down.stride and down.mask == NULL:
        lines, length = 1, bounds.fits * bounds.rows
    if not by_fit:
        line.stride, line.mask_stride = across, mask_across
    for k in range(lines):
        line.data = down.data + bounds.row * down.stride + k * (across if by_fit else down.stride)
        if down.mask != NULL:
            line.mask = (down.mask + bounds.row * down.mask_stride
                         + k * (mask_across if by_fit else down.mask_stride))
        part = read_column(&line, 0, length, False, lines_hi + k * step, lines_lo + k * step,
                           reader.raw)
        if by_fit and lines == 1:
            gathered = part.hi
        else:
            copy_or_zero(part.hi, length, lines_hi + k * step)
        if part.lo != NULL and tile.lo == NULL:
            copy_or_zero(NULL, k * step, lines_lo)
            tile.lo = lo
        if tile.lo != NULL:
            copy_or_zero(part.lo, length, lines_lo + k * step)
    if by_fit:
        simd.transpose(gathered, step, bounds.fits, bounds.rows, hi, bounds.width)
        if tile.lo != NULL:
            simd.transpose(lines_lo, step, bounds.fits, bounds.rows, lo, bounds.width)
    pad_fits(hi, bounds)
    if tile.lo != NULL:
        pad_fits(lo, bounds)
    return tile


cdef void prefetch_next_tile(Source source, const TileBounds* bounds, Strip* strip) noexcept nogil:
    """Tell the kernel to prefetch the next tile, in the order in which that will be read."""
    cdef ColumnView down = column_of_fit(source, bounds.fit)
    cdef size_t across = source.values.strides[source.values.ndim - 1]
    cdef Py_ssize_t row
    strip.upcoming_row, strip.upcoming_fit = down.stride, across
    if bounds.order != NULL:  # These are the same rows of the next fits, if they are evenly spaced.
        row = row_of(bounds.order, bounds.row)
        strip.upcoming = <size_t>row_address(&down, row) + bounds.fits * across
        strip.upcoming_row *= row_of(bounds.order, bounds.row + (bounds.rows > 1)) - row
    elif llabs(down.stride) < llabs(<Py_ssize_t>across):
        strip.upcoming = <size_t>down.data + bounds.fits * across
        strip.upcoming_row *= simd.lanes
    else:
        strip.upcoming = <size_t>row_address(&down, bounds.row + bounds.rows)


cdef bint tile_in_safe_range(const Tile* tile, const TileBounds* bounds) noexcept nogil:
    """Return whether a tile has no low halves, and all its values are in the safe range."""
    cdef Py_ssize_t row
    if tile.lo != NULL:
        return False
    if tile.shared or tile.step == bounds.width:
        return simd.in_safe_range(tile.hi, bounds.rows * tile.step)
    for row in range(bounds.rows):
        if not simd.in_safe_range(tile.hi + row * tile.step, bounds.width):
            return False
    return True


cdef int tile_range_class(const Tile* tile, const TileBounds* bounds) noexcept nogil:
    """Return FR_ALL_SAFE, FR_SAFE_OR_MISSING or 0 for a tile that is not shared."""
    cdef int found = FR_ALL_SAFE if tile.lo == NULL else 0
    cdef Py_ssize_t row
    if found and tile.step == bounds.width:
        return simd.range_class(tile.hi, bounds.rows * tile.step)
    if found:
        for row in range(bounds.rows):
            found &= simd.range_class(tile.hi + row * tile.step, bounds.width)
    return found


cdef bint is_only_masked(const Tile* tile, const TileBounds* bounds) noexcept nogil:
    """Return whether every NaN in a tile marks a masked row, so that none is a missing value.

    The tile must have been read through a mask, which leaves it contiguous.
    """
    cdef uint64_t others = 0, bits
    cdef Py_ssize_t i
    for i in range(bounds.rows * bounds.width):
        bits = fr_to_bits(tile.hi[i])
        others |= (bits ^ FR_MASKED_BITS) & -(((bits >> 52 & 2047) + 1) >> 11)
    return others == 0


cdef double* flatten(double* values, const Tile* tile, const TileBounds* bounds,
                     double* out) noexcept nogil:
    """Return a tile's high or low halves with rows `width` apart, in `out` if they must be copied.

    A shared column is repeated for each fit. It may already lie in `out`.
    """
    cdef Py_ssize_t row, fit
    cdef double value
    if values == NULL or (not tile.shared and tile.step == bounds.width):
        return values
    for row in range(bounds.rows - 1, -1, -1):
        if tile.shared:
            value = values[row]
            for fit in range(bounds.width):
                out[row * bounds.width + fit] = value
        else:
            copy_or_zero(values + row * tile.step, bounds.width, out + row * bounds.width)
    return out
