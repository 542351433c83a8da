"""The compiled core, which sums rows into moments, merges them and solves, without the GIL.

It knows nothing of dataframes or result classes, and never raises for bad rows: it returns row
flags and statuses, from which the Python layer makes its messages.

Each .pyx file in src/ is a module that offers the others only what its .pxd file declares. A .pxd
file that has no .pyx is inlined. The modules are all linked into one binary, from which this module
loads them, and it exports their public names. The folders are, from the bottom up:

 simd/     The vector loops, in C, compiled once for each instruction set. Start at kernels.h.
 arith/    Double-double arithmetic, scaling by powers of two, and moments with their merge.
 runtime/  Jobs, the thread pool that runs their tasks, and scratch memory.
 read/     Reading columns of any dtype as doubles; group keys; the scan of rows by group.
 line/     The tuned path for one predictor: summing, solving and storing.
 model/    The general path for multiple and polynomial regression, fixed effects and decay.
 predict/  Fitted values, residuals and bands at new points, and other formulas for each row.
 modes/    Jobs for many fits: along an axis, by group, and lines in windows of rows.
 panels/   The reduced system of several fixed effects: its product, its graph and its singletons.
 windows/  Any model in rolling, timed, expanding or decaying windows; and lines fed row by row.
 methods/  The lines that are not least squares: Theil-Sen, Passing-Bablok, Huber, Deming and York.
 scores/   Inference: the meat of sandwich covariances, and p-values of t.

docs/accuracy.md explains the arithmetic. In names, `dd` and a pair of `hi` and `lo` halves stand
for double-double, and a tick is the unit in which a column of times is stored.
"""

import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from importlib.util import module_from_spec

from fastreg._core.simd.kernels cimport (
    FR_CONSTANT_X, FR_DEPENDENT_COLUMNS, FR_DIGITS_LOST, FR_HIGHEST_DEGREE, FR_INFINITE_VALUES,
    FR_MISSING_VALUES, FR_OK, FR_ROW_MISSING, FR_ROW_NEGATIVE_WEIGHT, FR_TOO_FEW_ROWS,
    FR_WEIGHT_RANGE, fr_path, fr_use, simd,
)

# The modules, in the order in which they are loaded. One that cimports a later one fails to load.
PARTS = """
    runtime.memoryviews runtime.jobs runtime.thread_pool
    read.columns read.sequences
    read.tiles read.blocks read.staging read.keys read.key_indexer read.sorted_keys
    read.csv_characters read.text read.group_scan read.elementwise read.log_sigmas read.magnitudes
    line.block line.accumulate line.solution line.one_fit line.store
    model.form model.model_store
    model.basis model.powers model.ldl model.finalise model.fixed_effects
    model.aggregate model.float64_solver model.shared_design model.one_model
    model.merging model.decay model.moments_arrays
    predict.predict_job predict.predict_arrays predict.formulas
    modes.grid modes.segments modes.axis modes.rolling modes.groups modes.refine_groups
    modes.reorder modes.many_models modes.shared_axis modes.scattered
    panels.reduced_system
    windows.window_bounds windows.interiors windows.checkpoints windows.windows_job
    windows.outputs windows.even_windows windows.live_line
    methods.select methods.sample methods.slope_order methods.slope_ranks methods.rank_lines
    methods.huber methods.deming methods.york methods.method_job
    scores.scoring scores.meat scores.clusters scores.line_scores scores.line_meat
    scores.line_clusters scores.sandwich scores.p_values
""".split()

OK, TOO_FEW_ROWS, CONSTANT_X = FR_OK, FR_TOO_FEW_ROWS, FR_CONSTANT_X
MISSING_VALUES, INFINITE_VALUES = FR_MISSING_VALUES, FR_INFINITE_VALUES
WEIGHT_RANGE, DEPENDENT_COLUMNS, DIGITS_LOST = FR_WEIGHT_RANGE, FR_DEPENDENT_COLUMNS, FR_DIGITS_LOST
ROW_MISSING, ROW_NEGATIVE_WEIGHT = FR_ROW_MISSING, FR_ROW_NEGATIVE_WEIGHT
HIGHEST_DEGREE = FR_HIGHEST_DEGREE

fr_use(fr_path(0))


def available_paths():
    """Return the names of the instruction sets that this CPU can run, fastest first."""
    names = []
    while fr_path(len(names)) != NULL:
        names.append(fr_path(len(names)).name.decode())
    return names


def current_path():
    """Return the name of the instruction set whose vector loops are in use."""
    return simd.name.decode()


def use_path(name):
    """Switch to the vector loops of the named instruction set. No fit may be running."""
    fr_use(fr_path(available_paths().index(name)))


def _load(name):
    """Initialise one of the modules in this binary, and export its public names from here."""
    folder, _, own = name.rpartition(".")
    sys.modules[folder] = module_from_spec(ModuleSpec(folder, None, is_package=True))
    loader = ExtensionFileLoader(name, __file__)
    part = sys.modules[name] = module_from_spec(ModuleSpec(name, loader, origin=__file__))
    loader.exec_module(part)
    # Cython's shared utility module also registers itself under its unqualified name.
    if sys.modules.get(own) is part:
        del sys.modules[own]
    globals().update({key: value for key, value in vars(part).items() if key[0] != "_"})


__path__ = []
for _part in PARTS:
    _load(f"{__name__}.{_part}")
