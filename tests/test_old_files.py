"""Files of every format open whole, and those of 0.1.0 answer as they did there."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from gmmcore import GaussianMixture, load, save

FOLDER = Path(__file__).parent / "data" / "version1"
ANSWERS = json.loads((FOLDER / "answers.json").read_text())
CENTRES = np.array([[0.0, 0], [8, 1], [2, 9]])  # of the unit normals that all were fitted to


def old(name):
    return load(FOLDER / f"{name}.npz")


def rows(n, seed=1):
    return CENTRES[np.arange(n) % 3] + np.random.default_rng(seed).normal(size=(n, 2))


def nearest(points):
    return np.linalg.norm(points[:, None] - CENTRES, axis=2).argmin(axis=1)


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("name", ANSWERS)
def test_a_file_opens_whole_and_answers_the_same(name, saved_again, tmp_path):
    model, then = old(name), ANSWERS[name]
    if saved_again:
        save(model, tmp_path / "model")
        model = load(tmp_path / "model")
    assert type(model).__name__ == then["estimator"]
    for key, value in (then["arguments"] | then["attributes"]).items():
        assert_equal(getattr(model, key), value, err_msg=key)
    for method, answer in then["methods"].items():
        assert_allclose(getattr(model, method)(then["X"]), answer, 1e-9, 1e-12, err_msg=method)


@pytest.mark.parametrize("name", ["stream-young", "stream-old", "stream-fixed-weights"])
def test_a_stream_goes_on_to_the_truth(name):
    model = old(name)
    seen, truth = model.weight_seen_, CENTRES[nearest(model.means_)]
    for seed in range(4):
        model.partial_fit(rows(1500, seed))
    assert model.weight_seen_ == pytest.approx(seen + 6000)
    assert_allclose(model.means_, truth, atol=0.08)
    assert_allclose(model.covariances_, [np.eye(2)] * 3, atol=0.12)
    assert_allclose(model.weights_, model.weights_init if model.fixed else 1 / 3, atol=0.01)


@pytest.mark.parametrize(
    ("name", "centres", "seen"),
    [
        ("stream-young", "means_", [20] * 3),
        ("stream-old", "means_", [4000] * 3),
        ("stream-fixed-weights", "means_", [5500, 3700, 2800]),
        ("minibatch-stream", "cluster_centers_", [110] * 3),
    ],
)
def test_a_stream_remembers_how_much_it_has_had(name, centres, seen):
    """A shifted batch takes each centre to the mean of its old and new rows."""
    model, batch = old(name), rows(sum(seen)) + 0.5
    before, weights = getattr(model, centres), np.c_[seen]
    sums = batch.reshape(-1, 3, 2).sum(axis=0)[nearest(before)]
    pooled = (weights * before + sums) / (weights + len(batch) / 3)
    assert_allclose(getattr(model.partial_fit(batch), centres), pooled, atol=0.005)


@pytest.mark.parametrize("name", ["gaussian-tied", "bayesian-process-full", "from-sklearn"])
def test_a_warm_start_keeps_the_components_numbers(name):
    model = old(name)
    truth = CENTRES[nearest(model.means_)]
    assert_allclose(model.set_params(warm_start=True).fit(rows(3000)).means_, truth, atol=0.12)


def test_private_attributes_have_become_public_ones():
    for name in ANSWERS.keys() - {"minibatch", "minibatch-stream"}:
        assert not [key for key in vars(old(name)) if key.startswith("_")], name
    assert old("gaussian-tied").covariance_type_ == "tied"
    assert old("outliers-collapsed").normal_components_.tolist() == [True, True, True, False]
    assert old("bayesian-process-diag").stick_order_.tolist() == [0, 1, 2]
    assert old("bayesian-renumbered").stick_order_.tolist() != [0, 1, 2, 3]
    assert not hasattr(old("bayesian-distribution-diag"), "stick_order_")


def test_a_summary_has_a_bic_where_it_had_one():
    model = old("gaussian-full")
    bic = 17 * np.log(150) - 2 * 150 * model.lower_bound_
    assert f"BIC {bic:,.1f}" in str(model.summary())
    for name in ("stream-old", "bayesian-process-full", "from-parameters"):
        assert "BIC" not in str(old(name).summary())


def test_a_young_stream_still_has_its_rows():
    with np.load(FOLDER / "stream-young.npz") as content:
        kept = json.loads(content["header"].tobytes())["fitted"]["_early_rows_"]
        X = np.r_[content[kept["array"]], rows(60) + 30]
    model = old("stream-young").partial_fit(X[60:])
    assert model.score(X) == pytest.approx(GaussianMixture(3, random_state=0).fit(X).score(X), 1e-3)


@pytest.mark.parametrize("name", ["stream-rounded", "stream-bayesian"])
def test_a_stream_of_version_2_goes_on_to_the_truth(name):
    model = load(FOLDER.with_name("version2") / f"{name}.npz")
    truth = CENTRES[nearest(model.means_)]
    assert model.partial_fit(rows(3000)).weight_seen_ == pytest.approx(3090)
    assert_allclose(model.means_, truth, atol=0.12)


def test_an_unfitted_model_can_be_fitted():
    model = old("unfitted")
    assert not hasattr(model, "means_")
    assert_allclose(model.fit(rows(3000)).means_, CENTRES, atol=0.12)


def test_a_hierarchy_can_be_cut_again():
    model = old("hierarchy")
    assert_array_equal(model.cut(3), model.labels_)
    assert len(set(model.cut(5))) == 5
