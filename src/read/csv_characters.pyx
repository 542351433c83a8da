"""A search of a CSV file's bytes, so that the reader checks cells only for characters that occur.
"""

from libc.stdint cimport uint8_t


def find_special_characters(bytes text):
    """Return which of "#", "+-" and "_" the text holds. An underscore counts only after a digit."""
    cdef const uint8_t* codes = text
    cdef Py_ssize_t k, size = len(text)
    cdef uint8_t has_hash = codes[0] == c'#', has_plus_minus = 0, has_underscore = 0
    with nogil:
        for k in range(1, size):  # It has no branches, so that the compiler can vectorise it.
            has_hash |= codes[k] == c'#'
            has_plus_minus |= (codes[k - 1] == c'+') & (codes[k] == c'-')
            has_underscore |= (<uint8_t>(codes[k - 1] - c'0') < 10) & (codes[k] == c'_')
    found = {"#": has_hash, "+-": has_plus_minus, "_": has_underscore}
    return {sign for sign in found if found[sign]}
