"""`summary`, `profile`, `compare` and their table."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import blobs, with_gaps
from sklearn import cluster, metrics
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

import gmmcore
from gmmcore import GaussianMixture, compare, profile

X, Y = blobs([[0, 0, 0], [12, 0, 0], [0, -12, 0]], [500, 300, 200])
FRAME = pd.DataFrame(X, columns=["<script>", "size", "other"])


def test_summary(family):
    model = GaussianMixture(3, covariance_type=family, random_state=0).fit(FRAME)
    frame = pd.DataFrame(model.summary())
    assert_allclose(frame["size mean"], model.means_[:, 1])
    assert_allclose(frame["size sd"], 1, atol=0.12)
    assert f"BIC {model.bic(FRAME):,.1f}" in str(model.summary())
    assert "Converged after" in str(model.summary())


def test_users_text_stays_text_in_a_notebook():
    page = profile(FRAME, np.array(["<i>", "b", "c"])[Y])._repr_html_()
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert "<i>" not in page


def test_profile_equals_a_groupby():
    data = pd.DataFrame(with_gaps(X + 1e9, 0.1), columns=FRAME.columns)
    frame = pd.DataFrame(profile(data, Y))
    assert list(frame["size"]) == [500, 300, 200]
    assert_allclose(
        frame[["<script>", "size mean", "other"]], data.groupby(Y).mean(), rtol=0, atol=1e-5
    )
    assert frame["sets it apart"][1].startswith("high <script>")
    assert frame["sets it apart"][2].startswith("low size")


def test_typical_rows_and_weights():
    weights = 1 + np.arange(len(X)) % 3
    table = profile(X, Y, weights)
    repeated = profile(X.repeat(weights, axis=0), Y.repeat(weights))
    assert_allclose([table["share"], table["x0"]], [repeated["share"], repeated["x0"]])
    gaps = (X - [table[1][f"x{j}"] for j in range(3)]) / X.repeat(weights, axis=0).std(axis=0)
    assert table[1]["typical rows"] == list(np.square(gaps).sum(axis=1).argsort()[:3])
    assert table.notes == []


def test_tiny_clusters_and_twins_are_pointed_out():
    labels = np.r_[np.full(4, 7), np.full(3, -1), Y[7:]]
    labels[100:300] = 5
    text = str(profile(X, labels))
    assert "outliers rather than segments: 7." in text
    assert "0 and 5" in text


def test_compare():
    data = X * [1, 1, 1000]
    estimators = [
        gmmcore.KMeans(3, n_init=5, random_state=0),
        make_pipeline(PCA(3), cluster.DBSCAN(0.5)),
        GaussianMixture(),
    ]
    raw, scaled = (compare(data, estimators, Y, standardize=flag) for flag in (False, True))
    assert (raw[0]["ARI"] < 0.1, scaled[0]["ARI"]) == (True, 1)
    assert not hasattr(estimators[0], "labels_")
    points = (data - data.mean(axis=0)) / data.std(axis=0)
    labels = cluster.DBSCAN(0.5).fit_predict(points)
    assert scaled[1]["noise share"] == pytest.approx((labels == -1).mean())
    wanted = metrics.silhouette_score(points[labels >= 0], labels[labels >= 0])
    assert scaled[1]["silhouette"] == pytest.approx(wanted)
    assert (scaled[2]["clusters"], scaled[2]["silhouette"]) == (1, None)


def test_compare_with_gaps_and_with_distances():
    tolerant = GaussianMixture(3, missing="marginalize", random_state=0)
    assert compare(with_gaps(X, 0.02), [tolerant], Y, standardize=True)[0]["ARI"] > 0.9
    (row,) = compare(metrics.pairwise_distances(X), [gmmcore.KMedoids(3, metric="precomputed")])
    assert row["silhouette"] == pytest.approx(metrics.silhouette_score(X, Y))


def test_repeated_and_numeric_column_names_are_all_shown():
    table = profile(pd.DataFrame(X, columns=[2020, "a", "a"]), Y)
    assert table.columns[3:6] == ["2020 (0)", "a (1)", "a (2)"]
