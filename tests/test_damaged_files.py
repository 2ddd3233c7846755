"""`load` gives the model that was saved, or one ValueError, whatever the file holds."""

import io
import json
import pickle
import subprocess
import sys
import tracemalloc
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gmmcore
from gmmcore import load, save

FOLDER = Path(__file__).parent / "data" / "version1"
NAMES = sorted(path.stem for path in FOLDER.glob("*.npz"))
NAMES += sorted(f"../version2/{path.stem}" for path in FOLDER.glob("../version2/*.npz"))
REFUSAL = "not a gmmcore model, or is truncated or damaged"
FREE_LENGTHS = {  # arrays whose first axis nothing else must agree with
    *("precisions_", "labels_"),
    *(("kmeans", "cluster_centers_"), ("fuzzy", "cluster_centers_")),
    ("medoids-precomputed", "medoid_indices_"),
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged") / "model.npz"


def parts(name):
    with np.load(FOLDER / f"{name}.npz") as content:
        arrays = dict(content)
    return json.loads(arrays.pop("header").tobytes()), arrays


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def pack(path, header, arrays, compression=zipfile.ZIP_STORED):
    """Write a file with the right checksums. Bytes stand for the JSON, or for a whole .npy."""
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, value in {"header": np.frombuffer(text, np.uint8), **arrays}.items():
            archive.writestr(f"{name}.npy", value if isinstance(value, bytes) else npy(value))
    return path


def assert_refused(path, cause=""):
    with pytest.raises(ValueError, match=f"{REFUSAL}.*{cause}"):
        load(path)


def comparable(model):
    """A generator's pickle also holds fresh entropy, which plays no part once it has a state."""
    return {
        name: pickle.dumps(value.get_state() if hasattr(value, "get_state") else value)
        for name, value in vars(model).items()
    }


def assert_refused_or_whole(path, content, whole):
    path.write_bytes(content)
    try:
        loaded = load(path)
    except ValueError as error:
        assert REFUSAL in str(error)
    else:
        assert (type(loaded), comparable(loaded)) == (type(whole), comparable(whole))


def test_truncated_and_foreign_files_are_refused(path):
    whole = (FOLDER / "kmeans.npz").read_bytes()
    np.savez(other := io.BytesIO(), X=np.eye(2))
    foreign = [pickle.dumps(gmmcore.KMeans()), other.getvalue(), npy(np.eye(2))]
    for content in (*foreign, *(whole[:length] for length in range(0, len(whole), 13))):
        path.write_bytes(content)
        assert_refused(path)


def test_no_flipped_bit_changes_a_model(path):
    content, whole = (FOLDER / "kmeans.npz").read_bytes(), load(FOLDER / "kmeans.npz")
    for place in range(len(content)):
        flipped = bytearray(content)
        flipped[place] ^= 1 << place % 8
        assert_refused_or_whole(path, flipped, whole)


def test_a_long_array_that_claims_to_be_shorter_fails_its_checksum(path):
    """A reader that stops where the shape says never comes to the checksum."""
    save(gmmcore.KMeans(2, random_state=0).fit(np.arange(9000.0)[:, None]), path)
    path.write_bytes(path.read_bytes().replace(b"(9000,)", b"(1000,)"))
    assert_refused(path, "CRC")


@settings(max_examples=300)
@given(st.sampled_from(NAMES), st.data())
def test_no_splice_changes_a_model(path, name, data):
    content = bytearray((FOLDER / f"{name}.npz").read_bytes())
    for _ in range(data.draw(st.integers(1, 3))):
        place = len(content) - data.draw(st.integers(0, len(content)))
        new = data.draw(st.binary(max_size=8) | st.just(b"\xff" * 4))
        content[place : place + data.draw(st.just(len(new)) | st.integers(0, 64))] = new
    assert_refused_or_whole(path, content, load(FOLDER / f"{name}.npz"))


KINDS = st.sampled_from(["array", "objects", "tuple", "dict", "Generator", "RandomState", "other"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["array0", "tied"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KINDS, inner, max_size=2),
    max_leaves=4,
)


def places(node):
    for key in range(len(node)) if isinstance(node, list) else node:
        yield node, key
        if isinstance(node[key], list | dict):
            yield from places(node[key])


@settings(max_examples=300)
@given(st.sampled_from(NAMES), st.data(), JSON)
def test_any_header_gives_a_refusal_or_a_model_that_can_be_saved(path, name, data, value):
    header, arrays = parts(name)
    options = list(places(header))
    node, key = options[-data.draw(st.integers(0, len(options) - 1))]
    node[key] = value
    if data.draw(st.booleans()):
        del node[key]
    try:
        loaded = load(pack(path, header, arrays))
    except ValueError as error:
        assert REFUSAL in str(error) or "Upgrade gmmcore" in str(error)
    else:
        save(loaded, path)


@pytest.mark.parametrize("name", NAMES)
def test_shapes_and_types_must_agree(path, name):
    header, arrays = parts(name)
    for attribute, value in header["fitted"].items():
        if not (isinstance(value, dict) and "array" in value):
            continue
        array = arrays[value["array"]]
        changes = [array[None], array.astype(complex)]
        free = attribute in FREE_LENGTHS or (name, attribute) in FREE_LENGTHS
        changes += [np.concatenate([array, array], axis) for axis in range(free, array.ndim)]
        for changed in changes:
            assert_refused(pack(path, header, arrays | {value["array"]: changed}))


@pytest.mark.parametrize(
    ("name", "attribute"),
    [
        ("dbscan", "core_sample_indices_"),
        ("medoids-precomputed", "medoid_indices_"),
        ("bayesian-renumbered", "_sticks_"),
        ("hierarchy", "linkage_matrix_"),
        ("hierarchy", "children_"),
    ],
)
@pytest.mark.parametrize("index", [-1, 58, 10**9])
def test_indices_must_be_in_range(path, name, attribute, index):
    header, arrays = parts(name)
    arrays[header["fitted"][attribute]["array"]].flat[0] = index
    assert_refused(pack(path, header, arrays), "holds impossible")


@pytest.mark.parametrize(
    ("name", "attribute"),
    [("kmeans", "cluster_centers_"), ("noise", "noise_bounds_"), ("outliers", "offset_")],
)
def test_what_a_model_needs_must_be_there(path, name, attribute):
    header, arrays = parts(name)
    if isinstance(value := header["fitted"].pop(attribute), dict):
        assert_refused(pack(path, header, arrays), "nothing refers to")
        del arrays[value["array"]]
    assert_refused(pack(path, header, arrays), f"needs {attribute}")


@pytest.mark.parametrize("name", ["stream-rounded", "stream-bayesian"])
def test_the_parts_of_a_stream_must_be_there_and_agree(path, name):
    header, arrays = parts(f"../version2/{name}")
    stream = header["fitted"]["stream_"]["dict"]
    for key in list(stream):
        value, rest = stream.pop(key), dict(arrays)
        array = rest.pop(value["array"]) if isinstance(value, dict) else None
        assert_refused(pack(path, header, rest), f"needs stream_.{key}")
        stream[key] = value
        for axis in range(np.ndim(array)):
            longer = {value["array"]: np.concatenate([array, array], axis)}
            assert_refused(pack(path, header, arrays | longer), "does not go with")


@pytest.mark.parametrize("place", [-1, 625, 10**9])
def test_a_generator_must_be_inside_its_buffer(path, place):
    header, arrays = parts("minibatch-stream")
    header["fitted"]["_random_state_"]["RandomState"]["dict"]["state"]["dict"]["pos"] = place
    assert_refused(pack(path, header, arrays), "outside its buffer")


@pytest.mark.parametrize("bits", ["MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64"])
@pytest.mark.parametrize("kind", [np.random.Generator, np.random.RandomState])
def test_every_sound_generator_passes(path, kind, bits):
    rng = kind(getattr(np.random, bits)(1))
    for _ in range(2):
        save(gmmcore.KMeans(random_state=rng), path)
        assert load(path).random_state.normal() == rng.normal()


@pytest.mark.parametrize(
    ("dtype", "shape"),
    [
        *(("<f8", shape) for shape in [(10**12, 2), (2**32, 2**32), (-3, -2), "-" * 9000 + "1"]),
        ("<U0", (10**15,)),
        ("<U400000000", (3, 2)),
    ],
    ids=range(6),
)
def test_an_array_must_have_the_size_that_it_claims(path, dtype, shape):
    header, arrays = parts("kmeans")
    text = f"{{'descr': '{dtype}', 'fortran_order': False, 'shape': {shape}}}\n".encode()
    forged = b"\x93NUMPY\1\0" + len(text).to_bytes(2, "little") + text + bytes(48)
    assert_refused(pack(path, header, arrays | {"array0": forged}))


@pytest.mark.parametrize("compression", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_a_zip_bomb_is_not_unpacked(path, compression):
    header, arrays = parts("kmeans")
    arrays[header["fitted"]["labels_"]["array"]] = np.zeros(2**22, np.int64)
    pack(path, header, arrays, compression)
    tracemalloc.start()
    with suppress(ValueError):
        load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**20
    assert_refused(path, "(would unpack|compression)")


def test_a_compressed_copy_opens(path):
    loaded = load(pack(path, *parts("dbscan"), zipfile.ZIP_DEFLATED))
    assert pickle.dumps(loaded) == pickle.dumps(load(FOLDER / "dbscan.npz"))


def test_deep_json_is_refused_under_any_recursion_limit(path):
    pack(path, rb'["\\", "\"", ' + b"[" * 10**6, {})
    code = "import gmmcore, sys; sys.setrecursionlimit(10**8); gmmcore.load(sys.argv[1])"
    result = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)
    assert f"{REFUSAL} (values are nested" in result.stderr


def test_brackets_in_strings_are_not_nesting(path):
    save(gmmcore.KMeans(init=(names := ["\\", '"' + "[" * 99, "{" * 99])), path)
    assert load(path).init == names


def test_pickled_content_is_never_loaded(path):
    assert_refused(pack(path, b"", {"header": np.array([{}], dtype=object)}), "allow_pickle")


@pytest.mark.parametrize("change", [{"version": 99}, {"estimator": "save"}])
def test_a_newer_file_is_refused(path, change):
    header, arrays = parts("kmeans")
    with pytest.raises(ValueError, match="Upgrade gmmcore"):
        load(pack(path, header | change, arrays))
