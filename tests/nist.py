"""Reads NIST's Statistical Reference Datasets for linear regression."""

import re
from types import SimpleNamespace

import numpy as np


def read(data_dir, name):
    lines = (data_dir / "nist" / f"{name}.dat").read_text().splitlines()
    header = "\n".join(lines[:60])
    table = np.loadtxt(lines[60:], ndmin=2)

    def numbers(label):
        return re.search(rf"^\s*{label} +([-\d].*)$", header, re.M)[1].split()

    parameters = re.findall(r"^\s*B\d+\s+(\S+)\s+(\S+)", header, re.M)
    return SimpleNamespace(
        y=table[:, 0],
        x=table[:, 1] if table.shape[1] == 2 else table[:, 1:],
        estimates=[estimate for estimate, _ in parameters],
        errors=[error for _, error in parameters],
        residual_std=numbers("Standard Deviation")[0],
        r_squared=numbers("R-Squared")[0],
        regression=numbers("Regression"),
        residual=numbers("Residual"),
    )
