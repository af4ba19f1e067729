"""The file that holds a System, a Backend or a calibration: safetensors arrays and JSON, never code."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from samevoice.errors import InputError
from samevoice.formats.output import PathLike, replacing
from samevoice.formats.records import Record, from_plain, to_plain

FORMAT_VERSION = 1
_KEY = "samevoice"
_UNREADABLE = (safetensors.SafetensorError, ValueError, KeyError, TypeError, AttributeError, RecursionError)


def fingerprint(model: Any) -> str:
    """A SHA-256 of every setting and array in `model`."""
    arrays: dict[str, Any] = {}
    return _digest(to_plain(model, arrays), arrays)


def save_model(path: PathLike, model: Any) -> None:
    """Write a frozen dataclass of arrays, settings and other such dataclasses."""
    arrays: dict[str, Any] = {}
    data = to_plain(model, arrays)
    header = {"format_version": FORMAT_VERSION, "sha256": _digest(data, arrays), "model": data}
    with replacing(path) as draft:
        draft.write_bytes(safetensors.numpy.save(arrays, {_KEY: json.dumps(header)}))


def load_model(path: PathLike, *kinds: type[Record]) -> Record:
    """Read what `save_model` wrote, which must be whole and of one of `kinds`."""
    wanted = " or ".join(kind.__name__ for kind in kinds)
    if not Path(path).is_file():
        raise InputError(
            f"{path}: {'is a folder' if Path(path).is_dir() else 'no such file'}; give the path of a {wanted}"
        )
    damaged = f"{path}: is damaged or is not a samevoice {wanted}; copy it again or make it anew"
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()[_KEY])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
        version, data = int(header["format_version"]), header["model"]
        whole, found = header["sha256"] == _digest(data, arrays), data["type"]
    except _UNREADABLE as error:
        raise InputError(damaged) from error
    if version > FORMAT_VERSION:
        raise InputError(f"{path}: has format {version}, and this release reads {FORMAT_VERSION}; upgrade samevoice")
    if not whole or any(array.dtype.kind == "f" and np.isnan(array).any() for array in arrays.values()):
        raise InputError(damaged)
    for kind in kinds:
        if kind.__name__ == found:
            try:
                return from_plain(kind, data, arrays)
            except InputError as error:
                raise InputError(f"{path}: {error}; upgrade samevoice, or make the file anew") from error
    raise InputError(f"{path}: holds a {found}; give a {wanted}")


def stored_kind(path: PathLike) -> str | None:
    """The name of the class that the file says it holds, or `None` if it says nothing readable."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return json.loads(file.metadata()[_KEY])["model"]["type"]
    except _UNREADABLE:
        return None


def _digest(data: Any, arrays: Mapping[str, Any]) -> str:
    digest = hashlib.sha256(json.dumps(data, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype.name}{array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
