"""Frames and series of each library: stored indexes, nulls, views, and frames that are returned."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray
from numpy.testing import assert_allclose, assert_array_equal
from oracles import blobs

import gmmcore
from gmmcore import DBSCAN, GaussianMixture, KMeans
from gmmcore.data.validation import as_rows
from gmmcore.metrics import adjusted_rand_score

X, Y = blobs([[0, 0], [12, 12]], 150)
FRAME = pd.DataFrame(X, columns=["a", "b"])
IDS = np.arange(len(X)) ** 2
INDEXES = {
    "range": pd.RangeIndex(5, 5 + len(X)),
    "unnamed": pd.Index(IDS),
    "named": pd.Index(IDS, name="id"),
    "text": pd.Index(IDS.astype(str), name="id"),
    "multi": pd.MultiIndex.from_arrays([IDS, IDS % 7], names=["id", "day"]),
}
READERS = {
    "table": pq.read_table,
    "batches": lambda path: lambda: pq.ParquetFile(path).iter_batches(70),
    "dask": dd.read_parquet,
}


def assert_is_the_frame(data):
    model = KMeans(1).fit(data)
    assert list(model.feature_names_in_) == ["a", "b"]
    assert_allclose(model.cluster_centers_[0], X.mean(axis=0))


@pytest.mark.parametrize("index", INDEXES)
@pytest.mark.parametrize("reader", READERS)
def test_a_stored_index_is_not_a_column(index, reader, tmp_path):
    FRAME.set_axis(INDEXES[index]).to_parquet(path := tmp_path / "rows.parquet")
    assert_is_the_frame(READERS[reader](path))


def test_an_index_may_be_left_out_or_share_the_name_of_a_column():
    table = pa.table(FRAME.set_axis(pd.MultiIndex.from_arrays([IDS, IDS], names=["a", "id"])))
    assert_is_the_frame(table)
    assert_is_the_frame(table.select(["a", "b"]))


def test_an_unnamed_index_is_known_without_the_metadata(tmp_path):
    FRAME.set_axis(IDS).to_parquet(path := tmp_path / "rows.parquet")
    dd.from_pandas(FRAME.set_axis(IDS), npartitions=1).to_parquet(tmp_path / "parts")
    for data in (
        pl.read_parquet(path),
        pl.read_parquet(tmp_path / "parts" / "part.0.parquet"),
        pq.read_table(path).to_pandas(ignore_metadata=True),
    ):
        assert_is_the_frame(data)


CODED = pa.array([1, None, 3, 100]).dictionary_encode()
WITH_A_NULL = {
    "dictionary": CODED,
    "dictionary in chunks": pa.chunked_array([CODED[:1], CODED[1:]]),
    "null in the dictionary": pa.array([1, None, 3, 100]).dictionary_encode("encode"),
    "dictionary in a table": pa.table({"a": CODED}),
    "dictionary in a batch": pa.record_batch({"a": CODED}),
    "dictionary in pandas": pd.Series(CODED, dtype=pd.ArrowDtype(CODED.type)),
    "category": pd.Series([1, None, 3, 100], dtype="category"),
    "nullable": pd.Series([1, None, 3, 100], dtype="Int64"),
    "nullable frame": pd.DataFrame([1, None, 3, 100], dtype="Int64"),
    "arrow in a pandas frame": pd.DataFrame([1, None, 3, 100], dtype="int64[pyarrow]"),
    "objects": pd.Series([1, pd.NA, 3, 100], dtype=object),
    "polars": pl.Series([1, None, 3, 100]),
}


@pytest.mark.parametrize("form", WITH_A_NULL)
def test_a_null_is_missing_in_rows_weights_and_labels(form):
    column, model = WITH_A_NULL[form], GaussianMixture.from_parameters([1], [[7]], [1], "spherical")
    assert_array_equal(model.impute(column)[:, 0], [1, 7, 3, 100])
    for rows in (X[:4], lambda: [X[:4]], da.from_array(X[:4], 2)):
        with pytest.raises(ValueError, match="sample_weight is nan at row 1"):
            KMeans(1).fit(rows, sample_weight=column)
    with pytest.raises(ValueError, match="missing values"):
        adjusted_rand_score(column, [0, 0, 1, 1])


@pytest.mark.parametrize(
    "labels",
    [
        ["x", pd.NA],
        pd.Series(["x", None], dtype="string"),
        pa.array(["x", None]).dictionary_encode(),
        np.array(["2024-01-01", "NaT"], "M8[D]"),
        da.ma.masked_equal(da.arange(2), 1),
    ],
    ids=["list", "pandas", "arrow", "dates", "dask"],
)
def test_other_missing_labels_are_refused(labels):
    with pytest.raises(ValueError, match="missing values"):
        adjusted_rand_score(labels, [0, 1])


@pytest.mark.parametrize(
    ("series", "names"),
    [
        (FRAME["a"], ["a"]),
        (pl.Series("a", X[:, 0]), ["a"]),
        (dd.from_pandas(FRAME, npartitions=2)["a"], ["a"]),
        (pd.Series(X[:, 0]), []),
        (pl.Series(X[:, 0]), []),
    ],
)
def test_a_series_is_one_column(series, names):
    model = GaussianMixture().fit(series)
    assert list(getattr(model, "feature_names_in_", [])) == names
    assert_allclose(model.means_, [[X[:, 0].mean()]])
    assert_allclose(np.asarray(model.score_samples(series)), model.score_samples(X[:, :1]))


def test_an_xarray_in_memory_is_an_array():
    for model in (KMeans(2, random_state=0), DBSCAN(2)):
        assert_array_equal(model.fit(xarray.DataArray(X)).labels_, model.fit(X).labels_)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_frame_over_one_array_is_not_copied(dtype):
    values = np.asfortranarray(X, dtype)
    for data in (pd.DataFrame(values, copy=False), pl.DataFrame(values), xarray.DataArray(values)):
        assert np.shares_memory(as_rows(data).X, data.to_numpy())


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, pd.DataFrame.convert_dtypes, pl.from_pandas, pa.table]
)
@pytest.mark.parametrize("other", ["int16", "int32", "int64", "float32"])
def test_float32_is_kept_only_if_every_column_has_it(convert, other):
    large = {"int16": 7, "float32": 7.5}.get(other, 2**24 + 1)
    columns = pd.DataFrame({"a": [0.5], "b": [large]}).astype({"a": "float32", "b": other})
    values = as_rows(convert(columns)).X
    assert values.dtype == (np.float32 if other == "float32" else np.float64)
    assert values[0, 1] == large


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_transform_gives_the_frame_that_was_asked_for(library):
    data = FRAME.set_axis(IDS)["a"]
    model = KMeans(2, random_state=0).fit(data).set_output(transform=library)
    result = model.transform(data)
    assert type(result).__module__.startswith(library)
    assert list(result.columns) == ["kmeans0", "kmeans1"]
    assert_allclose(result.to_numpy(), abs(X[:, :1] - model.cluster_centers_.T))
    assert library == "polars" or result.index.equals(data.index)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
def test_compare_standardizes_into_the_same_kind_of_frame(convert):
    data, seen = convert(FRAME.set_axis(IDS)), []

    class Spy:
        def fit_predict(self, given):
            seen.append(given)
            return Y

    gmmcore.compare(data, [Spy()], standardize=True)
    assert type(seen[0]) is type(data)
    assert_allclose(np.asarray(seen[0]["b"]), (X[:, 1] - X[:, 1].mean()) / X[:, 1].std())
