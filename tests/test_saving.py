"""`save`, `load`, and conversion to and from scikit-learn."""

import json
import os
import pickle
from pathlib import Path

import numpy as np
import oracles
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import mixture

import gmmcore
from gmmcore import GaussianMixture, load, save

FRAME = pd.DataFrame(oracles.blobs([[0, 0], [6, 6]], 200)[0], columns=["größe", "<b>"])


@pytest.fixture
def path(tmp_path):
    save(GaussianMixture(2, random_state=0).fit(FRAME), tmp_path / "model")
    return tmp_path / "model"


def rewrite(path, **changes):
    with np.load(path) as content:
        arrays = dict(content)
    header = json.loads(arrays.pop("header").tobytes()) | changes
    with open(path, "wb") as file:
        np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


@pytest.mark.parametrize("seed", [np.random.RandomState(1), np.random.default_rng(1), np.int8(1)])
def test_options_names_and_seeds_come_back(tmp_path, family, seed):
    options = {"noise": True, "missing": "marginalize", "fixed": {"means"}, "callback": print}
    model = GaussianMixture(2, covariance_type=family, means_init=FRAME.iloc[[0, -1]], **options)
    save(model.set_params(random_state=seed).fit(FRAME), tmp_path / "m.npz")
    loaded = load(tmp_path / "m.npz")
    assert list(loaded.feature_names_in_) == list(FRAME)
    assert loaded.bic(FRAME) == model.bic(FRAME)
    assert_array_equal(loaded.predict_proba([[np.nan, 1]]), model.predict_proba([[np.nan, 1]]))
    assert_array_equal(loaded.sample(5)[0], model.sample(5)[0])


def test_a_stream_continues_from_a_file(tmp_path):
    model = GaussianMixture(2, random_state=0).partial_fit(FRAME[::2])
    save(model, tmp_path / "m")
    assert_array_equal(
        load(tmp_path / "m").partial_fit(FRAME).means_, model.partial_fit(FRAME).means_
    )


def test_a_version_1_file_still_opens():
    model = load(Path(__file__).parent / "data" / "mixture-v1.npz")
    assert list(model.feature_names_in_) == ["x", "y"]
    assert_allclose(model.predict_proba([[66.4791, 59.9396]]), [[0.991856, 0.008144]], atol=5e-7)


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def full_disk(_):
        raise OSError("No space left")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        save(GaussianMixture(), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_truncated_damaged_and_foreign_files_are_refused(path):
    whole = path.read_bytes()
    np.savez(path.with_name("other.npz"), X=np.eye(2))
    damaged = whole[:300] + b"?" + whole[301:]
    foreign = [pickle.dumps(GaussianMixture()), path.with_name("other.npz").read_bytes()]
    for content in (b"", whole[:50], whole[:-9], damaged, *foreign):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a gmmcore model, or is truncated"):
            load(path)


def test_pickled_content_is_never_loaded(path):
    with open(path, "wb") as file:
        np.savez(file, header=np.array([{}], dtype=object))
    with pytest.raises(ValueError, match="allow_pickle"):
        load(path)


@pytest.mark.parametrize("change", [{"version": 2}, {"estimator": "save"}])
def test_a_newer_file_is_refused(path, change):
    rewrite(path, **change)
    with pytest.raises(ValueError, match="Upgrade gmmcore"):
        load(path)


def test_conversion_both_ways(family):
    ours = GaussianMixture(2, covariance_type=family, random_state=0).fit(FRAME)
    theirs = mixture.GaussianMixture(2, covariance_type=family, random_state=0).fit(FRAME)
    for a, b in ((ours, ours.to_sklearn()), (GaussianMixture.from_sklearn(theirs), theirs)):
        assert_allclose(a.score_samples(FRAME), b.score_samples(FRAME))
        assert a.bic(FRAME) == pytest.approx(b.bic(FRAME))
        assert a.fit(FRAME).score(FRAME) == pytest.approx(b.fit(FRAME).score(FRAME), abs=1e-3)


@pytest.mark.parametrize(
    "option", [{"noise": True}, {"missing": "marginalize"}, {"fixed": "means"}]
)
def test_what_scikit_learn_cannot_represent_is_refused(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        gmmcore.GaussianMixture(**option).fit(FRAME).to_sklearn()
