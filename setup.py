"""Builds the compiled core. Everything else about the package is in pyproject.toml."""

import os
from glob import glob

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# FASTREG_CHECKED=1 turns Cython's bounds checks on, for sanitizer runs.
CHECKED = os.environ.get("FASTREG_CHECKED") == "1"

# Error-free sums break if the compiler fuses or reorders arithmetic.
GNU_FLAGS = ["-O3", "-ffp-contract=off", "-fno-fast-math", "-fno-math-errno", "-fvisibility=hidden"]
MSVC_FLAGS = ["/O2", "/fp:precise"]
AVX2_SOURCE = "src/simd/path_avx2.c"


class BuildCore(build_ext):
    def build_extension(self, ext: Extension) -> None:
        msvc = self.compiler.compiler_type == "msvc"
        ext.extra_compile_args = (
            MSVC_FLAGS if msvc else GNU_FLAGS + (["-O1"] if CHECKED else ["-g0"])
        )
        # GCC and Clang take each path's instruction set from a pragma; MSVC needs a flag.
        if msvc and self.plat_name == "win-amd64":
            ext.sources = [s for s in ext.sources if not os.path.samefile(s, AVX2_SOURCE)]
            ext.extra_objects = self.compiler.compile(
                [AVX2_SOURCE],
                output_dir=self.build_temp,
                extra_postargs=[*MSVC_FLAGS, "/arch:AVX2"],
            )
        super().build_extension(ext)


core = Extension(
    "fastreg._core",
    sources=["src/_core.pyx", *sorted(glob("src/simd/*.c"))],
    depends=sorted(glob("src/simd/*.h")),
    include_dirs=["src/simd"],
)

setup(
    cmdclass={"build_ext": BuildCore},
    ext_modules=cythonize(
        [core],
        build_dir="build/checked" if CHECKED else "build/cython",
        include_path=["src"],
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKED,
            "initializedcheck": CHECKED,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
            "show_performance_hints": not CHECKED,
            "freethreading_compatible": True,
        },
    ),
)
