"""Wrote this folder, in format version 2."""

from pathlib import Path

import numpy as np

import gmmcore

CENTRES = np.array([[0.0, 0], [8, 1], [2, 9]])
X = CENTRES[np.arange(90) % 3] + np.random.default_rng(0).normal(size=(90, 2))
bayesian = gmmcore.BayesianGaussianMixture(3, covariance_type="tied", random_state=0)
for name, model, rows in (
    ("stream-rounded", gmmcore.GaussianMixture(3, random_state=0), X.round()),
    ("stream-bayesian", bayesian, X),
):
    model.partial_fit(rows[:60]).partial_fit(rows[60:])
    gmmcore.save(model, Path(__file__).parent / f"{name}.npz")
