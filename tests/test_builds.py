"""Which build of the kernels is chosen."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import gmmcore
from gmmcore import _kernels
from gmmcore._kernels.cpu import targets_with

FIT = "import gmmcore; gmmcore.GaussianMixture().fit([[0], [1], [3]]); gmmcore.show_config()"


def run(code, folder=None, target=""):
    environment = {**os.environ, "GMMCORE_TARGET": target}
    command = [sys.executable, "-c", code]
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    return result.stdout + result.stderr


@pytest.mark.parametrize("name", _kernels.TARGETS)
def test_the_environment_chooses_the_cpu_target(name):
    assert f"CPU target: {name}" in run(FIT, target=name)


def test_an_unknown_target_is_refused():
    assert "this CPU runs only" in run(FIT, target="abacus")


@pytest.mark.parametrize("n_built", range(len(_kernels.TARGETS) + 1))
def test_the_fastest_target_that_was_built_is_chosen(n_built, tmp_path):
    built = _kernels.TARGETS[:n_built]
    others = [f"*_{name}_*" for name in ("baseline", "avx2", "avx512") if name not in built]
    package = Path(gmmcore.__file__).parent
    shutil.copytree(package, tmp_path / "gmmcore", ignore=shutil.ignore_patterns(*others))
    assert (f"CPU target: {built[-1]}" if built else "kernels are not built") in run(FIT, tmp_path)


@pytest.mark.parametrize(
    ("register", "bit", "best"),
    [
        pytest.param(0, 23, "baseline", id="POPCNT"),
        pytest.param(0, 12, "baseline", id="FMA"),
        pytest.param(1, 8, "baseline", id="BMI2"),
        pytest.param(2, 2, "baseline", id="256-bit registers"),
        pytest.param(1, 31, "avx2", id="AVX512VL"),
        pytest.param(2, 7, "avx2", id="512-bit registers"),
        pytest.param(0, 25, "avx512", id="AES"),
    ],
)
def test_a_cpu_that_lacks_a_feature_gets_a_target_without_it(register, bit, best):
    registers = [2**32 - 1] * 3
    registers[register] ^= 1 << bit
    assert targets_with(*registers)[-1] == best


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="has a GIL")
def test_the_kernels_leave_the_gil_off():
    assert "GIL False" in run(f"{FIT}; import sys; print('GIL', sys._is_gil_enabled())")
