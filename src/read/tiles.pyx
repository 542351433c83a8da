# Reading some rows of neighbouring fits, so that they lie side by side whatever the memory order.
from libc.stdint cimport uint64_t
from libc.stdlib cimport llabs

from ..simd.kernels cimport FR_ALL_TAME, FR_MASKED_BITS, Strip, fr_to_bits, simd
from .columns cimport (
    ColumnView, Source, Stretch, column_of_fit, copy_line, is_plain, read_column, row_address,
)
from .rows cimport Reader


cdef inline void pad_fits(double* values, const Patch* patch) noexcept nogil:
    cdef Py_ssize_t row, fit
    for fit in range(patch.fits, patch.width):
        for row in range(patch.rows):
            values[row * patch.width + fit] = 0


cdef Tile read_tile(Source source, const Patch* patch, double* hi, double* lo,
                    Reader* reader) noexcept nogil:
    cdef ColumnView down = column_of_fit(source, patch.fit), line = down
    cdef Py_ssize_t across = source.values.strides[source.values.ndim - 1], mask_across = 0, k
    cdef Stretch part
    cdef Tile tile
    if down.mask != NULL:
        mask_across = source.mask.strides[source.mask.ndim - 1]
    tile.hi, tile.lo, tile.step, tile.shared = hi, NULL, patch.width, False

    if across == 0 and mask_across == 0:
        part = read_column(&down, patch.row, patch.rows, False, hi, lo, reader.raw)
        tile.hi, tile.lo, tile.step, tile.shared = part.hi, part.lo, 1, True
        return tile
    cdef bint is_in_place = is_plain(&down) and (<size_t>down.data | down.stride | across) % 8 == 0
    if is_in_place and across == 8 and patch.fits == patch.width:
        tile.hi, tile.step = <double*>(down.data + patch.row * down.stride), down.stride // 8
        return tile

    # Read lines in the direction that memory runs, into the tile or for transposing into it.
    cdef bint by_fit = llabs(down.stride) < llabs(across)
    cdef Py_ssize_t lines = patch.fits if by_fit else patch.rows
    cdef Py_ssize_t length = patch.rows if by_fit else patch.fits
    cdef Py_ssize_t step = patch.rows if by_fit else patch.width
    cdef double* lines_hi = reader.buffers.x if by_fit else hi
    cdef double* lines_lo = reader.buffers.x_lo if by_fit else lo
    cdef const double* gathered = lines_hi
    if by_fit and is_in_place and down.stride == 8:
        lines, step = 0, across // 8
        gathered = <const double*>(down.data + patch.row * down.stride)
    elif by_fit and across == patch.rows * down.stride and down.mask == NULL:
        lines, length = 1, patch.fits * patch.rows
    if not by_fit:
        line.stride, line.mask_stride = across, mask_across
    for k in range(lines):
        line.data = down.data + patch.row * down.stride + k * (across if by_fit else down.stride)
        if down.mask != NULL:
            line.mask = down.mask + patch.row * down.mask_stride + k * (
                mask_across if by_fit else down.mask_stride)
        part = read_column(&line, 0, length, False, lines_hi + k * step, lines_lo + k * step,
                           reader.raw)
        if by_fit and lines == 1:
            gathered = part.hi
        else:
            copy_line(part.hi, length, lines_hi + k * step)
        if part.lo != NULL and tile.lo == NULL:
            copy_line(NULL, k * step, lines_lo)
            tile.lo = lo
        if tile.lo != NULL:
            copy_line(part.lo, length, lines_lo + k * step)
    if by_fit:
        simd.transpose(gathered, step, patch.fits, patch.rows, hi, patch.width)
        if tile.lo != NULL:
            simd.transpose(lines_lo, step, patch.fits, patch.rows, lo, patch.width)
    pad_fits(hi, patch)
    if tile.lo != NULL:
        pad_fits(lo, patch)
    return tile


cdef void aim_at_next_tile(Source source, const Patch* patch, Strip* strip) noexcept nogil:
    """Has the kernel prefetch the next tile, in the order in which that will be read."""
    cdef ColumnView down = column_of_fit(source, patch.fit)
    cdef size_t across = source.values.strides[source.values.ndim - 1]
    strip.upcoming_row, strip.upcoming_fit = down.stride, across
    if llabs(down.stride) < llabs(<Py_ssize_t>across):
        strip.upcoming = <size_t>down.data + patch.fits * across
        strip.upcoming_row *= simd.lanes
    else:
        strip.upcoming = <size_t>row_address(&down, patch.row + patch.rows)


cdef bint tile_is_tame(const Tile* tile, const Patch* patch) noexcept nogil:
    cdef Py_ssize_t row
    if tile.lo != NULL:
        return False
    if tile.shared or tile.step == patch.width:
        return simd.is_tame(tile.hi, patch.rows * tile.step)
    for row in range(patch.rows):
        if not simd.is_tame(tile.hi + row * tile.step, patch.width):
            return False
    return True


cdef int tameness_of(const Tile* tile, const Patch* patch) noexcept nogil:
    """Of one that is not shared."""
    cdef int found = FR_ALL_TAME if tile.lo == NULL else 0
    cdef Py_ssize_t row
    if found and tile.step == patch.width:
        return simd.tameness(tile.hi, patch.rows * tile.step)
    if found:
        for row in range(patch.rows):
            found &= simd.tameness(tile.hi + row * tile.step, patch.width)
    return found


cdef bint is_only_masked(const Tile* tile, const Patch* patch) noexcept nogil:
    """Whether no NaN in it is a missing value. It has been read through a mask, so it is packed."""
    cdef uint64_t others = 0, bits
    cdef Py_ssize_t i
    for i in range(patch.rows * patch.width):
        bits = fr_to_bits(tile.hi[i])
        others |= (bits ^ FR_MASKED_BITS) & -(((bits >> 52 & 2047) + 1) >> 11)
    return others == 0


cdef double* flatten(double* values, const Tile* tile, const Patch* patch,
                     double* out) noexcept nogil:
    """A tile's hi or lo with rows `width` apart. A shared one may already lie in `out`."""
    cdef Py_ssize_t row, fit
    cdef double value
    if values == NULL or (not tile.shared and tile.step == patch.width):
        return values
    for row in range(patch.rows - 1, -1, -1):
        if tile.shared:
            value = values[row]
            for fit in range(patch.width):
                out[row * patch.width + fit] = value
        else:
            copy_line(values + row * tile.step, patch.width, out + row * patch.width)
    return out
