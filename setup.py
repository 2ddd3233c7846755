"""Build each kernel for each CPU target and each of its precisions, from its one source in src/."""

import os
import sys
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

KERNELS = {
    "mixture": ("float32", "float64"),
    "centroids": ("float32", "float64"),
    "extent": ("float32", "float64"),
    "neighbors": ("float32", "float64"),
    "pairwise": ("float64",),
    "cholesky": ("float64",),
}
C_TYPES = {"float32": "float", "float64": "double"}

if sys.platform == "win32":
    FLAGS = ["/O2", "/std:c++17"]
    TARGETS = {"baseline": [], "avx2": ["/arch:AVX2"], "avx512": ["/arch:AVX512"]}
else:
    # Never fast-math: it removes NaN checks and breaks the rounding trick in exp.
    FLAGS = [
        *("-O3", "-g0", "-std=c++17", "-fvisibility=hidden", "-fno-strict-aliasing", "-fno-wrapv"),
        *("-fno-math-errno", "-fno-trapping-math", "-ffp-contract=fast"),
    ]
    AVX2 = ["-mavx2", "-mfma", "-mbmi", "-mbmi2", "-mpopcnt"]
    AVX512 = [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl"]
    TARGETS = {"baseline": [], "avx2": AVX2, "avx512": [*AVX512, "-mprefer-vector-width=512"]}
if not sysconfig.get_platform().endswith(("x86_64", "amd64")):
    TARGETS = {"baseline": []}

# GMMCORE_BUILD=checked adds bounds checks and sanitizers; =plain uses the loops that MSVC gets.
BUILD = os.environ.get("GMMCORE_BUILD", "release")
LIMITED_API = not sysconfig.get_config_var("Py_GIL_DISABLED")  # free-threaded Python has none
MACROS = [("Py_LIMITED_API", "0x030B0000")] if LIMITED_API else []
SANITIZERS = []
if BUILD == "checked":
    SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    FLAGS += [*SANITIZERS, "-O1", "-g1", "-D_GLIBCXX_ASSERTIONS"]
elif BUILD == "plain":
    MACROS.append(("GMMCORE_PLAIN_LOOPS", "1"))
COMMON = Path("src", "common")


def extension(kernel, name, flags=(), macros=()):
    """One build of <kernel>.pyx, through a stub because cythonize needs a file a module."""
    (source,) = Path("src").glob(f"*/{kernel}.pyx")
    stub = Path("build", "stubs", f"{name}.pyx")
    text = f'include "../../{source.as_posix()}"\n'
    if not stub.exists() or stub.read_text() != text:
        stub.parent.mkdir(parents=True, exist_ok=True)
        stub.write_text(text)
    return Extension(
        f"gmmcore._kernels.{name}",
        [str(stub)],
        language="c++",
        include_dirs=[str(COMMON)],
        depends=sorted(
            str(path) for folder in {COMMON, source.parent} for path in folder.iterdir()
        ),
        define_macros=[*MACROS, *macros],
        extra_compile_args=[*FLAGS, *flags],
        extra_link_args=SANITIZERS,
        py_limited_api=LIMITED_API,
    )


# Cython writes its memoryview code here once, not into every module.
runtime = Extension(
    "gmmcore._kernels.runtime",
    ["build/stubs/runtime.c"],
    define_macros=MACROS,
    extra_compile_args=[] if sys.platform == "win32" else ["-O2", "-g0"],
    py_limited_api=LIMITED_API,
)
extensions = [runtime, extension("cpu", "cpu")] + [
    extension(kernel, f"{kernel}_{target}_{dtype}", flags, [("GMMCORE_REAL", C_TYPES[dtype])])
    for kernel, dtypes in KERNELS.items()
    for target, flags in TARGETS.items()
    for dtype in dtypes
]
setup(
    ext_modules=cythonize(
        extensions,
        include_path=[str(COMMON)],
        shared_utility_qualified_name=runtime.name,
        compiler_directives={
            "language_level": 3,
            "boundscheck": BUILD == "checked",
            "wraparound": False,
            "initializedcheck": False,
            "cdivision": True,
            "auto_pickle": False,
            "freethreading_compatible": True,  # threads already run the kernels without the GIL
        },
    ),
    options={
        "build_ext": {"parallel": os.cpu_count()},
        "bdist_wheel": {"py_limited_api": "cp311"} if LIMITED_API else {},
    },
)
