"""`save`, `load`, and conversion to and from scikit-learn."""

import os
import stat
import struct
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import oracles
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn import mixture

import gmmcore
from gmmcore import GaussianMixture, load, save

FRAME = pd.DataFrame(oracles.blobs([[0, 0], [6, 6]], 200)[0], columns=["größe", "<b>"])
NOBODY = 65534
posix = pytest.mark.skipif(os.name != "posix", reason="needs modes, links and pipes")


@contextmanager
def without_root():
    """Root may write to anything."""
    user = os.geteuid()
    os.seteuid(user or NOBODY)
    try:
        yield
    finally:
        os.seteuid(user)


@pytest.fixture
def path(tmp_path):
    save(GaussianMixture(2, random_state=0).fit(FRAME), tmp_path / "model")
    return tmp_path / "model"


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


def test_a_model_edited_by_hand_comes_back(path):
    model = load(path)
    model.weights_, model.means_, model.note_ = [1], model.means_[:1].tolist(), {"by": "me"}
    with pytest.raises(ValueError, match=r"could not be loaded again: the shape of covariances_"):
        save(model, path)
    model.covariances_ = model.covariances_[:1]
    model.precisions_cholesky_ = model.precisions_cholesky_[:1]
    save(model, path)
    assert_equal(vars(load(path)), vars(model))
    save(model.set_params(covariance_type="diag"), path)
    assert_equal(vars(load(path)), vars(model))


@posix
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666, 0o200])
def test_the_mode_is_kept_and_the_draft_is_never_more_open(path, mode, monkeypatch):
    def open_and_look(*arguments):
        descriptor = os_open(*arguments)
        modes.append(stat.S_IMODE(os.fstat(descriptor).st_mode))
        return descriptor

    path.chmod(mode)
    os_open, modes = os.open, []
    monkeypatch.setattr(os, "open", open_and_look)
    save(GaussianMixture(), path)
    assert stat.S_IMODE(path.stat().st_mode) == mode
    assert modes == [mode, 0o600]


@pytest.mark.skipif(sys.platform != "linux", reason="sets Linux's access lists")
def test_an_access_list_is_kept_and_none_is_gained_from_the_folder(path):
    entries = [(1, 6, -1), (2, 4, NOBODY), (4, 0, -1), (16, 4, -1), (32, 0, -1)]  # tag, mode, user
    one_reader = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr(path.parent, "system.posix_acl_default", one_reader)
    except OSError:
        pytest.skip("this file system has no access lists")
    save(GaussianMixture(), path)
    name = "system.posix_acl_access"
    assert name not in os.listxattr(path)
    os.setxattr(path, name, one_reader)
    save(GaussianMixture(), path)
    assert os.getxattr(path, name) == one_reader


def test_a_new_file_is_like_any_other(path):
    (plain := path.with_name("x" * 255)).touch()
    assert path.stat().st_mode == plain.stat().st_mode
    save(GaussianMixture(7), plain)
    assert load(plain).n_components == 7


@posix
def test_what_a_user_may_not_write_is_refused(path, monkeypatch):
    before = path.read_bytes()
    path.chmod(0o444)
    path.parent.chmod(0o777)
    monkeypatch.chdir(path.parent)
    with without_root(), pytest.raises(PermissionError):
        save(GaussianMixture(), path.name)
    assert path.read_bytes() == before


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="changes a file's owner")
def test_the_owner_and_group_are_kept_or_else_the_group_gets_nothing(path, monkeypatch):
    os.chown(path, NOBODY, 4321)
    path.chmod(0o660)
    save(GaussianMixture(), path)
    assert (path.stat().st_uid, path.stat().st_gid) == (NOBODY, 4321)
    path.parent.chmod(0o777)
    monkeypatch.chdir(path.parent)
    with without_root():
        save(GaussianMixture(), path.name)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@posix
@pytest.mark.parametrize("name", [".", "absent/m", "absent/", "absent/../m", "model/m", "loop"])
def test_a_bad_path_is_refused_by_its_own_name(path, name, monkeypatch):
    monkeypatch.chdir(path.parent)
    os.symlink("loop", "loop")
    with pytest.raises(OSError) as refusal:
        save(GaussianMixture(), name)
    assert refusal.value.filename == name
    assert sorted(os.listdir()) == ["loop", "model"]


@posix
@pytest.mark.parametrize("name", ["model", "new"])
def test_a_link_is_followed(path, name):
    (link := path.with_name("links") / "latest").parent.mkdir()
    link.symlink_to(f"../{name}")
    save(GaussianMixture(7), link)
    assert link.is_symlink()
    assert load(path.with_name(name)).n_components == 7


@posix
def test_a_model_goes_through_a_pipe(path):
    os.mkfifo(pipe := path.with_name("pipe"))
    model = load(path)
    threading.Thread(target=save, args=[model, pipe], daemon=True).start()
    assert_equal(vars(load(pipe)), vars(model))
    assert pipe.is_fifo()


@pytest.mark.skipif(sys.platform != "linux", reason="names a file by its descriptor")
def test_a_file_without_a_name_is_written_in_place(path):
    with open(path, "rb") as file:
        path.unlink()
        save(GaussianMixture(7), name := f"/proc/self/fd/{file.fileno()}")
        assert load(name).n_components == 7
    assert not list(path.parent.iterdir())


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
