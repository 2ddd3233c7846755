"""Dask collections as they come from files and filters: fused, masked and unevenly split."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from oracles import blobs

import gmmcore
from gmmcore import GaussianMixture, KMeans

X, _ = blobs([[0, 0], [9, 9]], 300)
ESTIMATORS = [
    GaussianMixture(2, random_state=0),
    gmmcore.BayesianGaussianMixture(2, random_state=0),
    gmmcore.MixtureOutlierDetector(2, random_state=0),
    KMeans(2, random_state=0),
    gmmcore.MiniBatchKMeans(2, random_state=0),
    gmmcore.FuzzyCMeans(2, random_state=0),
    gmmcore.KMedoids(2, random_state=0),
    gmmcore.DBSCAN(2),
]
PER_ROW = (
    *("predict", "predict_proba", "score_samples", "decision_function"),
    *("mahalanobis", "impute", "transform"),
)


def methods(model, names):
    return [getattr(model, name) for name in names if hasattr(model, name)]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("parts"), np.random.default_rng(0)
    table = pd.DataFrame(np.c_[X, rng.random((len(X), 5))], columns=list("abwcdef"))
    table.loc[::17, "a"] = table.loc[100:199, "b"] = np.nan
    for part in range(6):
        table[100 * part : 100 * part + 100].to_parquet(folder / f"{part}.parquet")
    return dd.read_parquet(folder)


@pytest.mark.parametrize("model", ESTIMATORS, ids=lambda model: type(model).__name__)
def test_every_method_on_fused_partitions(model, stored):
    data = stored[["a", "b"]].dropna() * 2
    assert len(data.to_delayed()) < data.npartitions
    rows = data.compute()
    model.fit(rows)
    for method in methods(model, (*PER_ROW, "score", "bic", "aic", "icl")):
        assert_allclose(np.asarray(method(data)), method(rows), rtol=1e-10, atol=1e-200)


WEIGHTS = {
    "a column": lambda w: w,
    "fewer partitions": lambda w: w.repartition(npartitions=1),
    "as many, cut elsewhere": lambda w: dd.from_pandas(
        w.compute().reset_index(drop=True), npartitions=len(w.to_delayed())
    ),
    "dask array": lambda w: da.from_array(w.compute().to_numpy(), 37),
    "unknown chunks": lambda w: (a := da.from_array(np.r_[[-1] * 60, w.compute()], 50))[a >= 0],
    "pandas": lambda w: w.compute(),
    "list": lambda w: list(w.compute()),
    "zarr": lambda w: zarr.array(w.compute().to_numpy()),
}


@pytest.mark.parametrize("form", WEIGHTS)
def test_weights_go_by_position_however_they_are_split(form, stored):
    kept = stored[["a", "b", "w"]].dropna()
    kept = kept[kept["w"] > 0.3]
    data, weights, table = kept[["a", "b"]] + 1, WEIGHTS[form](kept["w"]), kept.compute()
    mean = np.average(table[["a", "b"]] + 1, axis=0, weights=table["w"])
    assert_allclose(KMeans(1).fit(data, sample_weight=weights).cluster_centers_[0], mean)
    with pytest.raises(ValueError, match="one weight for each row"):
        KMeans(1).fit(stored[["c", "d"]], sample_weight=weights)


@pytest.mark.parametrize("chunks", [(100, 1), (100, 2)])
def test_a_mask_is_not_lost(chunks):
    mask = np.zeros(X.shape, bool)
    mask[250, 1] = True
    masked = da.ma.masked_array(da.from_array(X, chunks), mask)
    for data in (masked, lambda: [masked]):
        with pytest.raises(ValueError, match="masked value at row 250, column 1"):
            KMeans(1).fit(data)
    assert_allclose(KMeans(1).fit(masked[:200]).cluster_centers_[0], X[:200].mean(axis=0))
    for data in (X, da.from_array(X, 70), lambda: [X], zarr.array(X)):
        for weights in (abs(masked[:, 1]), abs(masked[:, 1]).compute()):
            with pytest.raises(ValueError, match="sample_weight has masked values"):
                KMeans(1).fit(data, sample_weight=weights)


@pytest.mark.parametrize("model", ESTIMATORS, ids=lambda model: type(model).__name__)
def test_a_lazy_result_does_not_see_later_edits(model):
    calls = methods(model.fit(X), PER_ROW)
    results = [(call(da.from_array(X, 200)), call(X)) for call in calls]
    for value in vars(model).values():
        if isinstance(value, np.ndarray):
            value[...] = 1
    for lazy, expected in results:
        assert_array_equal(lazy.compute(), expected)
