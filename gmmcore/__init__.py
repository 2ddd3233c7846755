"""Fast, trustworthy Gaussian mixtures with scikit-learn's interface."""

from gmmcore._config import show_config
from gmmcore._persistence import load, save
from gmmcore._version import __version__
from gmmcore.exceptions import ConvergenceWarning, DegenerateDataWarning, NotFittedError
from gmmcore.mixture import (
    BayesianGaussianMixture,
    GaussianMixture,
    MixtureOutlierDetector,
    select_mixture,
)

__all__ = [
    "BayesianGaussianMixture",
    "ConvergenceWarning",
    "DegenerateDataWarning",
    "GaussianMixture",
    "MixtureOutlierDetector",
    "NotFittedError",
    "__version__",
    "load",
    "save",
    "select_mixture",
    "show_config",
]
