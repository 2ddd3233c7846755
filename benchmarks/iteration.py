"""One EM iteration beside every peer, from the same start, and its share of the FMA peak."""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from workloads import load, options, show

import gmmcore
from gmmcore._table import Table
from gmmcore.benchmark.cases import Library, common_start
from gmmcore.benchmark.measure import best_time, isolated, time_per_step

WORKLOADS = [
    ("cities", 32, "full", "float64"),
    ("pixels_china", 8, "full", "float64"),
    ("cover", 12, "full", "float64"),
    ("letter", 26, "full", "float64"),
    ("speech_mfcc39", 16, "full", "float32"),
    ("mnist_pca50", 10, "full", "float64"),
    ("20000x128x8", 8, "full", "float64"),
    ("speech_mfcc39", 64, "diag", "float32"),
    ("cover", 12, "diag", "float64"),
    ("mnist_pca50", 10, "tied", "float64"),
    ("cover", 12, "spherical", "float64"),
]
STEPS = 8

# Each peer returns fit(steps), which gives the mean log-likelihood after so many steps on request.


def estimator(name, **arguments):
    def prepare(X, start, covariances, native):
        library = Library(name)
        model = library.mixture.GaussianMixture(**start, **library.textbook, **arguments)
        return lambda steps: (model.set_params(max_iter=steps).fit(X), lambda: model.score(X))[1]

    return prepare


def armadillo(X, start, covariances, native):
    learn = ctypes.CDLL(native).armadillo
    learn.restype = ctypes.c_double
    arrays = [
        np.array(a, float) for a in (X, start["weights_init"], start["means_init"], covariances)
    ]
    arrays[1] /= arrays[1].sum()

    def fit(steps):
        data, *parameters = (ctypes.c_void_p(array.ctypes.data) for array in arrays)
        score = learn(data, *X.shape, len(arrays[1]), *parameters, covariances.ndim == 3, steps)
        return lambda: score

    return fit


def pomegranate(X, start, covariances, native):
    import torch
    from pomegranate.distributions import Normal
    from pomegranate.gmm import GeneralMixtureModel

    data = torch.from_numpy(X)

    def fit(steps):
        parts = [
            Normal(torch.tensor(m), torch.tensor(c), covariance_type=start["covariance_type"])
            for m, c in zip(start["means_init"], covariances.astype(X.dtype), strict=True)
        ]
        weights = torch.tensor(start["weights_init"])
        model = GeneralMixtureModel(parts, weights, max_iter=steps, tol=-np.inf, check_data=False)
        model.to(data.dtype)
        for _ in range(steps):
            model.summarize(data)
            model.from_summaries()
        return lambda: float(model.log_probability(data).mean())

    return fit


def gmmx(X, start, covariances, native):
    import jax
    from gmmx import EMFitter, GaussianMixtureModelJax

    data = jax.numpy.asarray(X, "float32")
    model = GaussianMixtureModelJax.from_squeezed(
        *(a.astype("float32") for a in (start["means_init"], covariances, start["weights_init"])),
        covariance_type=start["covariance_type"],
    )

    def fit(steps):
        fitted = jax.block_until_ready(EMFitter(max_iter=steps, tol=0).fit(data, model)).gmm
        return lambda: float(fitted.score(data))

    return fit


OURS = {"gmmcore": estimator("gmmcore"), "1 thread": estimator("gmmcore", n_threads=1)}
PEERS = {
    "scikit-learn": estimator("sklearn"),
    "Armadillo": armadillo,
    "pomegranate": pomegranate,
    "gmmx": gmmx,
}


def time_one(who, folder, workload, native):
    name, k, family, dtype = workload
    X = load(folder, name, dtype)
    start = common_start(X, k, family)
    precisions = start["precisions_init"].astype(float)
    covariances = np.linalg.inv(precisions) if family == "full" else 1 / precisions
    if family == "full":
        covariances = (covariances + covariances.swapaxes(1, 2)) / 2
    fit = (OURS | PEERS)[who](X, start, covariances, native)
    seconds, score = time_per_step(fit, STEPS, patience=3)
    return seconds, score()


def fma_peak(native):
    loop = ctypes.CDLL(native).multiply_add
    loop.restype = ctypes.c_double
    sink = (ctypes.c_double * 2)(0.5, 1.0)
    seconds, operations = best_time(lambda: loop(ctypes.c_long(10**7), sink))
    return operations / seconds


def operations(folder, workload):
    """An iteration's arithmetic: triangular products, the second for non-zero shares alone."""
    name, k, family, dtype = workload
    X = load(folder, name, dtype)
    model = gmmcore.GaussianMixture(
        **common_start(X, k, family), algorithm="em", max_iter=STEPS // 2
    )
    reached = (model.fit(X).predict_proba(X) > np.finfo(dtype).eps / 4).mean()
    return len(X) * k * X.shape[1] * (X.shape[1] + 1) * (1 + reached)


def compare(folder, workload, native, peak):
    name, k, family, dtype = workload
    seconds, score = isolated(time_one, "gmmcore", folder, workload, native)
    row = {"data": name, "k": k, "family": family, "gmmcore": 1e3 * seconds} | dict.fromkeys(PEERS)
    for peer in PEERS if family in ("full", "diag") else ["scikit-learn"]:
        if peer == "gmmx" and dtype != "float32":  # the only precision that it takes
            continue
        try:
            theirs, their_score = isolated(time_one, peer, folder, workload, native)
        except Exception as error:
            print(f"{peer} failed on {name}: {str(error)[:100]}")
            continue
        if not abs(their_score - score) < 1e-3 * max(1, abs(score)):
            # Its time still counts, which can only flatter the peer.
            print(f"{peer} ends elsewhere on {name}: {their_score:.4f}, gmmcore {score:.4f}")
        if np.isfinite(their_score):
            row[peer] = 1e3 * theirs
    row["x fastest"] = min(row[peer] for peer in PEERS if row[peer]) / row["gmmcore"]
    row["x scikit-learn"] = row["scikit-learn"] / row["gmmcore"]
    row["x 1 thread"] = isolated(time_one, "1 thread", folder, workload, native)[0] / seconds
    if family == "full" and dtype == "float64":
        row["% of peak"] = round(100 * isolated(operations, folder, workload) / seconds / peak)
    return row


def main():
    chosen = options(__doc__)
    with tempfile.TemporaryDirectory() as build:
        native, source = f"{build}/native.so", Path(__file__).with_name("native.cpp")
        flags = ["-O3", "-march=native", "-fopenmp", "-std=c++17", "-shared", "-fPIC"]
        subprocess.run(["c++", *flags, source, "-o", native, "-larmadillo"], check=True)
        peak = isolated(fma_peak, native)
        rows = [compare(chosen.data, w, native, peak) for w in WORKLOADS if chosen.only in w[0]]
    notes = [f"Milliseconds. The float64 FMA peak is {peak / 1e9:.0f} GFLOP/s."]
    show(Table(rows, notes), "x fastest", "x scikit-learn", "x 1 thread")


if __name__ == "__main__":
    main()
