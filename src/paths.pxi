# The choice among the instruction sets that the vector loops are built for.
from kernels cimport Kernels, fr_path

cdef const Kernels* simd = fr_path(0)


def available_paths():
    """The names of the paths that this CPU can run, fastest first."""
    names = []
    while fr_path(len(names)) != NULL:
        names.append(fr_path(len(names)).name.decode())
    return names


def current_path():
    return simd.name.decode()


def use_path(name):
    """Switches path. No fit may be running."""
    global simd
    simd = fr_path(available_paths().index(name))
