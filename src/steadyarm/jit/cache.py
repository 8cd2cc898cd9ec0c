"""Compiled code on disk, one file for each digest.

There is no index, and files are written atomically, so concurrent processes need no lock. If the
cache cannot be read or written, the code is compiled.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
from numba.core import serialize
from numba.core.registry import cpu_target

from steadyarm.jit.fingerprint import compute_digest

_MAX_UNUSED_SECONDS = 30 * 24 * 3600
_CHECKSUM_BYTES = 32

_TOOLCHAIN = compute_digest(
    sys.version,
    [library.__version__ for library in (llvmlite, numba, np)],
    sorted(item for item in os.environ.items() if item[0].startswith("NUMBA_")),
    [source.read_bytes() for source in sorted(Path(__file__).parent.rglob("*.py"))],
)


def contains(key: str) -> bool:
    return _get_path(key).exists()


def read(key: str) -> Any | None:
    path = _get_path(key)
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    if checksum != _compute_checksum(path, payload):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return pickle.loads(payload)


def write(key: str, value: object) -> None:
    path, payload = _get_path(key), serialize.dumps(value)
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, suffix=".code", delete=False) as file:
            file.write(_compute_checksum(path, payload) + payload)
        Path(file.name).replace(path)
        _remove_unused_files(path.parent)


@functools.cache
def _remove_unused_files(directory: Path) -> None:
    for path in directory.glob("*.code"):
        with contextlib.suppress(OSError):
            if path.stat().st_mtime < time.time() - _MAX_UNUSED_SECONDS:
                path.unlink()


def _get_path(key: str) -> Path:
    directory = os.environ.get("STEADYARM_CACHE") or platformdirs.user_cache_dir("steadyarm")
    processor = cpu_target.target_context.codegen().magic_tuple()
    return Path(directory, "compiled", f"{compute_digest(key, _TOOLCHAIN, processor)}.code")


def _compute_checksum(path: Path, payload: bytes) -> bytes:
    """Covers the name too, so that neither a damaged nor a misplaced file is run."""
    return hashlib.sha256(path.name.encode() + payload).digest()
