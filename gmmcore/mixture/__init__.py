"""Gaussian mixtures, under the names of `sklearn.mixture`."""

from gmmcore.mixture.bayesian import BayesianGaussianMixture
from gmmcore.mixture.gaussian import GaussianMixture
from gmmcore.mixture.outliers import MixtureOutlierDetector
from gmmcore.mixture.selection import select_mixture

__all__ = ["BayesianGaussianMixture", "GaussianMixture", "MixtureOutlierDetector", "select_mixture"]
