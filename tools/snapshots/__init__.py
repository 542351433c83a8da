"""The cases of `snapshot.py`.

Each family yields pairs of a name and a function, which is handed a `Sheet` to write on. Whatever
is random in a case follows from its name, so that it gives the same values when it is run alone.
"""

import contextlib
import gc
import tempfile
import warnings

import dask

from . import calls, drop_ins, matrix, small
from .sheet import Sheet

FAMILIES = (matrix, small, drop_ins, calls)


def run(wanted):
    """The values of every case that has `wanted` in its name."""
    cases = {}
    gc.freeze()
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        dask.config.set(scheduler="synchronous"),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("always")
        warnings.simplefilter("ignore", ResourceWarning)
        for family in FAMILIES:
            for name, case in family.cases():
                if wanted in name and name not in cases:
                    sheet = Sheet(name, folder)
                    warnings.showwarning = sheet.hear
                    case(sheet)
                    cases[name] = sheet.values
    return cases
