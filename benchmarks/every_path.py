"""Every public call, on generated inputs of many shapes, beside its peer. Slowest first."""

import argparse
import tempfile
import warnings
from functools import partial
from importlib import import_module

import dask.array
import numpy as np
import pandas as pd
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist
from scipy.special import softmax
from sklearn.neighbors import NearestNeighbors
from workloads import show

import gmmcore
from gmmcore._table import Table
from gmmcore.benchmark.cases import Library, common_start, planted
from gmmcore.benchmark.measure import best_time, isolated

# A job takes (whether it is ours, its settings) and returns the call to time.


def data(n, d, k, kind="overlapping"):
    X = planted(n, d, min(k, 50), seed=11)
    if kind == "separated":
        X += 6 * np.random.default_rng(1).normal(size=(k, d))[np.arange(n) % k]
    return {"sorted": X[X[:, 0].argsort()], "duplicates": X[np.arange(n) % (n // 40 + 1)]}.get(
        kind, X
    )


def on_disk(X):
    mapped = np.memmap(tempfile.TemporaryFile(), X.dtype, "w+", shape=X.shape)  # noqa: SIM115
    mapped[:] = X
    return mapped


FORMS = {
    "array": lambda X: X,
    "float32": lambda X: X.astype("float32"),
    "integers": lambda X: (X * 100).astype("int32"),
    "Fortran": np.asfortranarray,
    "frame": lambda X: pd.DataFrame(X).astype({0: "float32"}),
    "memory map": on_disk,
    "batches": lambda X: lambda: np.array_split(X, 20),
    "Dask": lambda X: dask.array.from_array(X, (len(X) // 4, -1)).persist(),
}


def package(ours, name):
    return import_module(f"{'gmmcore' if ours else 'sklearn'}.{name}")


def shaped(ours, X, form):
    return FORMS[form](X) if ours or form not in ("batches", "Dask") else X


def mixture(ours, method, n, d, k, family="full", kind="overlapping", form="array"):
    X, library = data(max(n, 20 * k), d, k, kind), Library("gmmcore" if ours else "sklearn")
    start = common_start(X * (100 if form == "integers" else 1), k, family)
    model = library.mixture.GaussianMixture(**start, **library.textbook, max_iter=3)
    if method == "fit":
        return partial(model.fit, shaped(ours, X, form))
    if method == "weighted fit":
        return partial(model.fit, X, **({"sample_weight": 1 + X[:, 0] ** 2} if ours else {}))
    model.set_params(max_iter=1).fit(X[: 20 * k] * (100 if form == "integers" else 1))
    argument = n if method == "sample" else shaped(ours, X[:n], form)
    return lambda: np.asarray(
        getattr(model, method)(argument)[0 if method == "sample" else ()]
        if method != "bic"
        else model.bic(argument)
    )


def estimator(ours, name, method, n, d, k, kind="overlapping", form="array", **arguments):
    X = data(max(n, 20 * k), d, k, kind)
    if name == "DBSCAN":
        model = package(ours, "cluster").DBSCAN(
            gmmcore.suggest_eps(X), n_jobs=-1 if n > 1000 else None
        )
    elif "Mixture" in name:
        model = getattr(package(ours, "mixture"), name)(n_components=k, random_state=0, **arguments)
    else:
        seeded = {} if name.startswith("Agg") else {"random_state": 0}
        model = getattr(package(ours, "cluster"), name)(k, **seeded, **arguments)
    if method != "fit":
        model.fit(X[: 20 * k])
    call = partial(getattr(model, method), shaped(ours, X[:n], form))
    return (lambda: np.asarray(call())) if form == "Dask" and method != "fit" else call


def score(ours, name, n, d, k, text=False):
    X, labels = data(n, d, 3), np.random.default_rng(0).integers(k, size=n)
    labels = np.char.add("group", labels.astype(str)) if text else labels
    first = labels[::-1].copy() if "rand" in name or "info" in name else X
    return partial(getattr(package(ours, "metrics"), name), first, labels)


def linkage(ours, method, n, d, kind="overlapping", condensed=False):
    X = data(n, d, 3, kind)
    X = pdist(X) if condensed else X
    if ours:
        return partial(gmmcore.linkage, X, method)
    import fastcluster

    vector = method in ("ward", "single") and not condensed and d < 30
    large = fastcluster.linkage_vector if vector else fastcluster.linkage
    return partial(hierarchy.linkage if n < 200 else large, X, method)


def by_hand(ours, name, n, d, k):
    """Where there is no peer: the NumPy, pandas or scikit-learn that a user would write."""
    X = data(n, d, k)
    model = gmmcore.GaussianMixture(k, init_params="kmeans", max_iter=1, random_state=0).fit(X)
    labels, shares, known = model.predict(X), model.predict_proba(X), list(range(d - 1))
    theirs, corner = model.to_sklearn(), model.marginal(known).to_sklearn()
    gappy = np.c_[X[:, :-1], np.full(n, np.nan)]

    def regress():
        slopes = np.linalg.solve(corner.covariances_, model.covariances_[:, :-1, -1:])[..., 0]
        lines = X[:, :-1] @ slopes.T + (model.means_[:, -1] - (corner.means_ * slopes).sum(1))
        return (corner.predict_proba(X[:, :-1]) * lines).sum(axis=1)

    def dunn():
        distances, same = cdist(X, X), labels[:, None] == labels
        return distances[~same].min() / distances[same].max()

    fuzzy = gmmcore.FuzzyCMeans(k, max_iter=1, random_state=0).fit(X)
    return {
        "mahalanobis": (
            partial(model.mahalanobis, X),
            lambda: [
                np.linalg.norm((X - m) @ u, axis=1)
                for m, u in zip(model.means_, model.precisions_cholesky_, strict=True)
            ],
        ),
        "regress": (partial(model.regress, known, X[:, :-1]), regress),
        "impute": (partial(model.impute, gappy), regress),
        "partial_fit": (
            partial(model.partial_fit, X),
            partial(theirs.set_params(warm_start=True).fit, X),
        ),
        "memberships": (
            partial(fuzzy.predict_proba, X),
            lambda: softmax(-np.log(cdist(X, fuzzy.cluster_centers_, "sqeuclidean")), axis=1),
        ),
        "kmeans_plusplus": tuple(
            partial(package(side, "cluster").kmeans_plusplus, X, k) for side in (1, 0)
        ),
        "k_distances": (
            partial(gmmcore.k_distances, X),
            lambda: np.sort(NearestNeighbors(n_jobs=-1).fit(X).kneighbors(X)[0][:, -1]),
        ),
        "dunn_index": (partial(gmmcore.metrics.dunn_index, X, labels), dunn),
        "partition_entropy": (
            partial(gmmcore.metrics.partition_entropy, shares),
            lambda: -(shares * np.log(shares + 1e-300)).sum() / n,
        ),
        "xie_beni_index": (
            partial(gmmcore.metrics.xie_beni_index, X, shares, model.means_),
            lambda: (
                (shares**2 * cdist(X, model.means_, "sqeuclidean")).sum()
                / n
                / pdist(model.means_).min() ** 2
            ),
        ),
        "profile": (
            partial(gmmcore.profile, X, labels),
            lambda: (
                g := pd.DataFrame(X).groupby(labels),
                g.agg(["mean", "std"]),
                (((X - g.transform("mean")) / X.std(0)) ** 2)
                .sum(axis=1)
                .groupby(labels)
                .nsmallest(3),
            ),
        ),
    }[name][not ours]


SHAPES = [
    (300_000, 1, 3),
    (300_000, 5, 1),
    (60_000, 33, 3),
    (20_000, 100, 3),
    (10_000, 256, 3),
    (20_000, 5, 200),
    (25_000, 5, 1024),
]
FAMILIES = ["full", "tied", "diag", "spherical"]
LINKAGES = ["ward", "single", "complete", "average"]
SCORES = [
    "calinski_harabasz_score",
    "davies_bouldin_score",
    "adjusted_rand_score",
    "normalized_mutual_info_score",
]
BY_HAND = [
    "mahalanobis",
    "regress",
    "impute",
    "partial_fit",
    "memberships",
    "kmeans_plusplus",
    "partition_entropy",
    "xie_beni_index",
    "profile",
]
JOBS = {
    "everyday": [
        *(
            partial(mixture, method=m, n=200_000, d=5, k=3)
            for m in ("predict", "predict_proba", "score_samples", "bic", "sample")
        ),
        partial(mixture, method="predict", n=1, d=5, k=3),
        partial(estimator, name="GaussianMixture", method="fit", n=150, d=5, k=3),
    ],
    "mixture": [
        *(
            partial(mixture, method=m, n=n, d=d, k=k, family=f)
            for n, d, k in SHAPES
            for f in FAMILIES
            for m in ("fit", "predict")
        ),
        *(
            partial(mixture, method=m, n=400_000, d=5, k=3, form=f)
            for f in FORMS
            for m in ("fit", "score_samples")
        ),
        *(
            partial(mixture, method="fit", n=100_000, d=5, k=20, kind=kind)
            for kind in ("separated", "sorted", "duplicates")
        ),
        partial(mixture, method="weighted fit", n=400_000, d=5, k=3),
        partial(mixture, method="sample", n=20_000, d=256, k=3),
        *(
            partial(estimator, name=name, method="fit", n=n, d=d, k=k, kind="separated")
            for name in ("GaussianMixture", "BayesianGaussianMixture")
            for n, d, k in SHAPES[:6]
        ),
    ],
    "clustering": [
        *(
            partial(estimator, name=name, method=m, n=n, d=d, k=k)
            for n, d, k in SHAPES
            for name, m in [
                ("KMeans", "fit"),
                ("KMeans", "predict"),
                ("KMeans", "transform"),
                ("MiniBatchKMeans", "fit"),
            ]
        ),
        *(
            partial(estimator, name="KMeans", method="fit", n=400_000, d=5, k=3, form=f)
            for f in FORMS
        ),
        *(
            partial(estimator, name="DBSCAN", method="fit", n=n, d=d, k=3, kind=kind)
            for n, d in [(100_000, 1), (30_000, 5), (15_000, 33), (8000, 256)]
            for kind in ("overlapping", "duplicates")
        ),
        *(
            partial(linkage, method=m, n=5000, d=d, kind=kind)
            for m in LINKAGES
            for d, kind in [
                (1, "sorted"),
                (5, "duplicates"),
                (33, "overlapping"),
                (256, "overlapping"),
            ]
        ),
        *(partial(linkage, method=m, n=5000, d=5, condensed=True) for m in LINKAGES),
    ],
    "others": [
        *(
            partial(score, name=s, n=200_000, d=d, k=k, text=t)
            for s in SCORES
            for d, k, t in [(5, 3, True), (33, 200, False)]
        ),
        *(
            partial(score, name="silhouette_score", n=8000, d=d, k=k)
            for d, k in [(1, 3), (256, 200)]
        ),
        *(partial(by_hand, name=name, n=100_000, d=d, k=3) for name in BY_HAND for d in (5, 33)),
        *(
            partial(by_hand, name=name, n=8000, d=d, k=3)
            for name in ("k_distances", "dunn_index")
            for d in (5, 33)
        ),
    ],
    "small": [
        *(
            partial(mixture, method=m, n=n, d=d, k=3)
            for m in ("predict_proba", "sample")
            for n, d in [(1, 256), (150, 5)]
        ),
        *(
            partial(estimator, name=name, method="fit", n=150, d=5, k=3)
            for name in (
                "BayesianGaussianMixture",
                "KMeans",
                "MiniBatchKMeans",
                "DBSCAN",
                "AgglomerativeClustering",
            )
        ),
        partial(estimator, name="GaussianMixture", method="fit", n=150, d=5, k=3, kind="separated"),
        partial(estimator, name="KMeans", method="predict", n=1, d=5, k=3),
        *(partial(linkage, method=m, n=150, d=5) for m in LINKAGES),
        *(partial(score, name=s, n=150, d=5, k=3) for s in [*SCORES, "silhouette_score"]),
    ],
}


def time_all(group, ours):
    return [best_time(job(ours), patience=0.25).seconds for job in JOBS[group]]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=list(JOBS), help=", ".join(JOBS))
    for group in parser.parse_args().groups:
        times = zip(
            JOBS[group],
            isolated(time_all, group, True),
            isolated(time_all, group, False),
            strict=True,
        )
        rows = [
            {
                group: " ".join(map(str, job.keywords.values())),
                "ms": 1e3 * ours,
                "speed-up": theirs / ours,
            }
            for job, ours, theirs in times
        ]
        show(Table(sorted(rows, key=lambda row: row["speed-up"])), "speed-up")
