"""How good the default fit's optimum is: true groups, R mclust's fits and known classes."""

import json
import warnings

import numpy as np
import sklearn.mixture
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score
from workloads import options

import gmmcore
from gmmcore._table import Table

LIBRARIES = {"gmmcore": gmmcore.GaussianMixture, "scikit-learn": sklearn.mixture.GaussianMixture}
SEEDS = range(10)


def labelled(folder, name):
    data = np.load(folder / f"{name}.npz")
    return data["X"].astype(float), data["y"], int(data["y"].max()) + 1


def seeds_that_find_every_group(estimator, X, y, k):
    """Fitted and true means must be each other's nearest, one to one."""
    centres = [X[y == group].mean(axis=0) for group in range(k)]
    tables = (cdist(estimator(k, random_state=seed).fit(X).means_, centres) for seed in SEEDS)
    return sum(len(set(t.argmin(axis=0))) == len(set(t.argmin(axis=1))) == k for t in tables)


def least_agreement(estimator, X, y, k):
    return min(adjusted_rand_score(y, estimator(k, random_state=s).fit_predict(X)) for s in SEEDS)


def reference_fits(folder):
    for fit in json.loads((folder / "mclust_reference.json").read_text())["fits"]:
        X = np.load(folder / f"{fit['dataset']}.npz")["X"] / fit["divide_X_by"]
        yield X, {"n_components": fit["G"], "covariance_type": fit["covariance_type"]}, fit["tight"]


def reaches(estimator, X, arguments, reference):
    """As likely as mclust's fit, with no component collapsed."""
    model = estimator(**arguments, random_state=0).fit(X)
    d, covariances = X.shape[1], model.covariances_
    if model.covariance_type in ("diag", "spherical"):
        covariances = covariances.reshape(len(covariances), -1, 1) * np.eye(d)
    narrowest = np.linalg.eigvalsh(covariances / np.outer(X.std(axis=0), X.std(axis=0))).min()
    return bool(narrowest > 1e-5 and model.score(X) * len(X) >= reference["loglik"] - 0.1)


def error_from_the_same_start(X, arguments, reference):
    exact = {"reg_covar": 0, "tol": 1e-13, "max_iter": 100_000, "algorithm": "em"}
    model = gmmcore.GaussianMixture(**arguments, **exact, labels_init=reference["init_labels"])
    return abs(model.fit(X).score(X) * len(X) - reference["loglik"])


def row(title, measure):
    return {"check": title} | {name: measure(estimator) for name, estimator in LIBRARIES.items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder, rows = options(__doc__).data, []
    for name in ("sipu_s1", "sipu_s3", "sipu_a3", "sipu_unbalance", "sipu_d31"):
        data = labelled(folder, name)
        title = f"{name}: seeds of 10 that find every group"
        rows.append(row(title, lambda e, data=data: seeds_that_find_every_group(e, *data)))
    for name in ("iris", "wine", "thyroid"):
        data = labelled(folder, name)
        rows.append(row(f"{name}: least ARI", lambda e, data=data: least_agreement(e, *data)))
    fits = list(reference_fits(folder))
    title = f"mclust's {len(fits)} optima: reached"
    rows.append(row(title, lambda e: sum(reaches(e, *fit) for fit in fits)))
    error = max(error_from_the_same_start(*fit) for fit in fits)
    print(
        Table(rows, [f"From mclust's starts, the log-likelihoods differ by {error:.1e} at most."])
    )
