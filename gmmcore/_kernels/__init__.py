"""The compiled kernels, built for this CPU. `GMMCORE_TARGET` overrides the choice."""

from __future__ import annotations

import os
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from gmmcore._types import Precision

try:
    from gmmcore._kernels.cpu import supported_targets

    # Not all that the CPU can run need be built: a universal2 Python gets only the baseline.
    TARGETS = [t for t in supported_targets() if find_spec(f"{__name__}.mixture_{t}_float64")]
    if not TARGETS:
        raise ModuleNotFoundError("No build of the kernels suits this CPU.")
except ModuleNotFoundError as error:
    raise ImportError(
        f"gmmcore's kernels are not built in {os.path.dirname(__file__)}. If that is a source "
        "checkout, it shadows any installed copy: run Python from another folder, or build it "
        "with `pip install -e .`."
    ) from error

if TYPE_CHECKING:
    from gmmcore._kernels.centroids import Module as Centroids
    from gmmcore._kernels.cholesky import Module as Cholesky
    from gmmcore._kernels.extent import Module as Extent
    from gmmcore._kernels.mixture import Module as Mixture
    from gmmcore._kernels.neighbors import Module as Neighbors
    from gmmcore._kernels.pairwise import Module as Pairwise

TARGET = os.environ.get("GMMCORE_TARGET") or TARGETS[-1]
if TARGET not in TARGETS:
    raise ImportError(
        f"GMMCORE_TARGET is {TARGET!r}, but of the targets that were built, this CPU runs only "
        f"{TARGETS}."
    )


@cache
def _load(kernel: str, target: str, precision: str) -> Any:
    return import_module(f"{__name__}.{kernel}_{target}_{precision}")


def load_mixture(precision: Precision) -> Mixture:
    return _load("mixture", TARGET, precision)


def load_centroids(precision: Precision) -> Centroids:
    return _load("centroids", TARGET, precision)


def load_extent(precision: Precision) -> Extent:
    return _load("extent", TARGET, precision)


def load_cholesky() -> Cholesky:
    return _load("cholesky", TARGET, "float64")


def load_pairwise() -> Pairwise:
    return _load("pairwise", TARGET, "float64")


def load_neighbors(precision: Precision) -> Neighbors:
    return _load("neighbors", TARGET, precision)
