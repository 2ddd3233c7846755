"""What this installation runs on."""

from __future__ import annotations

import platform

import numpy as np

from gmmcore import _kernels
from gmmcore._machine import default_threads
from gmmcore._version import __version__


def config() -> dict[str, str | int]:
    return {
        "gmmcore": __version__,
        "CPU target": _kernels.TARGET,
        "available targets": ", ".join(_kernels.TARGETS),
        "threads": default_threads(),
        "Python": platform.python_version(),
        "NumPy": np.__version__,
        "platform": platform.platform(),
    }


def show_config() -> None:
    """Print the versions, the CPU target in use and the default number of threads."""
    for name, value in config().items():
        print(f"{name}: {value}")
