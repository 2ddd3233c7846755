import os

import pytest
from hypothesis import settings

from gmmcore import _kernels

os.environ["MPLBACKEND"] = "Agg"
settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(params=_kernels.TARGETS)
def target(request, monkeypatch):
    """Run the test on every build of the kernels that this CPU supports."""
    monkeypatch.setattr(_kernels, "TARGET", request.param)


@pytest.fixture(params=["full", "tied", "diag", "spherical"])
def family(request):
    return request.param
