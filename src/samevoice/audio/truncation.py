"""Notice a file that was cut short. FFmpeg reads what is there and says nothing."""

import os
from pathlib import Path

import av

from samevoice.errors import InputError

#: Containers whose header states the length. FFmpeg estimates the others', or takes it from the file's size.
_STATED_LENGTH = {"flac", "mov", "nistsphere", "aiff", "au", "wv", "ape"}
#: Encoder delay and padding make honest headers this much too long.
_SLACK_S = 0.25
#: The length of joined MP3 files is estimated from their size, tags and padding included.
_MP3_SHARE = 0.9
#: A WAV file written to a pipe cannot know its size, and states one of about 2 or 4 GiB instead.
_UNKNOWN_SIZE = 0x7FFF0000
_OGG_PAGE_LIMIT = 65307
_OGG_HEADER = 27


def check_whole(path: Path, container: av.container.InputContainer, decoded_s: float) -> None:
    """Refuse the file if less of it exists than its container says."""
    kind = container.format.name.split(",")[0]
    stream = container.streams.audio[0]
    stated_s = 0.0
    # An MP3 has a start time only when it has the encoder's header, which also counts the frames.
    if kind in _STATED_LENGTH or (kind == "mp3" and stream.start_time):
        stated_s = float((stream.duration or 0) * (stream.time_base or 0))
        stated_s *= _MP3_SHARE if kind == "mp3" else 1
    elif kind == "matroska" and len(container.streams) == 1:
        stated_s = ((container.duration or 0) - max(container.start_time or 0, 0)) / av.time_base
    if (
        decoded_s < stated_s - _SLACK_S
        or (kind == "wav" and _wav_is_cut(path))
        or (kind == "ogg" and _ogg_is_cut(path))
    ):
        raise InputError("is cut short; copy it again, or convert what is left of it to a new file")


def _wav_is_cut(path: Path) -> bool:
    with path.open("rb") as file:
        header = file.read(8)
    stated = int.from_bytes(header[4:], "little")
    # Some writers count the header twice, or leave out a final padding byte.
    return header[:4] == b"RIFF" and path.stat().st_size + 128 < stated < _UNKNOWN_SIZE


def _ogg_is_cut(path: Path) -> bool:
    """Whether the last page is shorter than its segment table says (RFC 3533, section 6)."""
    with path.open("rb") as file:
        file.seek(-min(path.stat().st_size, _OGG_PAGE_LIMIT), os.SEEK_END)
        tail = file.read()
    page = tail[max(tail.rfind(b"OggS\0"), 0) :]
    if len(page) < _OGG_HEADER:
        return True
    body = _OGG_HEADER + page[_OGG_HEADER - 1]
    return len(page) < body + sum(page[_OGG_HEADER:body])
