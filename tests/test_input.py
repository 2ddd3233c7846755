"""Data as people have it gives the result of a clean array; bad data gives a clear error."""

import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray
from numpy.testing import assert_allclose, assert_array_equal
from oracles import blobs
from scipy import sparse

from gmmcore import GaussianMixture

CLEAN = np.rint(blobs([[40, 40, 60], [90, 70, 60]], 600, 7)[0])
NAMES = ["a", "b", "c"]


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)


def frame(X=CLEAN):
    return pd.DataFrame(X, columns=NAMES)


FORMS = {
    **{t: lambda X, t=t: X.astype(t) for t in ("u1", "i2", ">i4", "u8", "f2", ">f8", "g", "O")},
    "list": lambda X: X.tolist(),
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=0).repeat(2, axis=1)[::2, ::2],
    "read-only": read_only,
    "unaligned": unaligned,
    "nothing masked": np.ma.masked_invalid,
    "pandas": frame,
    "pandas, mixed": lambda X: frame(X).astype({"a": "Int64", "b": "Float32", "c": "uint8"}),
    "pandas, arrow": lambda X: frame(X).astype("double[pyarrow]"),
    "pandas, decimals": lambda X: frame(X).map(decimal.Decimal),
    "polars": lambda X: pl.DataFrame(X, schema=NAMES).cast({"a": pl.Int16}),
    "arrow": lambda X: pa.table(frame(X)),
    "arrow batch": lambda X: pa.record_batch(frame(X)),
    "pandas, plain mixture": lambda X: frame(X).astype({"a": "int16", "b": "float32"}),
    "pandas, categories": lambda X: frame(X).astype("category"),
    "pandas, repeated names": lambda X: frame(X).astype({"a": "Int64"}).set_axis([0, 0, 1], axis=1),
    "polars, floats": lambda X: pl.DataFrame(X, schema=NAMES),
    "xarray": xarray.DataArray,
}


@pytest.fixture(scope="module")
def fitted():
    return GaussianMixture(2, random_state=0).fit(CLEAN)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_result(form, fitted):
    X = FORMS[form](CLEAN)
    model = GaussianMixture(2, random_state=0).fit(X)
    assert_allclose(model.covariances_, fitted.covariances_, rtol=1e-9)
    for method in ("predict", "predict_proba", "score_samples", "score", "aic", "bic", "icl"):
        assert_array_equal(getattr(fitted, method)(X), getattr(fitted, method)(CLEAN))


@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
def test_float32_gives_float32_scores(dtype, fitted):
    scores = fitted.score_samples(CLEAN.astype(dtype))
    assert scores.dtype == np.float32
    assert_allclose(scores, fitted.score_samples(CLEAN), rtol=1e-5)


def test_booleans_are_zeros_and_ones():
    X = CLEAN > 60
    for data in (X, frame(X).astype("boolean"), pl.DataFrame(X)):
        assert_allclose(GaussianMixture().fit(data).means_[0], X.mean(axis=0))


@pytest.mark.parametrize("form", ["pandas", "polars", "arrow"])
def test_column_names_are_kept_and_checked(form):
    model = GaussianMixture(2, random_state=0).fit(FORMS[form](CLEAN))
    assert list(model.feature_names_in_) == NAMES
    assert model.score(CLEAN) == model.score(frame())
    with pytest.raises(ValueError, match=r"(?s)unseen.*- z.*missing.*- c"):
        model.predict(frame().rename(columns={"c": "z"}))
    with pytest.raises(ValueError, match=r"same order(?s:.*)\['a', 'b', 'c'\]"):
        model.bic(frame()[["b", "a", "c"]])
    assert not hasattr(model.fit(CLEAN), "feature_names_in_")


def spoilt(value):
    X = CLEAN.copy()
    X[1100, 1] = value
    return X


BAD = {
    "NaN at row 1100, column 1": spoilt(np.nan),
    "infinity at row 1100, column 1": spoilt(-np.inf),
    "1e[+]200 at row 1100, column 1.*overflow": spoilt(1e200),
    "NaN at row 1100, column 'b'": frame(spoilt(np.nan)).astype("Int64"),
    "NaN at row 1, column 'c'": pl.DataFrame({"a": [1, 2], "b": [1, 2], "c": [True, None]}),
    "masked value at row 1100, column 1": np.ma.masked_invalid(spoilt(np.nan)),
    "masked value at row 1100,": list(np.ma.masked_equal(spoilt(-999), -999)),
    "lazy frame.*collect": pl.LazyFrame(CLEAN),
    "'b' of X holds text": frame().assign(b="x"),
    "'c' of X holds text": frame().assign(c=pd.Categorical(["x"] * 1200)),
    "'a' of X holds text": pl.DataFrame({"a": ["1", "2"], "b": [1, 2], "c": [1, 2]}),
    "Column 2 of X holds text": [[1, 2, "x"], [3, 4, "y"]],
    "'a' of X holds dates": frame().assign(a=pd.Timestamp("2024-01-01", tz="UTC")),
    "'b' of X holds dates": frame().assign(b=pd.Timedelta(1, "D")),
    "'c' of X holds dates": pl.DataFrame({"a": [1], "b": [1], "c": [datetime.date(2024, 1, 1)]}),
    "Complex": CLEAN + 1j,
    "Sparse.*toarray": sparse.csr_array(CLEAN),
    "1D.*reshape": CLEAN[:, 0],
    "3D": CLEAN[None],
    "differ in length": [[1, 2, 3], [1, 2]],
    "0 sample": CLEAN[:0],
    "0 feature": CLEAN[:, :0],
}


@pytest.mark.parametrize("message", BAD)
@pytest.mark.parametrize("method", ["fit", "predict", "predict_proba", "score_samples", "bic"])
def test_bad_data_is_named(message, method, fitted):
    model = GaussianMixture() if method == "fit" else fitted
    with pytest.raises((ValueError, TypeError), match=message):
        getattr(model, method)(BAD[message])


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.ones(5), r"shape \(5,\), expected \(1200,\)"),
        (np.r_[1, -1, np.ones(1198)], "-1.0 at row 1"),
        (np.r_[np.ones(1199), np.nan], "nan at row 1199"),
        (np.zeros(1200), "is zero"),
        (["x"] * 1200, "real numbers"),
    ],
)
def test_bad_weights_are_named(weights, message, fitted):
    for method in (GaussianMixture().fit, fitted.score):
        with pytest.raises(ValueError, match=message):
            method(CLEAN, sample_weight=weights)


@pytest.mark.parametrize(
    "arguments",
    [
        {"n_components": 0},
        {"n_components": 2.5},
        {"n_components": 1201},
        {"covariance_type": "round"},
        {"tol": -1},
        {"tol": np.nan},
        {"reg_covar": "some"},
        {"reg_covar": -1},
        {"max_iter": -1},
        {"n_init": 0},
        {"init_params": "best"},
        {"algorithm": "fast"},
        {"random_state": "seed"},
        {"n_threads": 0},
        {"warm_start": "yes"},
        {"callback": 3},
        {"weights_init": [0.5]},
        {"means_init": [[1, 2]]},
        {"means_init": [[1, 2, np.nan]]},
        {"precisions_init": [-np.eye(3)]},
        {"precisions_init": [np.triu(np.ones((3, 3)))]},
        {"labels_init": [0, 0]},
        {"labels_init": np.arange(1200)},
    ],
    ids=lambda arguments: next(iter(arguments)),
)
def test_bad_parameters_are_named(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        GaussianMixture(**arguments).fit(CLEAN)


def test_the_wrong_width_is_refused(fitted):
    with pytest.raises(ValueError, match="X has 2 features, but GaussianMixture is expecting 3"):
        fitted.predict(CLEAN[:, :2])


def test_values_whose_squares_underflow_are_refused():
    with pytest.raises(ValueError, match=r"column 0.*underflow"):
        GaussianMixture().fit(CLEAN * 1e-170)


def test_a_job_that_cannot_fit_is_refused_with_its_size():
    wide = np.broadcast_to(1.0, (100, 500_000))
    with pytest.raises(MemoryError, match=r"needs about [\d,.]+ GB.*'diag'"):
        GaussianMixture(3).fit(wide)


@pytest.mark.parametrize("make", [int, np.random.RandomState, np.random.default_rng])
def test_every_kind_of_seed_repeats(make):
    X = np.random.default_rng(0).random((300, 2))
    a, b, c = (
        GaussianMixture(5, max_iter=0, init_params="kmeans", random_state=make(s))
        for s in (1, 1, 2)
    )
    assert_array_equal(a.fit(X).means_, b.fit(X).means_)
    assert not np.array_equal(a.means_, c.fit(X).means_)
