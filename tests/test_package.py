"""Importing, and the choice of vector path."""

import shutil
from pathlib import Path

import pytest

import fastreg
from fastreg import _core


@pytest.mark.parametrize("name", _core.available_paths())
def test_a_path_can_be_forced(python, name):
    shown = python("import fastreg; fastreg.show_config()", FASTREG_SIMD=name).stdout
    assert ["simd", name] in [line.split() for line in shown.splitlines()]


def test_the_fastest_path_is_the_default(python):
    code = "import fastreg; print(fastreg.show_config('dicts')['simd'])"
    assert python(code, FASTREG_SIMD="").stdout.strip() == _core.available_paths()[0]


def test_an_unknown_path_is_refused(python):
    done = python("import fastreg", check=False, FASTREG_SIMD="mmx")
    assert "FASTREG_SIMD is 'mmx'" in done.stderr and "scalar" in done.stderr


def test_a_slope_needs_numpy_alone(python):
    python(
        "import sys, numpy; before = {name.split('.')[0] for name in sys.modules}\n"
        "import fastreg; fastreg.fit([1, 2, 3], [1, 2, 4]).slope\n"
        "added = {name.split('.')[0] for name in sys.modules} - before - sys.stdlib_module_names\n"
        "assert {name for name in added if 'cython' not in name} == {'fastreg'}, added"
    )


def test_an_unbuilt_checkout_says_what_to_do(python, tmp_path):
    unbuilt = shutil.ignore_patterns("*.so", "*.pyd")
    shutil.copytree(Path(fastreg.__file__).parent, tmp_path / "fastreg", ignore=unbuilt)
    # An editable install's finder would supply the core.
    code = "import sys; sys.meta_path = [f for f in sys.meta_path if 'editable' not in repr(f)]\n"
    assert "pip install -e ." in python(code + "import fastreg", check=False).stderr


def test_no_optional_package_loads_unasked(python):
    python(
        "import sys, fastreg\n"
        "fastreg.fit_groups([1, 2], [1, 2], ['a', 'a'])\n"
        "fastreg.fit_multiple([1, 2, 4], [1, 2, 3])\n"
        "fastreg.fit_rolling([1, 2], [1, 2], 2); fastreg.Accumulator().update([1], [2])\n"
        "optional = 'dask duckdb narwhals pandas polars pyarrow scipy xarray'.split()\n"
        "assert not set(optional) & set(sys.modules)"
    )
