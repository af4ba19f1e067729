"""Labelled recordings: a folder of speakers, a Kaldi data folder, or a table."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from samevoice.errors import InputError
from samevoice.formats.audio_files import find_audio
from samevoice.formats.output import PathLike
from samevoice.formats.table import COMMON_ALIASES, read_any_table, read_mapping, read_table

_LISTS = ("wav.scp", "segments", "utt2spk", "spk2gender", "speakers.tsv", "SPEAKERS.TXT")
_SEXES = {"f": "f", "female": "f", "woman": "f", "w": "f", "m": "m", "male": "m", "man": "m"}


@dataclass(frozen=True)
class Recording:
    id: str
    path: Path
    speaker: str
    #: Recordings of one session share a microphone and a room. `None` when the corpus does not say.
    session: str | None = None
    #: "f", "m", or `None` when the corpus does not say.
    sex: str | None = None
    start_s: float | None = None
    end_s: float | None = None
    channel: int | None = None


def read_corpus(path: PathLike) -> list[Recording]:
    """The recordings of a corpus, in order of their ids. No audio is opened."""
    source = Path(path)
    if not source.exists():
        raise InputError(f"{path}: no such corpus; give a folder of speakers, a Kaldi data folder or a table")
    read = _from_table if not source.is_dir() else _from_kaldi if is_kaldi_folder(source) else _from_folder
    recordings = sorted(read(source), key=lambda recording: recording.id)
    sexes = _sexes(source if source.is_dir() else source.parent)
    return [replace(recording, sex=recording.sex or sexes.get(recording.speaker)) for recording in recordings]


def corpus_lists(path: PathLike | None) -> list[Path]:
    """The files besides audio that reading the corpus at `path` may open, which no output may replace."""
    if path is None:
        return []
    folder = Path(path) if Path(path).is_dir() else Path(path).parent
    return [Path(path), *(place / name for place in (folder, folder.absolute().parent) for name in _LISTS)]


def is_kaldi_folder(path: Path) -> bool:
    return (path / "wav.scp").is_file()


def kaldi_recordings(folder: Path) -> list[Recording]:
    """The utterances of `wav.scp` and `segments`, with an empty speaker. A path is never run as a command."""
    listed = folder / "wav.scp"
    paths: dict[str, Path] = {}
    # Kaldi defines the format: an id, white space, and the rest of the line.
    for number, line in enumerate(listed.read_text("utf-8-sig", "surrogateescape").splitlines(), 1):
        if not (cells := line.strip().split(maxsplit=1)):
            continue
        if len(cells) < 2 or cells[1].endswith("|") or cells[0] in paths:
            cause = "has no path" if len(cells) < 2 else "repeats an id" if cells[0] in paths else "is a command"
            raise InputError(f"{listed}: line {number} {cause}; give each id once, with the path of an audio file")
        paths[cells[0]] = _located(cells[1], folder)
    if not paths:
        raise InputError(f"{listed}: is empty; list an id and a path on each line")
    if not (folder / "segments").is_file():
        return [Recording(name, path, "") for name, path in paths.items()]
    table = read_table(folder / "segments", ["id", "source", "start", "end"])
    columns = table.text("id"), table.text("source"), table.numbers("start").tolist(), table.numbers("end").tolist()
    segments: dict[str, Recording] = {}
    for row, (name, source, start_s, end_s) in enumerate(zip(*columns, strict=True)):
        if source not in paths or name in segments:
            raise table.error(row, "repeats an id" if source in paths else f"names {source}, which wav.scp lacks")
        segments[name] = Recording(name, paths[source], "", source, None, start_s, None if end_s == -1 else end_s)
    return list(segments.values())


def _from_kaldi(folder: Path) -> list[Recording]:
    speakers, recordings = read_mapping(folder / "utt2spk"), kaldi_recordings(folder)
    for recording in recordings:
        if recording.id not in speakers:
            raise InputError(f"{folder / 'utt2spk'}: gives no speaker for {recording.id}; add a line for it")
    if unheard := sorted(speakers.keys() - {recording.id for recording in recordings}):
        raise InputError(f"{folder / 'utt2spk'}: lists {unheard[0]}, which has no audio; add it, or remove the line")
    return [replace(recording, speaker=speakers[recording.id]) for recording in recordings]


def _from_folder(folder: Path) -> list[Recording]:
    found = find_audio([folder])
    places = {name: name.split("/")[:-1] for name in found}
    # A lone folder above the speakers, as in LibriSpeech/dev-clean or VoxCeleb's wav, is passed through.
    while max(map(len, places.values())) > 2 and len({tuple(folders[:1]) for folders in places.values()}) == 1:
        places = {name: folders[1:] for name, folders in places.items()}
    for name, folders in places.items():
        if not 1 <= len(folders) <= 2:
            cause = "lies too deep to tell its speaker" if folders else "lies in no speaker's folder"
            raise InputError(f"{found[name]}: {cause}; give the folder that holds speaker/[session/]file, or a table")
    return [Recording(name, found[name], at[0], at[1] if at[1:] else None) for name, at in places.items()]


def _from_table(path: Path) -> list[Recording]:
    table = read_table(path, ["path", "speaker"], optional=["session", "sex", "channel", "start", "end"])
    starts, ends = (table.numbers(edge).tolist() if edge in table else [None] * len(table) for edge in ("start", "end"))
    recordings: dict[object, Recording] = {}
    for row, (cells, start_s, end_s) in enumerate(zip(table.rows.iter_rows(named=True), starts, ends, strict=True)):
        name, channel, file = cells["path"], cells.get("channel"), _located(cells["path"], path.parent)
        if channel and not channel.isdecimal():
            raise table.error(row, f"has the channel {channel!r}; give a number, counted from 1")
        if (source := (file.resolve(), channel, start_s, end_s)) in recordings:
            raise table.error(row, f"repeats {name}; list each recording once")
        name += f"#{channel}" * bool(channel) + f"@{start_s or 0}-{end_s or ''}" * bool(start_s or end_s)
        labels = cells["speaker"], cells.get("session"), _sex(cells.get("sex"))
        recordings[source] = Recording(name, file, *labels, start_s, end_s, int(channel) if channel else None)
    return list(recordings.values())


def _located(name: str, folder: Path) -> Path:
    """A relative path starts from the list's own folder or, as in Kaldi, from the working one."""
    return folder / name if (folder / name).exists() or not Path(name).exists() else Path(name)


def _sexes(folder: Path) -> dict[str, str | None]:
    if (folder / "spk2gender").is_file():
        return {speaker: _sex(word) for speaker, word in read_mapping(folder / "spk2gender").items()}
    for place in (folder, folder.absolute().parent):
        if (place / "speakers.tsv").is_file():
            table = read_any_table(place / "speakers.tsv", COMMON_ALIASES, lambda cells: bool(_sex(cells[-1])))
            table = table if table.has_header or table.rows.width != 2 else table.renamed({"1": "speaker", "2": "sex"})
            if "speaker" not in table or "sex" not in table:
                continue
            return {cells["speaker"]: _sex(cells.get("sex")) for cells in table.rows.iter_rows(named=True)}
        if (place / "SPEAKERS.TXT").is_file():  # LibriSpeech's own: `ID | SEX | ...`
            rows = re.findall(r"^(\d+) *\| *([FM]) *\|", (place / "SPEAKERS.TXT").read_text("utf-8", "replace"), re.M)
            return {speaker: _sex(word) for speaker, word in rows}
    return {}


def _sex(word: str | None) -> str | None:
    return _SEXES.get((word or "").lower())
