"""The type that a key had in its library, so that a table of fits can be joined back to its rows.

It is held as the library's name and either text or Arrow's serialised schema, so that saved
results refer to none of the library's classes.
"""

import io
import sys
from typing import Any

from .containers import library_of, native

KeyType = tuple[str, str | bytes]

# Keys of these types come back as they were without help.
_PLAIN = {"polars": {"Int32", "Int64", "String"}, "pyarrow": {"int32", "int64", "string"}}


def key_type_of(data: Any) -> KeyType | None:
    """Return the type of a pandas, Polars or PyArrow column, unless NumPy's own says it all."""
    library = library_of(data := native(data))
    dtype = getattr(data, "type" if library == "pyarrow" else "dtype", None)
    if library is None or dtype is None:
        return None
    if library == "pandas":
        return None if library_of(dtype) is None else (library, str(dtype))
    if str(dtype) in _PLAIN[library] or (library == "polars" and dtype.is_object()):
        return None
    package = sys.modules[library]
    if library == "pyarrow":
        return library, package.schema([("key", dtype)]).serialize().to_pybytes()
    return library, package.DataFrame(schema={"key": dtype}).write_ipc_stream(None).getvalue()


def as_key_type(keys: Any, key_type: KeyType) -> Any:
    """Return a column of keys in that type, if it is of the same library and can hold them."""
    library, saved = key_type
    if library_of(keys) != library:
        return keys
    package = sys.modules[library]
    try:
        if isinstance(saved, str):
            return keys.astype(saved)
        # Times of day that have nanoseconds are held as durations, which cast only as integers.
        if library == "polars":
            dtype = package.read_ipc_stream(io.BytesIO(saved)).schema["key"]
            return (keys.to_physical() if dtype == package.Time else keys).cast(dtype)
        dtype = package.ipc.read_schema(package.py_buffer(saved)).field(0).type
        if package.types.is_time(dtype) and package.types.is_duration(keys.type):
            keys = keys.cast("int64")
        if package.types.is_dictionary(dtype):
            keys = keys.cast(dtype.value_type).dictionary_encode()
        return keys.cast(dtype)
    except Exception:  # each library has errors of its own for a cast that it cannot make
        return keys
