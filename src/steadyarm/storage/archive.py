"""Saved state as one file: a NumPy archive with a JSON header, and no pickle.

The zip comment, which ends the file, is the SHA-256 digest of all preceding bytes. Format 1 files
may lack it; they are verified by the CRC of each member.
"""

import hashlib
import io
import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyarm.core.errors import InputError
from steadyarm.storage.atomic import check_path, write_atomically

_HEADER = "__header__"
_DIGEST_LENGTH = 64


class Archive(NamedTuple):
    """`kind` says what was saved, and `version` in which format of that kind."""

    kind: str
    version: int
    header: dict[str, Any]
    arrays: Mapping[str, NDArray[Any]]

    def to_bytes(self) -> bytes:
        header = json.dumps({"kind": self.kind, "version": self.version, "header": self.header})
        members: dict[str, Any] = {_HEADER: np.frombuffer(header.encode(), np.uint8), **self.arrays}
        np.savez(buffer := io.BytesIO(), allow_pickle=False, **members)
        # A zip file without a comment ends with the two bytes of the comment's length.
        buffer.seek(-2, os.SEEK_END)
        buffer.write(_DIGEST_LENGTH.to_bytes(2, "little"))
        buffer.write(_compute_digest(buffer.getbuffer()))
        return buffer.getvalue()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Atomically write a file that only its owner can read."""
        with write_atomically(path) as temporary:
            temporary.touch(0o600)
            temporary.write_bytes(self.to_bytes())


def parse_archive(content: bytes, kind: str, newest_version: int, origin: str) -> Archive:
    """Verify and parse `content`. Error messages call it `origin`."""
    corrupt = f"{origin} is corrupt, truncated or not a saved {kind}."
    try:
        arrays, digest = _read_members(content)
        archive = Archive(**json.loads(arrays.pop(_HEADER).tobytes()), arrays=arrays)
    except Exception as error:  # zipfile, its codecs and NumPy raise many unrelated types.
        raise InputError(corrupt) from error
    if archive.kind != kind:
        raise InputError(f"{origin} holds a saved {archive.kind}, not a saved {kind}.")
    if type(archive.version) is not int or archive.version < 1:
        raise InputError(corrupt)
    if archive.version > newest_version:
        raise InputError(
            f"{origin} is in format {archive.version}, and this steadyarm reads up to format "
            f"{newest_version}. Upgrade steadyarm."
        )
    needs_digest = digest or archive.version > 1
    if needs_digest and digest != _compute_digest(memoryview(content)[:-_DIGEST_LENGTH]):
        raise InputError(corrupt)
    return archive


def load_archive(path: str | os.PathLike[str], kind: str, newest_version: int) -> Archive:
    try:
        content = check_path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    return parse_archive(content, kind, newest_version, str(path))


@contextmanager
def convert_load_errors(origin: str) -> Iterator[None]:
    """Report a header or array of the wrong structure as an `InputError` that names `origin`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{origin} cannot be loaded. {error}") from None
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{origin} is corrupt or incomplete: {error!r}.") from error


def _read_members(content: bytes) -> tuple[dict[str, NDArray[Any]], bytes]:
    """The arrays and the zip comment. `np.load` can stop before a member's CRC is checked."""
    with zipfile.ZipFile(io.BytesIO(content)) as file:
        arrays = {}
        for name in file.namelist():
            with file.open(name) as member:
                arrays[name.removesuffix(".npy")] = np.lib.format.read_array(member)
                member.read()
        comment = file.comment
    # A corrupt length in the zip directory can hide members, so compare with the recorded count.
    count = int.from_bytes(content[-12 - len(comment) : -10 - len(comment)], "little")
    if count != min(len(arrays), 0xFFFF):
        raise zipfile.BadZipFile(f"Expected {count} members, found {len(arrays)}.")
    return arrays, comment


def _compute_digest(content: memoryview) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()
