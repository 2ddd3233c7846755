"""Wrote this folder, under gmmcore 0.1.0: each model's file, and its answers in answers.json."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import mixture

import gmmcore
from gmmcore import BayesianGaussianMixture, GaussianMixture, MixtureOutlierDetector

assert gmmcore.__version__ == "0.1.0"
FOLDER = Path(__file__).parent
CENTRES = np.array([[0.0, 0], [8, 1], [2, 9]])
POINTS = np.array([[0.5, -0.5], [4, 0.5], [7, 2], [1, 4.5], [3, 8], [30, 30]])
GAPS = np.array([[np.nan, 4.5], [4, np.nan], [7, 2]])
METHODS = (
    *("predict", "predict_proba", "score_samples", "decision_function"),
    *("score", "mahalanobis", "transform"),
)
rng = np.random.default_rng(0)


def rows(n):
    return CENTRES[np.arange(n) % 3] + rng.normal(size=(n, 2))


def stream(model, *sizes):
    for size in sizes:
        model.partial_fit(rows(size))
    return model


def models():
    X, few, seed = rows(150), rows(30), {"random_state": 0}
    for family in ("full", "tied", "diag", "spherical"):
        options = {"covariance_type": family, **seed}
        yield f"gaussian-{family}", GaussianMixture(3, **options).fit(X)
        for prior in ("process", "distribution"):
            kind = {"weight_concentration_prior_type": f"dirichlet_{prior}"}
            yield f"bayesian-{prior}-{family}", BayesianGaussianMixture(3, **kind, **options).fit(X)
    given = GaussianMixture.from_parameters([0.5, 0.3, 0.2], CENTRES, [1, 2, 3], "spherical")
    yield "from-parameters", given
    renumbered = BayesianGaussianMixture(4, **seed).fit(X).align_to(given)
    assert renumbered._sticks_.tolist() != [0, 1, 2, 3]
    yield "bayesian-renumbered", renumbered
    yield "named", GaussianMixture(3, **seed).fit(pd.DataFrame(X, columns=["größe", "y"]))
    yield "marginal", GaussianMixture(3, reg_covar=1e-3, **seed).fit(X).marginal([1, 0])
    scattered = np.vstack([X, rng.uniform(-20, 30, (15, 2))])
    yield "noise", GaussianMixture(3, noise=True, **seed).fit(scattered)
    holed = np.where(np.arange(300).reshape(150, 2) % 7, X, np.nan)
    yield "missing", GaussianMixture(3, missing="marginalize", **seed).fit(holed)
    yield "fixed", GaussianMixture(3, means_init=CENTRES, fixed={"means"}, **seed).fit(X)
    yield "outliers", MixtureOutlierDetector(3, 0.1, **seed).fit(X)
    piled = np.vstack([X, [[30, 30]] * 3])
    collapsed = MixtureOutlierDetector(4, means_init=[*CENTRES.tolist(), [30, 30]], **seed)
    assert not collapsed.fit(piled)._normal_.all()
    yield "outliers-collapsed", collapsed
    yield "stream-young", stream(GaussianMixture(3, **seed), 45, 15)
    yield "stream-old", stream(GaussianMixture(3, **seed), 9000, 3000)
    held = {"weights_init": [0.5, 0.3, 0.2], "means_init": CENTRES, "fixed": "weights"}
    yield "stream-fixed-weights", stream(GaussianMixture(3, **held, **seed), 9000, 3000)
    yield "from-sklearn", GaussianMixture.from_sklearn(mixture.GaussianMixture(3, **seed).fit(X))
    theirs = mixture.BayesianGaussianMixture(n_components=3, **seed).fit(X)
    yield "bayesian-from-sklearn", BayesianGaussianMixture.from_sklearn(theirs)
    yield "unfitted", GaussianMixture(3, covariance_type="diag", tol=1e-4, means_init=CENTRES)
    yield "kmeans", gmmcore.KMeans(3, **seed).fit(few)
    yield "minibatch", gmmcore.MiniBatchKMeans(3, **seed).fit(few)
    yield "minibatch-stream", stream(gmmcore.MiniBatchKMeans(3, **seed), 300, 30)
    yield "fuzzy", gmmcore.FuzzyCMeans(3, **seed).fit(few)
    yield "medoids", gmmcore.KMedoids(3, **seed).fit(few)
    distances = np.linalg.norm(few[:, None] - few, axis=2)
    yield "medoids-precomputed", gmmcore.KMedoids(3, metric="precomputed", **seed).fit(distances)
    yield "dbscan", gmmcore.DBSCAN(1.5, min_samples=4).fit(few)
    yield "hierarchy", gmmcore.AgglomerativeClustering(3).fit(few)


def answers(model):
    """Arguments and attributes come from the model in memory, never from its file."""
    attributes = {n: v for n, v in vars(model).items() if n.endswith("_") and n[0] != "_"}
    X = GAPS if getattr(model, "missing", "") == "marginalize" else POINTS
    if getattr(model, "metric", "") == "precomputed":
        X = rng.integers(1, 100, (3, model.n_features_in_))
    methods = [name for name in METHODS if attributes and hasattr(model, name)]
    if isinstance(model, BayesianGaussianMixture):  # 0.1.0 scored by a bound, not a density
        methods = [name for name in methods if not name.startswith("score")]
    return {
        "estimator": type(model).__name__,
        "arguments": model.get_params(),
        "attributes": attributes,
        "X": X,
        "methods": {name: getattr(model, name)(X) for name in methods},
    }


def plain(value):
    return sorted(value) if isinstance(value, set) else value.tolist()


lines = []
for name, model in models():
    gmmcore.save(model, FOLDER / f"{name}.npz")
    lines.append(f'"{name}": {json.dumps(answers(model), default=plain)}')
(FOLDER / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
