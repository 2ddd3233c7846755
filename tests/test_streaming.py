"""`partial_fit`."""

import pickle

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import mixture
from sklearn.metrics import adjusted_rand_score

from gmmcore import BayesianGaussianMixture, GaussianMixture, load, save
from gmmcore._threads import SERIAL
from gmmcore.data import Rows
from gmmcore.data.survey import Survey
from gmmcore.mixture.stream import reservoir

both = pytest.mark.parametrize("kind", [GaussianMixture, BayesianGaussianMixture])


def feed(model, X, size, weights=None):
    for start in range(0, len(X), size):
        place = slice(start, start + size)
        model.partial_fit(X[place], sample_weight=None if weights is None else weights[place])
    return model


@pytest.mark.parametrize("size", [40, 5000])
@pytest.mark.parametrize("separation", [3, 10])
def test_one_pass_is_nearly_as_good_as_the_batch_fit(family, size, separation):
    X = oracles.draw(40_000, *oracles.random_mixture(5, 4, family, 0, separation), family)
    whole, online = (GaussianMixture(5, covariance_type=family, random_state=0) for _ in "ab")
    assert feed(online, X, size).score(X) > whole.fit(X).score(X) - 0.01
    assert len(pickle.dumps(online)) < 16_000 * (4 + 2) * 8 + 10_000


@pytest.mark.parametrize("fixed", [(), "weights"])
def test_batches_count_by_their_weight(family, fixed):
    X, y = oracles.blobs([[1e9, 0], [1e9 + 10, 3], [1e9 - 4, 8]], 4000)
    weights = np.array([1.0, 30.0, 0.2])[y]
    model = feed(GaussianMixture(covariance_type=family, fixed=fixed), X, 700, weights)
    _, means, covariances = oracles.maximization(X, weights[:, None], family)
    assert_allclose(model.means_, means, atol=1e-5, rtol=0)
    assert_allclose(model.covariances_, covariances, rtol=1e-5)
    assert model.weight_seen_ == pytest.approx(weights.sum())


def test_forgetting_follows_drift():
    old, new = (oracles.blobs([[x, 0], [x + 20, 0]], 10_000)[0] for x in (0, 3))
    stream = np.r_[tuple(np.random.default_rng(0).permutation(part) for part in (old, new))]
    for forgetting, wanted in ((0, 1.5), (0.2, 3)):
        model = feed(GaussianMixture(2, forgetting=forgetting, random_state=0), stream, 500)
        assert_allclose(np.sort(model.means_[:, 0]), [wanted, wanted + 20], atol=0.1)


def test_it_continues_from_a_fit_and_from_a_pickle():
    X = np.random.default_rng(0).permutation(oracles.blobs([[0, 0], [15, 15]], 1000)[0])
    model = GaussianMixture(2, random_state=0).fit(X[:500])
    ridge, twin = model.reg_covar_, pickle.loads(pickle.dumps(model))
    assert_array_equal(feed(model, X[500:], 1).means_, feed(twin, X[500:], 1).means_)
    assert_array_equal(model.reg_covar_, ridge)
    shares = model.predict_proba(X)
    assert_allclose(model.covariances_, oracles.maximization(X, shares, "full")[2], atol=1e-5)


def test_components_keep_their_numbers_while_the_stream_is_young():
    centres = 20.0 * np.eye(4)
    X = np.random.default_rng(0).permutation(oracles.blobs(centres, 3000)[0])
    model = GaussianMixture(4, random_state=0).partial_fit(X[:100])
    first = model.predict(centres)
    assert_array_equal(feed(model, X[100:], 100).predict(centres), first)


def test_empty_weightless_and_bad_batches_change_nothing():
    X = oracles.blobs([[0, 0], [9, 9]], 100)[0]
    model = GaussianMixture(2, random_state=0).partial_fit(X)
    before = pickle.dumps(model)
    model.partial_fit(X[:0]).partial_fit(X, sample_weight=np.zeros(200))
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(X * np.nan)
    assert pickle.dumps(model) == before


def test_gaps_stream_too_and_noise_is_refused():
    X = np.random.default_rng(0).permutation(oracles.blobs([[0, 0], [9, 9]], 6000)[0])
    model = feed(
        GaussianMixture(2, missing="marginalize", random_state=0), oracles.with_gaps(X), 500
    )
    assert_allclose(np.sort(model.means_, axis=0), [[0, 0], [9, 9]], atol=0.06)
    with pytest.raises(ValueError, match="noise"):
        GaussianMixture(noise=True).partial_fit(X)


def test_a_poor_first_batch_does_not_set_the_ridge():
    X, y = oracles.blobs([[0, 0], [0, 1e-4]], 300, 1e-5)
    model = GaussianMixture(2, random_state=0).partial_fit(X[:10] * [1, 0]).partial_fit(X)
    assert model.reg_covar_.max() < 1e-3 * 1e-5**2
    assert oracles.same_partition(model.predict(X), y)


def test_fixed_parts_hold_while_the_stream_is_young():
    X = np.random.default_rng(0).permutation(oracles.blobs(9 * np.eye(3), 300)[0])
    model = GaussianMixture(3, fixed="means", random_state=0).partial_fit(X[:100])
    means = model.means_.copy()
    assert_array_equal(model.partial_fit(X).means_, means)


@both
@pytest.mark.parametrize("order", ["group", "column"])
def test_sorted_rows_end_where_a_fit_does(kind, family, order):
    X, y = oracles.blobs(7 * np.eye(4, 3), 7000)
    rows = X[(y if order == "group" else X[:, 0]).argsort(kind="stable")]
    whole, online = (kind(4, covariance_type=family, random_state=0) for _ in "ab")
    assert feed(online, rows, 2000).score(X) > whole.fit(X).score(X) - 0.01
    assert adjusted_rand_score(y, online.predict(X)) > 0.99


@both
@pytest.mark.parametrize("place", [0, 50_000, 100_000])
def test_a_rare_far_group_gets_a_component_whenever_it_comes(kind, place):
    rng = np.random.default_rng(0)
    common = rng.permutation(oracles.blobs([[0, 0, 0], [9, 0, 0]], 50_000)[0])
    rare = rng.normal(-20, 1, (30, 3))
    model = feed(kind(3, random_state=0), np.insert(common, place, rare, axis=0), 5000)
    (own,) = set(model.predict(rare))
    assert model.weights_[own] * model.weight_seen_ == pytest.approx(30, rel=0.2)


@both
def test_rows_may_come_one_at_a_time_from_the_first(kind):
    X, y = oracles.blobs(12 * np.eye(3), 60)
    model = feed(kind(3, random_state=0), X, 1)
    assert oracles.same_partition(model.predict(X), y)
    assert model.weight_seen_ == pytest.approx(180)


@pytest.mark.parametrize("start", ["fit", "partial_fit"])
@pytest.mark.filterwarnings("ignore:.*X is constant")
def test_a_column_that_was_constant_gets_its_own_scale(start):
    X = np.random.default_rng(0).normal(0, [1, 5e-6], (30_000, 2))
    X[:25_000, 1] = 0
    model = feed(getattr(GaussianMixture(), start)(X[:25_000]), X[25_000:], 1000)
    assert_allclose(np.diag(model.covariances_[0]), X.var(axis=0), rtol=1e-4)


@pytest.mark.parametrize("prior", ["dirichlet_process", "dirichlet_distribution"])
@pytest.mark.parametrize("renumbered", [False, True])
def test_a_posterior_continues_as_if_all_rows_had_come_at_once(family, prior, renumbered):
    X, y = oracles.blobs([[0, 0], [40, 5], [-9, 50]], 30)
    first, unit = np.arange(90) % 3 > 0, {"spherical": 2.0, "diag": [2, 2]}
    options = {
        "covariance_type": family,
        "weight_concentration_prior_type": prior,
        "reg_covar": 0.1,
        "mean_prior": [1, 2],
        "mean_precision_prior": 0.1,
        "covariance_prior": unit.get(family, 2 * np.eye(2)),
    }
    whole = BayesianGaussianMixture(3, labels_init=y, **options).fit(X)
    model = BayesianGaussianMixture(3, labels_init=y[first], **options).fit(X[first])
    if renumbered:
        other = GaussianMixture(3, labels_init=(y + 1) % 3).fit(X)
        whole.align_to(other), model.align_to(other)
    model.partial_fit(X[~first])
    for name in ("weights_", "means_", "covariances_", "weight_concentration_", "mean_precision_"):
        assert_allclose(getattr(model, name), getattr(whole, name), 1e-6, 1e-6, err_msg=name)


def test_spare_bayesian_components_fade_in_a_sorted_stream():
    X = oracles.blobs(9 * np.eye(3), 10_000)[0]
    model = feed(BayesianGaussianMixture(5, random_state=0), X, 2500)
    assert_allclose(np.sort(model.weights_), [0, 0, 1 / 3, 1 / 3, 1 / 3], atol=0.02)


@both
def test_a_renumbered_or_saved_stream_goes_on_the_same(kind, family, tmp_path):
    X = np.random.default_rng(0).permutation(oracles.blobs(9 * np.eye(3), 8000)[0])
    model = feed(kind(3, covariance_type=family, random_state=0), X[:17_000], 8500)
    save(model, tmp_path / "model")
    loaded, renumbered = load(tmp_path / "model"), load(tmp_path / "model")
    order = [2, 0, 1]
    other = GaussianMixture.from_parameters([1 / 3] * 3, model.means_[order], [1] * 3, "spherical")
    for each in (model, loaded, renumbered.align_to(other)):
        feed(each, X, 6000)
    assert_array_equal(loaded.covariances_, model.covariances_)
    assert_allclose(renumbered.means_, model.means_[order], atol=1e-9)
    assert_allclose(renumbered.weights_, model.weights_[order], atol=1e-9)


@pytest.mark.parametrize("start", ["fit", "partial_fit", "from_parameters", "from_sklearn"])
def test_the_past_weighs_what_weight_seen_says(start):
    X = np.random.default_rng(0).normal(size=(200, 1))
    model = {
        "fit": GaussianMixture().fit(X),
        "partial_fit": GaussianMixture().partial_fit(X),
        "from_parameters": GaussianMixture.from_parameters([1], [X.mean(axis=0)], [[[1]]]),
        "from_sklearn": GaussianMixture.from_sklearn(mixture.GaussianMixture().fit(X)),
    }[start]
    model.weight_seen_ = 600
    assert model.partial_fit(X + 1).means_[0, 0] == pytest.approx(X.mean() + 0.25)
    assert model.weight_seen_ == pytest.approx(800)


def test_assigned_parameters_replace_the_past():
    X = np.random.default_rng(0).normal(size=(200, 1))
    model = GaussianMixture().partial_fit(X).partial_fit(X)
    model.means_ += 3
    assert model.partial_fit(X).means_[0, 0] == pytest.approx(X.mean() + 2)


def test_a_fit_is_continued_into_groups_that_it_never_saw():
    X, y = oracles.blobs(12 * np.eye(3), 2000)
    model = feed(GaussianMixture(3, random_state=0).fit(X[:2000]), X[2000:], 500)
    assert oracles.same_partition(model.predict(X), y)


@both
def test_any_source_is_a_batch_on_any_number_of_threads(kind):
    X, y = oracles.blobs(12 * np.eye(3), 20_000)
    models = [kind(3, random_state=0, n_threads=n) for n in (1, 3)]
    for model in models:
        for half in np.split(X, 2):
            model.partial_fit(lambda half=half: iter(np.split(half, 10)))
    assert oracles.same_partition(models[0].predict(X), y)
    assert_array_equal(models[0].covariances_, models[1].covariances_)


def test_the_callback_hears_of_each_later_batch_once():
    X, heard = oracles.blobs([[0, 0], [9, 9]], 200)[0], []
    model = GaussianMixture(2, random_state=0).partial_fit(X[:100])
    first, score = model.n_iter_, model.score(X[100:200])
    feed(model.set_params(callback=lambda *step: heard.append(step)), X[100:], 100)
    assert [step[0] - first for step in heard] == [1, 2, 3]
    assert heard[0][1] == pytest.approx(score)
    assert_array_equal(heard[-1][2].means, model.means_)


def test_thinning_is_unbiased_and_keeps_strays():
    X = np.random.default_rng(0).normal(size=(120_000, 1))
    X[::6000] += 30
    weights = np.exp(np.linspace(4, 0, len(X)))
    normal = GaussianMixture.from_parameters([1], [[0]], [[[1]]])._mixture
    powers, totals = np.array([0, 2, 4]), []
    for seed in range(10):
        parts = ()
        for part in np.split(np.arange(len(X)), 6):
            batch, weight = Rows(X[part], weights[part]), weights[: part[-1] + 1].sum()
            seen = Survey(len(X), seed + int(part[-1]), weight, X.min(0), X.max(0), True)
            parts = reservoir.extended(parts, batch, normal, weight, seen, SERIAL)
        kept = reservoir.joined(parts)
        assert len(kept.X) <= 16_000
        assert (kept.X > 20).sum() == 20
        totals.append(kept.weights @ kept.X**powers)
    assert_allclose(np.mean(totals, axis=0), weights @ X**powers, rtol=0.01)


def test_a_sample_too_small_for_the_model_leaves_exact_statistics_alone(monkeypatch):
    monkeypatch.setattr(reservoir, "MOST_VALUES", 22 * 600)
    X = np.random.default_rng(0).permutation(oracles.blobs(9 * np.eye(2, 20), 10_000)[0])
    truth = GaussianMixture(2, random_state=0).fit(X).score(X)
    for seed in range(10):
        assert feed(GaussianMixture(4, random_state=seed), X, 1000).score(X) > truth - 0.1
