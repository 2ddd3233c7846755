"""Values as JSON and arrays: JSON's own stand for themselves, and others are {kind: content}."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from gmmcore._types import Array

BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


def encode(value: Any, arrays: dict[str, Array]) -> Any:
    """The JSON for a value, whose arrays are added to `arrays`."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.random.RandomState):
        return {"RandomState": encode(value.get_state(legacy=False), arrays)}
    if isinstance(value, np.random.Generator):
        return {"Generator": encode(value.bit_generator.state, arrays)}
    if isinstance(value, Mapping):
        return {"dict": {key: encode(item, arrays) for key, item in value.items()}}
    if hasattr(value, "__array__"):
        value = np.asarray(value)
        if value.dtype.hasobject:
            return {"objects": encode(value.tolist(), arrays)}
        arrays[name := f"array{len(arrays)}"] = value
        return {"array": name}
    if not isinstance(value, Collection):
        raise TypeError(f"A {type(value).__name__} cannot be saved without pickle.")
    items = [encode(item, arrays) for item in value]
    return items if isinstance(value, list) else {"tuple": items}


def decode(value: Any, arrays: dict[str, Array]) -> Any:
    """The value for some JSON. Its arrays are taken out of `arrays`, so none is used twice."""
    if isinstance(value, list):
        return [decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    match kind, content:
        case "array", str():
            return arrays.pop(content)
        case "dict", dict():
            return {key: decode(item, arrays) for key, item in content.items()}
        case "tuple", list():
            return tuple(decode(content, arrays))
        case "objects", _:
            return np.array(decode(content, arrays), dtype=object)
        case "Generator", _:
            return np.random.Generator(_bit_generator(decode(content, arrays)))
        case "RandomState", _:
            state = decode(content, arrays)
            generator = np.random.RandomState(_bit_generator(state))
            generator.set_state(state)  # which also has a spare normal number
            return generator
    raise ValueError(f"unknown kind of value, {kind!r}")


def _bit_generator(state: dict[str, Any]) -> np.random.BitGenerator:
    if state["bit_generator"] not in BIT_GENERATORS:
        raise ValueError("unknown random generator")
    # NumPy reads MT19937's and Philox's buffers at these places without a check.
    if not (0 <= state["state"].get("pos", 0) <= 624 and 0 <= state.get("buffer_pos", 0) <= 4):
        raise ValueError("a random generator is outside its buffer")
    bits = getattr(np.random, state["bit_generator"])()
    bits.state = state
    return bits
