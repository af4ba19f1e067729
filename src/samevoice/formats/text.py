"""The bytes of a text table: UTF-8, gzipped or not, within limits of size."""

import codecs
import gzip
import io
import zlib
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import polars as pl

from samevoice.errors import InputError
from samevoice.formats.output import PathLike, replacing

MAX_BYTES = 4 << 30
MAX_ROWS = 100_000_000
#: The layout is found from this much of the file, which must hold a whole line.
HEAD_BYTES = 1 << 20
#: Rows held at once as text or as Python objects.
CHUNK_ROWS = 100_000


def read_bytes(path: PathLike) -> bytes:
    """The text of a file, pipe or gzip file, with no byte-order mark and with plain line ends."""
    try:
        with Path(path).open("rb") as file:
            size = Path(path).stat().st_size
            if size > MAX_BYTES:
                raise _too_large(path)
            stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            parts = [_checked_head(path, stream.read(HEAD_BYTES))]
            if stream is file and size:  # reading it again in one piece saves a copy
                file.seek(0)
                parts = [file.read(size)]
            while part := stream.read(16 * HEAD_BYTES):
                parts.append(part)
                if sum(map(len, parts)) > MAX_BYTES:
                    raise _too_large(path)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: is a damaged or cut-short gzip file; copy it again") from error
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}); give the path of a text table") from error
    data = b"".join(parts).removeprefix(codecs.BOM_UTF8)
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if len(data) > MAX_ROWS and data.count(b"\n") > MAX_ROWS:
        raise _too_large(path)
    return data


def _checked_head(path: PathLike, head: bytes) -> bytes:
    if b"\0" in head:
        raise InputError(f"{path}: is not UTF-8 text (it may be UTF-16 or a workbook); save it as CSV in UTF-8")
    if len(head) == HEAD_BYTES and len(head.strip().splitlines()) < 2:
        raise InputError(f"{path}: has no whole row in its first {HEAD_BYTES >> 20} MiB; give one item a line")
    return head


def _too_large(path: PathLike) -> InputError:
    return InputError(f"{path}: is over the limit of {MAX_BYTES >> 30} GiB or {MAX_ROWS:,} lines; split it")


def decode(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line} is not UTF-8 text; save the file as UTF-8") from error


def write_text_rows(path: PathLike, rows: pl.DataFrame, *, header: bool = True, **dialect: Any) -> None:
    """Write through Polars with its options in `dialect`, gzipped if the name ends in `.gz`."""
    with replacing(path) as draft, draft.open("wb") as file:
        zipped = Path(path).suffix == ".gz"
        with gzip.GzipFile("", "wb", 1, file, mtime=0) if zipped else nullcontext(file) as stream:
            for start in range(0, max(len(rows), 1), CHUNK_ROWS):
                chunk = io.BytesIO()
                rows.slice(start, CHUNK_ROWS).write_csv(chunk, include_header=header and not start, **dialect)
                stream.write(chunk.getbuffer())
