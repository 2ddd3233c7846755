"""Saving estimators as .npz files without pickle. docs/saving.md gives the format."""

from __future__ import annotations

import json
import os
import uuid
import zipfile
import zlib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gmmcore._estimator import Estimator
from gmmcore._types import Array
from gmmcore._version import __version__

FORMAT, VERSION = "gmmcore", 1
BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


def _estimators() -> dict[str, type[Estimator]]:
    import gmmcore

    public = {name: getattr(gmmcore, name) for name in gmmcore.__all__}
    return {n: c for n, c in public.items() if isinstance(c, type) and issubclass(c, Estimator)}


def save(model: Estimator, path: str | os.PathLike[str]) -> None:
    """Write an estimator, fitted or not, to exactly `path`. A `callback` is left out.

    The file appears whole or not at all: if saving fails, an earlier file stays as it was.
    """
    if type(model) not in _estimators().values():
        raise TypeError(f"save takes one of gmmcore's estimators, not {type(model).__name__}.")
    arrays: dict[str, Any] = {}
    arguments = {name: value for name, value in model.get_params().items() if name != "callback"}
    fitted = {name: value for name, value in vars(model).items() if name.endswith("_")}
    header = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": __version__,
        "estimator": type(model).__name__,
        "arguments": {name: _encode(value, arrays) for name, value in arguments.items()},
        "fitted": {name: _encode(value, arrays) for name, value in fitted.items()},
    }
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}")
    try:
        with open(draft, "xb") as file:
            np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> Any:
    """Read an estimator that `save` wrote. No code in the file is ever run."""
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as content:
                header = json.loads(content["header"].tobytes())
                if header["format"] != FORMAT:
                    raise ValueError("unknown format")
                if header["version"] <= VERSION and header["estimator"] in _estimators():
                    return _rebuild(header, content)
        except (
            *(ValueError, KeyError, TypeError, AttributeError, EOFError, OSError),
            *(zipfile.BadZipFile, zlib.error, NotImplementedError),
        ) as error:
            raise ValueError(
                f"{path} is not a gmmcore model, or is truncated or damaged ({error})."
            ) from error
    raise ValueError(
        f"{path} holds a {header['estimator']} in format version {header['version']}, from a "
        f"newer gmmcore than this one, which reads up to version {VERSION}. Upgrade gmmcore."
    )


def _rebuild(header: dict[str, Any], arrays: Mapping[str, Array]) -> Estimator:
    arguments, fitted = (
        {name: _decode(value, arrays) for name, value in header[part].items()}
        for part in ("arguments", "fitted")
    )
    if not all(name.endswith("_") and not name.endswith("__") for name in fitted):
        raise ValueError("unexpected attribute")
    model = _estimators()[header["estimator"]](**arguments)
    vars(model).update(fitted)
    return model


def _encode(value: Any, arrays: dict[str, Any]) -> Any:
    """JSON values stand for themselves; anything else is a dict with one key, its kind."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.random.RandomState):
        return {"RandomState": _encode(value.get_state(legacy=False), arrays)}
    if isinstance(value, np.random.Generator):
        return {"Generator": _encode(value.bit_generator.state, arrays)}
    if isinstance(value, Mapping):
        return {"dict": {key: _encode(item, arrays) for key, item in value.items()}}
    if hasattr(value, "__array__"):
        value = np.asarray(value)
        if value.dtype == object:
            return {"objects": _encode(value.tolist(), arrays)}
        arrays[name := f"array{len(arrays)}"] = value
        return {"array": name}
    if not isinstance(value, Collection):
        raise TypeError(f"A {type(value).__name__} cannot be saved without pickle.")
    items = [_encode(item, arrays) for item in value]
    return items if isinstance(value, list) else {"tuple": items}


def _decode(value: Any, arrays: Mapping[str, Array]) -> Any:
    if isinstance(value, list):
        return [_decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind == "array":
        return arrays[content]
    if kind == "dict":
        return {key: _decode(item, arrays) for key, item in content.items()}
    content = _decode(content, arrays)
    if kind == "tuple":
        return tuple(content)
    if kind == "objects":
        return np.array(content, dtype=object)
    if content["bit_generator"] not in BIT_GENERATORS:
        raise ValueError("unknown random generator")
    bits = getattr(np.random, content["bit_generator"])()
    if kind == "Generator":
        bits.state = content
        return np.random.Generator(bits)
    generator = np.random.RandomState(bits)
    generator.set_state(content)
    return generator
