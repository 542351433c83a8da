"""A pytest plugin that runs SciPy's and NumPy's own tests against fastreg's drop-ins."""

import numpy as np
import pytest
import scipy.stats
from scipy._lib._array_api import xp_capabilities_table

from fastreg import compat

calls = dict.fromkeys(["linregress", "pearsonr", "theilslopes", "polyfit"], 0)


def counted(name):
    def function(*arguments, **keywords):
        calls[name] += 1
        return getattr(compat, name)(*arguments, **keywords)

    function.__name__ = name
    return function


for name in ("linregress", "pearsonr", "theilslopes"):
    ours = counted(name)
    xp_capabilities_table[ours] = xp_capabilities_table[getattr(scipy.stats, name)]
    setattr(scipy.stats, name, ours)
np.polyfit = counted("polyfit")


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"calls that reached fastreg: {calls}")


def pytest_sessionfinish(session):
    if not any(calls.values()):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
