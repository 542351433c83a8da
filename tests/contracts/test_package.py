"""Importing, and the choice of vector path."""

import contextlib
import re
import shutil
import tomllib
from pathlib import Path

import pytest

import fastreg
from fastreg import _core
from fastreg._base.extras import FLOORS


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


def test_the_floors_in_errors_are_those_that_are_declared():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    items = [
        item
        for name in extras
        if name not in ("test", "bench", "docs", "lint")
        for item in extras[name]
    ]
    assert dict(re.fullmatch(r"([\w-]+).*>=(.+)", item).groups() for item in items) == FLOORS


@pytest.mark.parametrize(
    ("package", "call"),
    [
        ("polars", lambda pl: fastreg.fit_groups([1], [1], pl.Series(["a"]))),
        ("polars", lambda pl: fastreg.fit("x", "x", data=pl.LazyFrame({"x": [1]}))),
        ("pyarrow", lambda pa: fastreg.fit("x", "x", data=pa.table({"x": [1]}).to_reader())),
        ("duckdb", lambda duckdb: fastreg.fit("x", "x", data=duckdb.sql("select 1 x"))),
        ("xarray", lambda xr: fastreg.fit(xr.DataArray([1]), [1])),
    ],
)
def test_a_package_that_is_too_old_is_named_with_its_floor(monkeypatch, package, call):
    module = pytest.importorskip(package)
    with contextlib.suppress(ImportError):  # PyArrow imports it, and it keeps PyArrow's version.
        import pandas  # noqa: F401
    monkeypatch.setattr(module, "__version__", "1.2.0")
    with pytest.raises(
        ImportError, match=f"needs {package} {FLOORS[package]} or later, but this is 1.2.0"
    ):
        call(module)


def test_a_file_without_its_reader(python, tmp_path):
    (tmp_path / "f.csv").write_text("x\n1\n")
    code = "import sys, fastreg; sys.modules['duckdb'] = None; fastreg.fit('x', 'x', data='f.csv')"
    assert "(1.3 or later), or the extra fastreg-ols[files]" in python(code, check=False).stderr
