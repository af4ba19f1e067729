"""Kaldi's vectors, matrices, archives and PLDA models, binary or text. Nothing in them is ever run as a command."""

import re
import struct
from codecs import BOM_UTF8
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from samevoice.arrays import Floats
from samevoice.errors import InputError, about
from samevoice.formats.output import PathLike

BINARY = b"\0B"
_TYPES = {b"FV ": ("<f4", 1), b"DV ": ("<f8", 1), b"FM ": ("<f4", 2), b"DM ": ("<f8", 2)}
_KEY = re.compile(rb"\s*([^\s\0]{1,4096})[ \t]")
_OPENING = re.compile(rb"\s*\[")
_END = re.compile(rb"\s*\Z")
_PLDA = re.compile(rb"(\0B)?\s*<Plda> ")
_PLACE = re.compile(r"(.+?)(?::([0-9]{1,18}))?")
_DAMAGED = "is cut short or is not in Kaldi's format; write it again"


@dataclass(frozen=True)
class KaldiModel:
    """The back end of Kaldi's x-vector and i-vector recipes. The PLDA's transform multiplies columns."""

    mean: Floats | None
    transform: Floats | None
    plda_mean: Floats
    plda_transform: Floats
    psi: Floats


def parse_array(data: bytes, start: int, *, binary: bool) -> tuple[Floats, int]:
    """The vector or matrix at `start`, and the position after it."""
    if not binary:
        opening, end = _OPENING.match(data, start), data.find(b"]", start)
        if opening is None or end < 0:
            raise InputError(_DAMAGED)
        body = data[opening.end() : end]
        try:
            if body.lstrip(b" \r").startswith(b"\n"):
                return np.array([line.split() for line in body.strip().splitlines()], np.float64), end + 1
            return np.array(body.split(), np.float64), end + 1
        except ValueError as error:
            raise InputError(_DAMAGED) from error
    if data.startswith(b"CM", start):
        raise InputError("holds compressed matrices, as features do; give one vector for each recording")
    dtype, n_axes = _TYPES.get(data[start : start + 3], ("", 0))
    first = start + 3 + 5 * n_axes
    if not dtype or first > len(data):
        raise InputError(_DAMAGED)
    header = struct.unpack_from("<" + "bi" * n_axes, data, start + 3)
    shape = header[1::2]
    count = shape[0] * shape[-1] if n_axes == 2 else shape[0]
    end = first + count * int(dtype[-1])
    if set(header[::2]) != {4} or min(shape) < 0 or end > len(data):
        raise InputError(_DAMAGED)
    return np.frombuffer(data, dtype, count, first).reshape(shape), end


def _parse_object(data: bytes, start: int) -> tuple[Floats, int]:
    binary = data.startswith(BINARY, start)
    return parse_array(data, start + len(BINARY) * binary, binary=binary)


class _Vectors:
    """Collects the vectors of archives. Binary ones that repeat the last header are copied without being parsed."""

    def __init__(self) -> None:
        self.ids: list[str] = []
        self._values = bytearray()
        self._header, self._size, self._dim = b"", 0, 0

    def add(self, name: str, data: bytes, start: int) -> int:
        """Take the vector at `start`, and return the position after it."""
        self.ids.append(name)
        first = start + len(self._header)
        if self._header and data.startswith(self._header, start) and first + self._size <= len(data):
            self._values += data[first : first + self._size]
            return first + self._size
        with about(f"entry '{name:.80}'"):
            array, end = _parse_object(data, start)
            if array.size == 0 or array.size != array.shape[-1]:
                raise InputError(f"has shape {array.shape}; give one vector for each recording")
            if self._dim not in (0, array.size):
                raise InputError(f"has {array.size} dimensions and those before it {self._dim}; use one extractor")
        with np.errstate(over="ignore", invalid="ignore"):  # what does not fit becomes infinite, and is refused later
            self._values += array.astype("<f4").tobytes()
        self._dim, self._size = array.size, 4 * array.size
        self._header = data[start : end - self._size] if array.dtype == "<f4" else b""
        return end

    def result(self) -> tuple[list[str], Floats]:
        return self.ids, np.frombuffer(self._values, "<f4").reshape(len(self.ids), self._dim)


def parse_ark(data: bytes) -> tuple[list[str], Floats]:
    """The ids and float32 vectors of an archive."""
    vectors, position = _Vectors(), len(BOM_UTF8) * data.startswith(BOM_UTF8)
    try:
        while key := _KEY.match(data, position):
            position = vectors.add(key[1].decode(), data, key.end())
    except UnicodeDecodeError as error:
        raise InputError(_DAMAGED) from error
    if not _END.match(data, position):
        raise InputError(_DAMAGED)
    return vectors.result()


def read_scp(path: PathLike) -> tuple[list[str], Floats, list[Path]]:
    """The ids and vectors that a script file points to, and the archives that hold them.

    A relative path is taken from the working folder, as Kaldi does, or else from the script's own.
    """
    entries: dict[str, list[tuple[int, str, int]]] = {}
    try:
        lines = Path(path).read_text("utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise InputError("is not UTF-8 text; name an archive .ark and a script file .scp") from error
    for number, line in enumerate(lines, 1):
        if not (fields := line.strip().split(None, 1)):
            continue
        place = _PLACE.fullmatch(fields[-1])
        if len(fields) < 2 or place is None or "\0" in line:
            raise InputError(f"line {number} is not 'id file:offset'; write the script file again")
        if fields[1].endswith("|") or fields[1].startswith("|"):
            raise InputError(f"line {number} is a command, which is never run; save its vectors with copy-vector")
        entries.setdefault(place[1], []).append((number, fields[0], int(place[2] or 0)))
    vectors, archives = _Vectors(), []
    for name, places in entries.items():
        archive = Path(name) if Path(name).exists() else Path(path).parent / name
        if not archive.is_file():
            raise InputError(f"points to {name}, which is not a file; run from the folder where it was written")
        archives.append(archive)
        data = archive.read_bytes()
        with about(archive):
            for _, key, offset in places:
                vectors.add(key, data, offset)
    ids, values = vectors.result()
    numbers = [number for places in entries.values() for number, _, _ in places]
    if numbers != sorted(numbers):  # each archive was read once, so lines that alternate between them need putting back
        order = np.argsort(numbers)
        ids, values = [ids[row] for row in order], values[order]
    return ids, values, archives


def write_ark(file: BinaryIO, ids: Iterable[str], vectors: Floats) -> list[int]:
    """Write a binary archive of float32 vectors, and return the offset of each."""
    header = BINARY + b"FV " + struct.pack("<bi", 4, vectors.shape[1])
    offsets, position = [], 0
    for name, vector in zip(ids, vectors.astype("<f4", copy=False), strict=True):
        key = name.encode(errors="surrogateescape") + b" "
        if not _KEY.fullmatch(key) or name.split() != [name] or not name.isprintable():
            raise InputError(f"the id '{name}' cannot be a Kaldi key, which is one word; write an .npz file instead")
        offsets.append(position + len(key))
        position += file.write(key + header + vector.tobytes())
    return offsets


def model_files(folder: PathLike) -> list[Path]:
    return [Path(folder, name) for name in ("plda", "mean.vec", "transform.mat")]


def read_model(folder: PathLike) -> KaldiModel:
    """Read `plda` from a folder, and `mean.vec` and `transform.mat` if they are there."""
    plda, mean_file, transform_file = model_files(folder)
    if not plda.is_file():
        raise InputError(f"{folder}: has no file named plda; give the folder of plda, mean.vec and transform.mat")
    data, arrays = plda.read_bytes(), []
    with about(plda):
        if (opening := _PLDA.match(data)) is None:
            raise InputError("is not a Kaldi PLDA model; give the output of ivector-compute-plda")
        position = opening.end()
        for n_axes in (1, 2, 1):
            array, position = parse_array(data, position, binary=bool(opening[1]))
            arrays.append(_checked(array, n_axes))
        dim = len(arrays[0])
        if arrays[1].shape != (dim, dim) or len(arrays[2]) != dim or arrays[2].min() < 0:
            raise InputError(_DAMAGED)
    mean, transform = _read_optional(mean_file, 1), _read_optional(transform_file, 2)
    taken = (dim,) if transform is None else (transform.shape[1], transform.shape[1] - 1)
    if (transform is not None and len(transform) != dim) or (mean is not None and len(mean) not in taken):
        raise InputError(
            f"{folder}: plda, mean.vec and transform.mat differ in their dimensions; use one model's files"
        )
    return KaldiModel(mean, transform, *arrays)


def _read_optional(path: Path, n_axes: int) -> Floats | None:
    if not path.exists():
        return None
    with about(path):
        return _checked(_parse_object(path.read_bytes(), 0)[0], n_axes)


def _checked(array: Floats, n_axes: int) -> Floats:
    if array.ndim != n_axes or array.size == 0 or not np.isfinite(array).all():
        raise InputError(f"does not hold a {('vector', 'matrix')[n_axes - 1]} of finite numbers; write it again")
    return array.astype(np.float64)
