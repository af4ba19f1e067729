"""Any common audio or video file, or an array, as 16 kHz mono float32 samples."""

import io
import math
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TypeAlias

import av
import numpy as np
from numpy.typing import ArrayLike

from samevoice.arrays import Floats
from samevoice.audio.channels import mix_down
from samevoice.audio.truncation import check_whole
from samevoice.errors import InputError, about
from samevoice.formats.output import PathLike

#: A file, or samples with their rate in Hz.
Audio: TypeAlias = PathLike | tuple[ArrayLike, int]

RATE = 16000
MAX_DURATION_S = 12 * 3600
MAX_CHANNELS = 64
RATES_HZ = (4000, 768000)
BLOCK = 10 * RATE

# Containers only: no playlist or script format, so that a file cannot make FFmpeg open anything else.
_FORMATS = "wav,w64,aiff,au,caf,flac,ogg,mp3,aac,ac3,mov,matroska,amr,nistsphere,asf,avi,mpegts,mpeg,flv,wv,ape,voc"
_OPTIONS = {"format_whitelist": _FORMATS, "protocol_whitelist": "none"}
# By default FFmpeg reads WAV in small packets and searches 32 of them for hidden surround-sound streams.
# Each takes longer than decoding a short clip does.
_WAV_OPTIONS = _OPTIONS | {"max_size": "16384", "max_probe_packets": "1"}
_SEEKABLE = {"wav", "w64", "aiff", "flac", "ogg", "mov", "matroska"}  # the others seek roughly or not at all
_SEEK_FROM_S = 10.0
_SETTLE_S = 1.0  # decoders with memory need a run-up after a seek


def name_of(audio: Audio, otherwise: str = "the samples") -> str:
    """What to call `audio` in a message."""
    return os.fspath(audio) if isinstance(audio, str | os.PathLike) else otherwise


def read_audio(
    audio: Audio, *, channel: int | None = None, start_s: float | None = None, end_s: float | None = None
) -> Floats:
    """The samples of `audio` from `start_s` to `end_s`. `channel` counts from 1; without it, channels are mixed."""
    with about(name_of(audio)):
        start, end = start_s or 0.0, math.inf if end_s is None else end_s
        if not 0 <= start < end:
            raise InputError(f"the span from {start:g} s to {end:g} s is empty or negative; the end must come later")
        source: Callable[[], Iterator[tuple[float, Floats]]]
        if isinstance(audio, str | os.PathLike):
            source = lambda: _file_blocks(Path(audio), start)  # noqa: E731
        else:
            source = lambda: _array_blocks(audio)  # noqa: E731
        samples = mix_down(lambda: _span(source(), start, end), channel)
        if not len(samples):
            raise InputError(f"ends before {start:g} s; choose an earlier start" if start else _NO_SAMPLES)
        return samples


_NO_SAMPLES = "holds no samples; check how it was recorded or copied"


def _span(blocks: Iterator[tuple[float, Floats]], start_s: float, end_s: float) -> Iterator[Floats]:
    """The part of `blocks`, each with its starting time, that lies in the span."""
    for time_s, block in blocks:
        if time_s - start_s > MAX_DURATION_S:
            raise InputError(_TOO_LONG)
        if not np.isfinite(block).all():
            raise InputError("holds NaN or infinite samples; export it again")
        first, last = (round(min(max(edge - time_s, 0) * RATE, len(block))) for edge in (start_s, end_s))
        if first < last:
            yield block[first:last]
        if last < len(block):
            return


_TOO_LONG = f"is over {MAX_DURATION_S // 3600} hours long; cut a span from it"


def stated_duration_s(path: Path) -> float:
    """A file's length as its header gives it. Only a file whose header does not say is decoded."""
    with about(path), _opened(path) as container:
        stated_s = (container.duration or 0) / av.time_base
        return stated_s or sum(frame.samples / frame.rate for frame in _decoded(container))


def _file_blocks(path: Path, start_s: float) -> Iterator[tuple[float, Floats]]:
    with _opened(path) as container:
        stream = container.streams.audio[0]
        origin_s = float((stream.start_time or 0) * (stream.time_base or 0))
        seeks = start_s > _SEEK_FROM_S and container.format.name.split(",")[0] in _SEEKABLE
        if seeks:
            if container.duration and start_s > container.duration / av.time_base:
                return
            container.seek(int((origin_s + start_s - _SETTLE_S) * av.time_base))
        frames = _decoded(container)
        first = next(frames, None)
        time_s = (first.time or 0.0) - origin_s if seeks and first else 0.0
        for block in _resampled(chain([first], frames)) if first else ():
            yield time_s, block
            time_s += len(block) / RATE
        check_whole(path, container, time_s)


def _decoded(container: av.container.InputContainer) -> Iterator[av.AudioFrame]:
    for packet in container.demux(container.streams.audio[0]):
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            if container.format.name != "mp3":  # MP3 files often hold padding, and tags at the end or at a join
                raise


@contextmanager
def _opened(path: Path) -> Iterator[av.container.InputContainer]:
    if not path.is_file():
        raise InputError("is a folder or a pipe; name a file" if path.exists() else "no such file; check the path")
    if path.stat().st_size == 0:
        raise InputError("is empty (0 bytes); copy or record it again")
    try:
        with path.open("rb") as file, _open(file) as container:
            if not container.streams.audio:
                raise InputError("has no audio track; give a recording")
            if (count := sum(track.codec_context is not None for track in container.streams.audio)) > 1:
                raise InputError(f"has {count} audio tracks; export the speaker's to a file of its own")
            yield container
    except av.error.DecoderNotFoundError as error:
        raise InputError(
            "uses a coding that FFmpeg cannot read, such as mu-law shorten; convert it to WAV (SPHERE: with sph2pipe)"
        ) from error
    except av.FFmpegError as error:
        raise InputError(f"is damaged or cut short ({error.strerror}); copy it again") from error
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror}); check the permissions") from error


def _open(file: io.BufferedReader) -> av.container.InputContainer:
    options = _WAV_OPTIONS if file.peek(12)[8:12] == b"WAVE" else _OPTIONS
    try:
        return av.open(file, "r", container_options=options, buffer_size=1 << 16, metadata_errors="replace")
    except av.FFmpegError as error:
        raise InputError("is not audio, or its header is damaged; give a file such as WAV, FLAC or MP3") from error


def _array_blocks(audio: object) -> Iterator[tuple[float, Floats]]:
    if not (isinstance(audio, tuple | list) and len(audio) == 2 and isinstance(audio[1], int | float | np.number)):
        raise InputError("not a path or a pair; give (samples, rate in Hz)")
    samples, rate = np.asarray(audio[0]), float(audio[1])
    if samples.dtype.kind not in "iuf" or samples.ndim not in (1, 2):
        raise InputError(f"an array of {samples.dtype} with {samples.ndim} axes; give numbers with one or two axes")
    if not samples.size:
        return
    samples = samples.reshape(len(samples), -1)
    if samples.shape[0] < samples.shape[1]:  # channels first
        samples = samples.T
    _check_layout(rate, samples.shape[1])
    middle, scale = 0.0, 1.0
    if samples.dtype.kind != "f":
        scale = 2.0 ** (8 * min(samples.itemsize, 4) - 1)
        middle = scale if samples.dtype.kind == "u" else 0.0

    def frames() -> Iterator[av.AudioFrame]:
        for start in range(0, len(samples), BLOCK):
            with np.errstate(over="ignore"):  # refused as infinite, below
                packed = ((samples[start : start + BLOCK] - middle) / scale).astype(np.float32).reshape(1, -1)
            frame = av.AudioFrame.from_ndarray(packed, format="flt", layout=f"{samples.shape[1]} channels")
            frame.rate = int(rate)
            yield frame

    for index, block in enumerate(_resampled(frames())):
        yield index * BLOCK / RATE, block


def _resampled(frames: Iterable[av.AudioFrame]) -> Iterator[Floats]:
    """Blocks of (`BLOCK`, channels) samples at `RATE`; the last is shorter."""
    resampler = av.AudioResampler(format="flt", rate=RATE, frame_size=BLOCK, threads=1)
    layout = None
    for frame in chain(frames, [None]):
        if frame is not None and layout != (found := (frame.rate, frame.layout.nb_channels, frame.format.name)):
            if layout is not None:
                raise InputError("changes its rate or channels part way through; convert it to one format")
            layout = found
            _check_layout(*layout[:2])
        for block in resampler.resample(frame):
            yield np.asarray(block.to_ndarray(), np.float32).reshape(block.samples, -1)


def _check_layout(rate: float, channels: int) -> None:
    if not (RATES_HZ[0] <= rate <= RATES_HZ[1] and rate % 1 == 0):
        raise InputError(f"the sample rate is {rate:g} Hz; speech needs a whole number from 4000 to 768000")
    if channels > MAX_CHANNELS:
        raise InputError(f"has {channels} channels and at most {MAX_CHANNELS} are read; keep the speaker's alone")
