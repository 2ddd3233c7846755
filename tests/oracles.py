"""Plain NumPy versions of what the kernels compute, and data with known answers."""

import tracemalloc

import numpy as np
from scipy.special import logsumexp


def blobs(centres, sizes=500, spread=1.0, seed=0):
    centres = np.asarray(centres, float)
    y = np.repeat(np.arange(len(centres)), sizes)
    return centres[y] + spread * np.random.default_rng(seed).normal(size=centres[y].shape), y


def same_partition(a, b):
    a, b = np.asarray(a).tolist(), np.asarray(b).tolist()
    return len(set(zip(a, b, strict=True))) == len(set(a)) == len(set(b))


def random_mixture(k, d, family, seed=0, separation=2.0):
    """(weights, means, covariances), in the family's shapes."""
    rng = np.random.default_rng(seed)
    roots = np.eye(d) + rng.normal(size=(k, d, d)) * 0.3 / np.sqrt(d)
    weights = rng.dirichlet(np.full(k, 8.0))
    means = rng.normal(size=(k, d)) * separation / np.sqrt(d)
    return weights, means, restrict(roots @ roots.swapaxes(1, 2), weights, family)


def draw(n, weights, means, covariances, family, seed=0):
    rng = np.random.default_rng(seed + 1)
    roots = np.linalg.cholesky(dense(covariances, family, *means.shape))
    y, X = rng.choice(len(weights), n, p=weights), rng.normal(size=(n, means.shape[1]))
    for c, root in enumerate(roots):
        X[y == c] = X[y == c] @ root.T + means[c]
    return X


def restrict(matrices, weights, family):
    """A family's maximum-likelihood covariances, from the full ones."""
    diagonals = np.einsum("kii->ki", matrices).copy()
    tied = np.average(matrices, axis=0, weights=weights)
    return {"full": matrices, "tied": tied, "diag": diagonals, "spherical": diagonals.mean(1)}[
        family
    ]


def estimate(scatter, counts, family):
    """The same, from the scatter about the means."""
    if family == "tied":
        return scatter[0] / counts.sum()
    return ((scatter.mean(axis=1) if family == "spherical" else scatter).T / counts).T


def dense(covariances, family, k, d):
    if family in ("full", "tied"):
        return np.broadcast_to(covariances, (k, d, d))
    return np.reshape(covariances, (k, -1, 1)) * np.eye(d)


def parameters_of(model):
    return model.weights_, model.means_, model.covariances_, model.covariance_type


def start(weights, means, covariances, family):
    """The arguments that start an estimator from this mixture."""
    precisions = np.linalg.inv(covariances) if family in ("full", "tied") else 1 / covariances
    return {
        "n_components": len(weights),
        "covariance_type": family,
        "weights_init": weights,
        "means_init": means,
        "precisions_init": precisions,
    }


def joint(X, weights, means, covariances, family):
    """log(weight * density), for each row and component."""
    columns = []
    for weight, mean, matrix in zip(
        weights, means, dense(covariances, family, *means.shape), strict=True
    ):
        gaps = np.asarray(X, float) - mean
        distances = (gaps * np.linalg.solve(matrix, gaps.T).T).sum(axis=1)
        columns.append(np.log(weight) - (distances + np.linalg.slogdet(2 * np.pi * matrix)[1]) / 2)
    return np.column_stack(columns)


def expectation(X, *mixture):
    """Each row's log-density and responsibilities."""
    table = joint(X, *mixture)
    scores = logsumexp(table, axis=1)
    return scores, np.exp(table - scores[:, None])


def maximization(X, shares, family):
    X, counts = np.asarray(X, float), shares.sum(axis=0)
    means = X[0] + shares.T @ (X - X[0]) / counts[:, None]
    scatters = [(r * (X - mean).T) @ (X - mean) for r, mean in zip(shares.T, means, strict=True)]
    return counts / counts.sum(), means, restrict(scatters / counts[:, None, None], counts, family)


def squared_distances(A, B):
    A, B = np.asarray(A, float), np.asarray(B, float)
    return sum(np.square(A[:, j, None] - B[:, j]) for j in range(A.shape[1]))


def with_gaps(X, share=0.2, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


def completion(X, weights, means, covariances, family):
    """Row by row with gaps: log(weight * density), and each component's conditional moments."""
    (n, d), k = X.shape, len(weights)
    table, filled, spreads = np.empty((n, k)), np.empty((n, k, d)), np.zeros((n, k, d, d))
    for c, matrix in enumerate(dense(covariances, family, k, d)):
        for row, x in enumerate(np.asarray(X, float)):
            seen = ~np.isnan(x)
            corner, gap = matrix[np.ix_(seen, seen)], (x - means[c])[seen]
            slopes = np.linalg.solve(corner, matrix[seen])
            exponent = gap @ np.linalg.solve(corner, gap) + np.linalg.slogdet(2 * np.pi * corner)[1]
            table[row, c] = np.log(weights[c]) - exponent / 2
            filled[row, c] = means[c] + gap @ slopes
            spreads[row, c] = matrix - matrix[:, seen] @ slopes
    return table, filled, spreads


def step_with_gaps(X, row_weights, *mixture):
    """The total log-likelihood, and the mixture after one EM step."""
    table, filled, spreads = completion(X, *mixture)
    scores = logsumexp(table, axis=1)
    shares = np.exp(table - scores[:, None]) * row_weights[:, None]
    counts = shares.sum(axis=0)
    means = np.einsum("nk,nkd->kd", shares, filled) / counts[:, None]
    gaps = filled - means
    seconds = np.einsum("nk,nkij->kij", shares, spreads + gaps[..., None] * gaps[..., None, :])
    covariances = restrict(seconds / counts[:, None, None], counts, mixture[-1])
    return row_weights @ scores, counts / counts.sum(), means, covariances


def peak_bytes(call):
    """The most memory that NumPy and Python hold during a call, beyond what they held before."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
