"""Find audio files in folders, and give each an id: its relative path."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from samevoice.errors import InputError
from samevoice.formats.output import PathLike

#: Inside a folder, only files with these endings are taken for audio. A file that is named outright may have any.
SUFFIXES = (
    *(".wav", ".wave", ".w64", ".flac", ".mp3", ".mp2", ".ogg", ".oga", ".opus", ".spx", ".m4a", ".m4b", ".aac"),
    *(".ac3", ".amr", ".awb", ".3gp", ".sph", ".aif", ".aiff", ".aifc", ".au", ".snd", ".caf", ".wma", ".wv", ".ape"),
    *(".voc", ".mka", ".webm", ".mp4", ".m4v", ".mov", ".mkv", ".avi", ".wmv", ".flv", ".mpg", ".mpeg", ".mts"),
)


def find_audio(paths: Iterable[PathLike]) -> dict[str, Path]:
    """Each of `paths` that is a file, under the name given, and the audio in each that is a folder."""
    found: dict[str, Path] = {}
    for path in map(Path, paths):
        if not path.exists():
            raise InputError(f"{path}: no such file or folder; check the path")
        inside = (
            [(file.relative_to(path), file) for file in _walk(path, frozenset())] if path.is_dir() else [(path, path)]
        )
        if not inside:
            raise InputError(f"{path}: holds no audio files; give a folder with WAV, FLAC, MP3 or similar files")
        for relative, file in inside:
            name = relative.as_posix()
            if name in found:
                raise InputError(f"{file}: has the same id, {name}, as {found[name]}; give a folder above both instead")
            found[name] = file
    return found


def _walk(folder: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    """In sorted order, without hidden entries. Links are followed, except back to a folder that holds them."""
    real = folder.resolve()
    if real in ancestors:
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        path = folder / entry.name
        if entry.name.startswith(".") or entry.name == "__MACOSX":
            continue
        if entry.is_dir():
            yield from _walk(path, ancestors | {real})
        elif path.suffix.lower() in SUFFIXES:
            yield path
