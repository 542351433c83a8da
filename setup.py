"""Builds the compiled core. Everything else about the package is in pyproject.toml."""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from glob import glob
from pathlib import Path

from Cython.Build import cythonize
from Cython.Compiler import Options
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# FASTREG_CHECKED=1 turns Cython's bounds checks on, for sanitizer runs.
CHECKED = os.environ.get("FASTREG_CHECKED") == "1"
# FASTREG_QUICK_BUILD=1 optimises less, which halves the build time and makes fits slower.
QUICK = CHECKED or os.environ.get("FASTREG_QUICK_BUILD") == "1"

# Error-free sums break if the compiler fuses or reorders arithmetic.
GNU_FLAGS = ["-O3", "-ffp-contract=off", "-fno-fast-math", "-fno-math-errno", "-fvisibility=hidden"]
GNU_FLAGS.append("-Wno-unused-function")
if not CHECKED:
    GNU_FLAGS.append("-g0")
if QUICK:
    GNU_FLAGS.append("-O1")
# Cython repeats its helpers and many strings in every module. These flags put the copies side by
# side, uncompressed, so that the wheel's own compression stores them once.
LINK_FLAGS = []
if sys.platform == "linux":
    GNU_FLAGS += ["-ffunction-sections", "-fdata-sections", "-DCYTHON_COMPRESS_STRINGS=0"]
    LINK_FLAGS += ["-Wl,--sort-section=name", "-Wl,--gc-sections"]
    if not CHECKED:  # No exception passes through the core, so only a debugger would read these.
        GNU_FLAGS += ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]
MSVC_FLAGS = ["/O2", "/fp:precise"]
AVX2_SOURCE, SCALAR_SOURCE = "path_avx2.c", "path_scalar.c"
Options.docstrings = False  # The core is private, so they are read in its source.
# These spend their time in the vector loops or in waiting for memory, so -O3 only adds to them.
SMALL_FOLDERS = "methods", "panels", "predict", "runtime", "scores"
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": CHECKED,
    "initializedcheck": CHECKED,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
    "binding": False,
    "show_performance_hints": not CHECKED,
    "freethreading_compatible": True,
}


def generated_sources() -> list[str]:
    """Translate every Cython module to C, and return the paths of the C files.

    Cython finds a .pxd file by its module's dotted name, so src/ is first copied to that path.
    """
    root = Path("build", "checked" if CHECKED else "cython")
    package, core = root / "fastreg", root / "fastreg" / "_core"
    shutil.copytree("src", core, dirs_exist_ok=True)
    shutil.copy2("src/_core.pyx", package)
    for folder in [package, *core.glob("**/")]:
        if not (folder / "__init__.pxd").exists():  # or Cython misses that a .pxd has changed
            (folder / "__init__.pxd").touch()

    def part(path: Path) -> Extension:
        return Extension(".".join(path.relative_to(root).with_suffix("").parts), [str(path)])

    # Cython's own code for memoryviews, which every module would otherwise repeat.
    shared = part(core / "runtime" / "memoryviews.c")
    parts = [part(core / path.relative_to("src")) for path in sorted(Path("src").glob("*/*.pyx"))]
    to_c = partial(cythonize, include_path=[str(root)], compiler_directives=DIRECTIVES, quiet=True)
    modules = to_c([part(package / "_core.pyx")])
    modules += to_c([*parts, shared], shared_utility_qualified_name=shared.name)
    return [source for module in modules for source in module.sources]


def optimisation_of(source: str) -> list[str]:
    """Return the flags that keep a C file small, if -O3 would not make fits any faster."""
    if source.endswith(SCALAR_SOURCE):  # No CPU that has a wheel chooses this path.
        return ["-Os"]
    return ["-O2"] if Path(source).parent.name in SMALL_FOLDERS else []


class BuildCore(build_ext):
    """Compiles all the modules and vector paths in parallel, and links them into one binary."""

    def build_extension(self, ext: Extension) -> None:
        msvc = self.compiler.compiler_type == "msvc"
        flags = MSVC_FLAGS if msvc else GNU_FLAGS

        def compiled(source: str) -> str:
            own = []
            # GCC and Clang take each path's instruction set from a pragma; MSVC needs a flag.
            if msvc and self.plat_name == "win-amd64" and source.endswith(AVX2_SOURCE):
                own = ["/arch:AVX2"]
            if not (msvc or QUICK):
                own = optimisation_of(source)
            return self.compiler.compile(
                [source],
                output_dir=self.build_temp,
                include_dirs=ext.include_dirs,
                extra_postargs=[*flags, *own],
            )[0]

        first, *others = [*generated_sources(), *ext.sources[1:]]
        ext.extra_objects = [compiled(first)]  # first, as MSVC sets itself up on first use
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            ext.extra_objects += pool.map(compiled, reversed(others))
        ext.sources, ext.extra_compile_args, self.force = ext.sources[:1], flags, True
        ext.extra_link_args = LINK_FLAGS
        super().build_extension(ext)


if __name__ == "__main__":
    core = Extension("fastreg._core", sorted(glob("src/simd/*.c")), include_dirs=["src/simd"])
    setup(cmdclass={"build_ext": BuildCore}, ext_modules=[core])
