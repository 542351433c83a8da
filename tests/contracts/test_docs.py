"""Every example in the docstrings, the manual and examples/ runs and is right."""

import doctest
import importlib
import inspect
import re
import sys
from pathlib import Path

import pytest

import fastreg

ROOT = Path(__file__).parents[2]
PAGES = [
    p for p in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")] if ">>>" in p.read_text("utf-8")
]
PACKAGE = Path(fastreg.__file__).parent
MODULES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
    for path in sorted(PACKAGE.rglob("*.py"))
    if ">>>" in path.read_text("utf-8")
]
# A page needs these packages if its examples match the pattern, although it does not import them.
IMPLIED = {
    r"\.csv": ["duckdb", "pyarrow"],
    r"\.plot": ["matplotlib"],
    r"\.to_frame": ["pandas"],
    "fit_formula": ["formulaic"],
}
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def classes_of(module):
    return [value for value in vars(module).values() if isinstance(value, type)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_manual(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = re.sub(r"^```.*$", "", page.read_text("utf-8"), flags=re.M)
    imported = re.findall(r"^>>> (?:import|from) (\w+)", text, re.M)
    for pattern, names in IMPLIED.items():
        imported += names if re.search(f"^>>> .*{pattern}", text, re.M) else []
    for name in imported:
        pytest.importorskip(name)
    test = doctest.DocTestParser().get_doctest(text, {}, page.name, str(page), 0)
    failed = doctest.DocTestRunner(optionflags=FLAGS).run(test).failed
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
    assert not failed


@pytest.mark.parametrize("name", MODULES)
def test_docstrings(name):
    if name in ("fastreg.polars", "fastreg.sklearn"):
        pytest.importorskip(name.removeprefix("fastreg."))
    module = importlib.import_module(name)
    owners = [*vars(module).values(), *(v for c in classes_of(module) for v in vars(c).values())]
    runner = doctest.DocTestRunner(optionflags=FLAGS)
    for text in {str(o.__doc__) for o in owners if "fastreg" in str(getattr(o, "__module__", ""))}:
        runner.run(doctest.DocTestParser().get_doctest(text, {}, name, None, 0))
    assert runner.tries and not runner.failures


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_examples(python, script):
    source = script.read_text("utf-8")
    implied = IMPLIED["fit_formula"] if "fit_formula" in source else []
    for name in re.findall(r"^(?:import|from) (\w+)", source, re.M) + implied:
        pytest.importorskip(name)
    done = python(f"import runpy; runpy.run_path({str(script)!r}, run_name='__main__')")
    assert done.stdout and "nan" not in done.stdout.split()


def test_the_reference_has_everything_public():
    named = set(re.findall(r":: fastreg\.(\w+)", (ROOT / "docs" / "api.md").read_text("utf-8")))
    public = {name: getattr(fastreg, name) for name in fastreg.__all__ if name != "__version__"}
    assert set(public) <= named
    for kind in ("LineFit", "ModelFit", "CurveFit", "Line", "Accumulator"):
        members = inspect.getmembers(public[kind])
        public |= {f"{kind}.{name}": own for name, own in members if not name.startswith("_")}
    assert not [name for name, own in public.items() if not own.__doc__]


def test_no_property_has_a_docstring_that_sphinx_would_garble():
    """Napoleon takes the text before a colon in a property's first line for its type."""
    classes = [own for name in fastreg.__all__ if isinstance(own := getattr(fastreg, name), type)]
    garbled = {
        f"{kind.__name__}.{name}"
        for kind in classes
        for name, member in inspect.getmembers(kind, inspect.isdatadescriptor)
        if not name.startswith("_")
        and ":" in re.sub("`.*?`", "", (member.__doc__ or "").partition("\n")[0])
    }
    assert not garbled
