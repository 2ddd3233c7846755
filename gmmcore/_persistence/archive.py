"""An .npz file with a JSON header, read without trusting any size that it claims."""

from __future__ import annotations

import io
import json
import math
import zipfile
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from gmmcore._types import Array

SIGNATURE = b"PK\x03\x04"
# `write` does not compress, but another program may have packed the file again.
MOST_EXPANSION, ALWAYS_EXPANDED = 20, 2**24
MOST_NESTING = 64


def write(file: IO[bytes], header: dict[str, Any], arrays: dict[str, Any]) -> None:
    text = json.dumps(header).encode()
    _check_nesting(text)
    np.savez(file, header=np.frombuffer(text, np.uint8), **arrays)


def read(file: IO[bytes]) -> tuple[Any, dict[str, Array]]:
    """The header and the other arrays. Nothing is parsed until every checksum is right."""
    if file.read(len(SIGNATURE)) != SIGNATURE:
        raise ValueError("it is not an .npz file")
    if not file.seekable():
        file = io.BytesIO(SIGNATURE + file.read())
    size = file.seek(0, io.SEEK_END)
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
            raise ValueError("unknown compression")
        if len(set(archive.namelist())) < len(members):
            raise ValueError("two arrays have the same name")
        unpacked = sum(m.file_size for m in members)
        if unpacked > max(MOST_EXPANSION * size, ALWAYS_EXPANDED):
            raise ValueError(f"its {size:,} bytes would unpack to {unpacked:,}")
        for member in members:
            _verify(archive, member)
        arrays = {m.filename.removesuffix(".npy"): _array(archive, m) for m in members}
    text = arrays.pop("header").tobytes()
    _check_nesting(text)
    return json.loads(text.decode()), arrays


def _verify(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> None:
    """Read a member through: zipfile compares checksums only at the end, and lengths never."""
    with archive.open(member) as file:
        length = sum(map(len, iter(lambda: file.read(2**20), b"")))
    if length != member.file_size:
        raise ValueError(f"{member.filename} is cut short")


def _array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    with archive.open(member) as file:
        short = npy.read_magic(file) == (1, 0)
        describe = npy.read_array_header_1_0 if short else npy.read_array_header_2_0
        try:
            shape, _, dtype = describe(file)
        except MemoryError:  # how Python's parser refuses deep nesting
            raise ValueError(f"{member.filename} has no valid description") from None
        if dtype.hasobject:
            raise ValueError(f"{member.filename} is pickled, and allow_pickle is never set")
        if math.prod(shape) * max(dtype.itemsize, 1) != member.file_size - file.tell():
            raise ValueError(f"{member.filename} does not hold the {shape} values that it claims")
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)


def _check_nesting(text: bytes) -> None:
    """The JSON parser recurses, and under a raised recursion limit would overflow the stack."""
    outside_strings = text.replace(rb"\\", b"").replace(rb"\"", b"").split(b'"')[::2]
    depth = 0
    for character in b"".join(outside_strings):
        depth += (character in b"[{") - (character in b"]}")
        if depth > MOST_NESTING:
            raise ValueError(f"values are nested more than {MOST_NESTING} deep")
