"""DBSCAN's core points and labels from given distances: a square matrix or a sparse graph."""

from __future__ import annotations

import numpy as np

from gmmcore._kernels import load_neighbors
from gmmcore._threads import Threads
from gmmcore._types import Array, Data
from gmmcore.cluster.density import Clusters
from gmmcore.data import Rows


def as_graph(X: Data) -> Data:
    """A SciPy sparse matrix of distances as checked CSR. What it does not store is out of reach."""
    graph = X.tocsr()
    if not graph.has_canonical_format:
        graph = graph.copy()
        graph.sum_duplicates()
    if graph.nnz and not 0 <= graph.data.min() <= graph.data.max() < np.inf:
        raise ValueError(
            "The graph holds NaN, infinity or negative values, which are no distances."
        )
    return graph


def cluster_graph(graph: Data, eps: float, weights: Array | None, min_samples: float) -> Clusters:
    n = graph.shape[0]
    starts, columns = graph.indptr.astype(np.intp), graph.indices.astype(np.intp)
    weights = np.ones(n) if weights is None else weights
    rows = np.repeat(np.arange(n), np.diff(starts))
    near = (graph.data <= np.float64(eps)) & (rows != columns)
    core = weights + np.bincount(rows[near], weights[columns[near]], n) >= min_samples
    return _flood(np.append(graph.data, 0.0)[None].astype(np.float64), starts, columns, eps, core)


def cluster_matrix(
    matrix: Array, eps: float, weights: Array | None, min_samples: float, threads: Threads
) -> Clusters:
    core, limit = np.empty(len(matrix), bool), np.float64(eps)

    def count_block(block: Rows, place: slice) -> None:
        near = limit >= block.X
        found = near.sum(axis=1) if weights is None else np.einsum("ij,j->i", near, weights * 1.0)
        core[place] = found >= min_samples

    Rows(matrix).blocks(count_block, 8 * len(matrix), threads)
    return _flood(matrix, None, None, eps, core)


def _flood(
    distances: Array, starts: Array | None, columns: Array | None, eps: float, core: Array
) -> Clusters:
    labels = np.full(len(core), -1, np.intp)
    load_neighbors("float64").flood_graph(
        distances, starts, columns, eps, core.view(np.uint8), labels
    )
    return Clusters(labels, np.flatnonzero(core))
