"""Opens files as byte streams: decompressed, in UTF-8 if they are text, and within a size limit."""

import bz2
import codecs
import gzip
import io
import lzma
import math
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from compression import zstd
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

import charset_normalizer

from steadyarm.core.errors import InputError
from steadyarm.tables.messages import quote_text

MAX_FILE_BYTES = 10 * 10**9
#: The errors of unreadable files, and of corrupt or encrypted archives.
STREAM_ERRORS = (
    OSError,
    UnicodeError,
    EOFError,
    RuntimeError,
    BadZipFile,
    zlib.error,
    lzma.LZMAError,
    zstd.ZstdError,
)

_DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
}
_CHUNK_BYTES = 1 << 20
# In order of preference: a table has too little prose for statistical detection.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def open_streams(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """The name and content of a file, or of each file in a ZIP archive."""
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with ZipFile(path) as archive:
            for member in archive.infolist():
                if not member.is_dir() and not is_hidden(PurePath(member.filename)):
                    _check_size(member.filename, member.file_size)
                    with archive.open(member) as packed, _copy(path.name, packed) as file:
                        yield member.filename, file
    elif suffix in _DECOMPRESSORS:
        with _DECOMPRESSORS[suffix](path) as packed, _copy(path.name, packed) as file:
            yield path.stem, file
    else:
        _check_size(path.name, path.stat().st_size)
        with path.open("rb") as file:
            yield path.name, file


def is_hidden(path: PurePath) -> bool:
    """Whether a file is metadata of an operating system, a spreadsheet or a batch job."""
    return path.name.startswith((".", "_", "~$"))


def write_temporary(name: str, chunks: Iterable[bytes | memoryview]) -> IO[bytes]:
    """An unnamed file. Polars keeps its content for as long as a frame scans it."""
    file = tempfile.TemporaryFile()  # noqa: SIM115 - The caller closes it.
    try:
        for chunk in chunks:
            file.write(chunk)
            _check_size(name, file.tell())
    except BaseException:
        file.close()
        raise
    file.seek(0)
    return file


def convert_to_utf8(name: str, file: IO[bytes], codec: str) -> IO[bytes]:
    """A copy in UTF-8, with line feeds and without byte order marks."""
    file.seek(0)
    text = io.TextIOWrapper(file, codec)
    chunks = iter(partial(text.read, _CHUNK_BYTES), "")
    return write_temporary(name, (chunk.replace("\ufeff", "").encode() for chunk in chunks))


def find_codec(name: str, file: IO[bytes], encoding: str | None) -> str:
    """The canonical name of `encoding`, or else of the file's detected encoding."""
    if encoding is None:
        sample = file.read(4 * _CHUNK_BYTES) + file.readline(_CHUNK_BYTES)
        file.seek(0)
        # A line of UTF-16 ends one byte after its line feed.
        sample += b" " * (len(sample) % 2)
        matches = charset_normalizer.from_bytes(
            sample, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
        )
        if not matches:
            raise InputError(
                f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Specify --encoding, or "
                "pass a CSV, TSV, Excel, Parquet or JSON Lines file."
            )
        encoding = min((match.encoding for match in matches), key=_ENCODINGS.index)
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(
            f"Unknown encoding {quote_text(encoding)}. Use a name such as utf-8 or cp1251."
        ) from None
    return codecs.lookup(encoding).name


def _copy(name: str, stream: IO[bytes]) -> IO[bytes]:
    return write_temporary(name, iter(partial(stream.read, _CHUNK_BYTES), b""))


def _check_size(name: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(
            f"{name} is too large: the limit is {MAX_FILE_BYTES // 10**9} GB after decompression. "
            "Sum the trials and rewards of each arm first."
        )
