"""Writing a file whole or not at all, and otherwise as `open(path, "wb")` would."""

from __future__ import annotations

import io
import os
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO


@contextmanager
def writing(path: str) -> Iterator[IO[bytes]]:
    """A file to write to, whose content `path` gets if the block ends without an error."""
    earlier = None
    # Opening it, without creating or emptying it, has the system refuse what it would refuse.
    with suppress(FileNotFoundError):
        earlier = open(path, "wb", opener=_as_it_is)  # noqa: SIM115
    status = None
    if earlier is not None:
        with earlier:
            status = os.fstat(earlier.fileno())
            if not (stat.S_ISREG(status.st_mode) and status.st_nlink):
                # A pipe, a device or a file without a name cannot be replaced, only written to.
                yield (content := io.BytesIO())
                earlier.write(content.getbuffer())
                if stat.S_ISREG(status.st_mode):
                    earlier.truncate()
                return
    with _replacing(path, status) as file:
        yield file


def _as_it_is(path: str, flags: int) -> int:
    return os.open(path, flags & ~(os.O_CREAT | os.O_TRUNC))


@contextmanager
def _replacing(path: str, earlier: os.stat_result | None) -> Iterator[IO[bytes]]:
    """A draft beside the file that `path` leads to, which takes its place at the end."""
    target = path
    while os.path.islink(target):
        target = os.path.join(os.path.dirname(target), os.readlink(target))
    draft = os.path.join(os.path.dirname(target), f".gmmcore-{os.urandom(8).hex()}")
    mode = 0o666 if earlier is None else 0o600
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if earlier is not None:
                _copy_access(target, earlier, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(draft)
        if isinstance(error, OSError) and error.filename == draft:
            raise OSError(error.errno, error.strerror, path) from None
        raise


def _copy_access(target: str, earlier: os.stat_result, draft: str) -> None:
    """Open the private, empty draft to those who could use the earlier file, and to no others."""
    if sys.platform != "win32":
        for owner in (-1, earlier.st_uid):  # members may set the group, but only root the owner
            with suppress(OSError):
                os.chown(draft, owner, earlier.st_gid)
    if sys.platform == "linux":
        with suppress(OSError):
            os.removexattr(draft, "system.posix_acl_access")  # inherited from the folder
    with suppress(PermissionError):  # some file systems, such as FAT, have no modes to set
        if os.stat(draft).st_gid == earlier.st_gid:
            shutil.copystat(target, draft)  # with any access list; writing renews the time
        else:
            os.chmod(draft, stat.S_IMODE(earlier.st_mode) & ~stat.S_IRWXG)
