"""Attributes of format version 1, as those of version 2."""

from __future__ import annotations

from typing import Any

import numpy as np

from gmmcore._threads import SERIAL
from gmmcore.data import Rows
from gmmcore.data.survey import survey
from gmmcore.mixture.estimators.gaussian import GaussianMixture
from gmmcore.mixture.stream.reservoir import Kept
from gmmcore.mixture.stream.state import Stream

RENAMED = {
    "_fitted_family_": "covariance_type_",
    "_normal_": "normal_components_",
    "_sticks_": "stick_order_",
}
STREAM_KEYS = ("_counts_", "_early_rows_", "_early_weights_", "_next_refit_")


def renamed(fitted: dict[str, Any]) -> dict[str, Any]:
    return {RENAMED.get(n, n): value for n, value in fitted.items() if n != "_automatic_ridge_"}


def complete(model: Any) -> None:
    """Give a mixture, whose shapes have been checked, the attributes that follow from its own."""
    fitted = vars(model)
    if "means_" not in fitted:
        return
    if np.ndim(fitted.get("weight_concentration_")) == 2:
        fitted.setdefault("stick_order_", np.arange(len(model.means_)))
    # Between refits, a stream's only bound was that of its last batch.
    history, weight = fitted.get("lower_bounds_", []), fitted.get("weight_seen_")
    plain = "weight_concentration_" not in fitted
    if plain and weight and 0 < len(history) == fitted.get("n_iter_"):
        fitted["log_likelihood_"] = weight * history[-1]
    old = {name: fitted.pop(name) for name in STREAM_KEYS if name in fitted}
    if old:
        fitted.setdefault("covariance_type_", model.covariance_type)
        fitted["stream_"] = _stream(model, old)


def _stream(model: GaussianMixture, old: dict[str, Any]) -> Stream:
    """The model's `covariance_type` may have been set to another since its last batch."""
    twin = GaussianMixture(covariance_type=model.covariance_type_)
    vars(twin).update({name: value for name, value in vars(model).items() if name.endswith("_")})
    mixture = twin._mixture
    counts = np.asarray(old.get("_counts_", mixture.weights * twin.weight_seen_), np.float64)
    counts = counts if counts.any() else mixture.weights
    stream = Stream.standing_for(mixture, counts, counts.sum(), np.array(twin.reg_covar_, float))
    if "_early_rows_" not in old:
        return stream
    rows = Rows(np.asarray(old["_early_rows_"]), np.asarray(old["_early_weights_"], np.float64))
    return stream._replace(
        rows=len(rows),
        survey=survey(rows, SERIAL, gaps=True, whole=False),
        sample=(Kept.of(rows),),
        next_review=int(old["_next_refit_"]),
    )
