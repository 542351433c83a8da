"""The compiled core: accumulate, merge and solve, with the GIL released.

Its parts are modules that take from each other only what their .pxd files declare. They are all
linked into this one binary, from which this module loads them, and it offers their public names.
"""

import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from importlib.util import module_from_spec

from fastreg._core.simd.kernels cimport (
    FR_CONSTANT_X, FR_DEPENDENT_COLUMNS, FR_DIGITS_LOST, FR_HIGHEST_DEGREE, FR_INFINITE_VALUES,
    FR_MISSING_VALUES, FR_OK, FR_ROW_MISSING, FR_ROW_NEGATIVE_WEIGHT, FR_TOO_FEW_ROWS,
    FR_WEIGHT_RANGE, fr_path, fr_use, simd,
)

# From the bottom up: a part that cimports a later one fails to load.
PARTS = """
    runtime.memoryviews runtime.jobs runtime.thread_pool
    read.columns read.sequences
    read.tiles read.blocks read.staging read.keys read.key_indexer read.sorted_keys
    read.csv_characters read.text read.group_scan read.elementwise read.log_sigmas read.magnitudes
    line.block line.accumulate line.solution line.one_fit line.store line.predict_lines
    model.form model.basis model.powers model.ldl model.finalise model.fixed_effects
    model.aggregate model.float64_solver model.shared_design model.one_model
    model.merging model.decay model.moments_arrays model.predict_models
    modes.grid modes.axis modes.rolling modes.groups modes.refine_groups
    modes.segments modes.reorder modes.many_models modes.shared_axis modes.scattered
    windows.window_bounds windows.interiors windows.windows_job windows.outputs
    scores.scoring scores.meat scores.line_meat scores.sandwich scores.p_values
""".split()

OK, TOO_FEW_ROWS, CONSTANT_X = FR_OK, FR_TOO_FEW_ROWS, FR_CONSTANT_X
MISSING_VALUES, INFINITE_VALUES = FR_MISSING_VALUES, FR_INFINITE_VALUES
WEIGHT_RANGE, DEPENDENT_COLUMNS, DIGITS_LOST = FR_WEIGHT_RANGE, FR_DEPENDENT_COLUMNS, FR_DIGITS_LOST
ROW_MISSING, ROW_NEGATIVE_WEIGHT = FR_ROW_MISSING, FR_ROW_NEGATIVE_WEIGHT
HIGHEST_DEGREE = FR_HIGHEST_DEGREE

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
    folder, _, own = name.rpartition(".")
    sys.modules[folder] = module_from_spec(ModuleSpec(folder, None, is_package=True))
    loader = ExtensionFileLoader(name, __file__)
    part = sys.modules[name] = module_from_spec(ModuleSpec(name, loader, origin=__file__))
    loader.exec_module(part)
    if sys.modules.get(own) is part:  # Cython's shared code also files itself under its last name
        del sys.modules[own]
    globals().update({key: value for key, value in vars(part).items() if key[0] != "_"})


__path__ = []
for _part in PARTS:
    _load(f"{__name__}.{_part}")
