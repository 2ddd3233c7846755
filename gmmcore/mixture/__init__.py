"""Gaussian mixtures, under the names of `sklearn.mixture`."""

from gmmcore.mixture.gaussian import GaussianMixture

__all__ = ["GaussianMixture"]
