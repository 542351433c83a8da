"""The compiled core: accumulate, merge and solve, with the GIL released.

Its parts are modules that take from each other only what their .pxd files declare. They are all
linked into this one binary, from which this module loads them, and it offers their public names.
"""

import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from importlib.util import module_from_spec

from fastreg._core.simd.kernels cimport fr_path, fr_use, simd

# From the bottom up: a part that cimports a later one fails to load.
PARTS = """
    runtime.memoryviews runtime.jobs
    read.columns read.tiles read.keys
    line.block line.accumulate line.solution line.summaries line.one_fit line.store
    model.cross_moments model.factor model.cross
    modes.grid modes.axis modes.rolling modes.groups modes.revisit
""".split()

fr_use(fr_path(0))


def available_paths():
    """The names of the vector paths that this CPU can run, fastest first."""
    names = []
    while fr_path(len(names)) != NULL:
        names.append(fr_path(len(names)).name.decode())
    return names


def current_path():
    return simd.name.decode()


def use_path(name):
    """Switches path. No fit may be running."""
    fr_use(fr_path(available_paths().index(name)))


def _load(name):
    folder = name.rpartition(".")[0]
    sys.modules[folder] = module_from_spec(ModuleSpec(folder, None, is_package=True))
    loader = ExtensionFileLoader(name, __file__)
    part = sys.modules[name] = module_from_spec(ModuleSpec(name, loader, origin=__file__))
    loader.exec_module(part)
    globals().update({key: value for key, value in vars(part).items() if key[0] != "_"})


__path__ = []
for _part in PARTS:
    _load(f"{__name__}.{_part}")
