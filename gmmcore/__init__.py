"""Fast, trustworthy Gaussian mixtures with scikit-learn's interface."""

from gmmcore._config import show_config
from gmmcore._version import __version__
from gmmcore.exceptions import ConvergenceWarning, DegenerateDataWarning, NotFittedError
from gmmcore.mixture import GaussianMixture

__all__ = [
    "ConvergenceWarning",
    "DegenerateDataWarning",
    "GaussianMixture",
    "NotFittedError",
    "__version__",
    "show_config",
]
