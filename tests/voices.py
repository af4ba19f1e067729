"""Synthetic talkers for the tests: a glottal pulse train through moving formants, with fricatives and pauses."""

from pathlib import Path

import av
import numpy as np
from scipy.signal import lfilter

from samevoice.audio.encode import write_wav

RATE = 16000
HOP = 160
VOWELS = np.array(
    [[730, 1090, 2440], [270, 2290, 3010], [300, 870, 2240], [530, 1840, 2480], [570, 840, 2410], [660, 1720, 2410]]
)


def sex_of(speaker):
    return "fm"[speaker % 2]


def talk(speaker, seconds, seed=0):
    """Float32 samples of talker number `speaker`. Each `seed` says something else."""
    own, rng = np.random.default_rng([1, speaker]), np.random.default_rng([2, speaker, seed])
    female = sex_of(speaker) == "f"
    pitch_hz = own.uniform(170, 250) if female else own.uniform(90, 145)
    vowels = (
        np.column_stack([VOWELS, np.tile([3400, 4400], (6, 1))]) * own.uniform(0.9, 1.1, 5) * (1.15 if female else 1)
    )
    vowels *= own.uniform(0.88, 1.12, vowels.shape)
    hiss_hz, tilt = own.uniform(3500, 6500), own.uniform(0.9, 0.97)
    parts, length = [], 0
    while length < seconds * RATE:
        n = int(rng.integers(14, 28)) * HOP
        syllable = _vowel(n, pitch_hz * rng.uniform(0.9, 1.12, 2), vowels[rng.integers(6, size=2)], tilt, rng)
        hiss = _resonate(rng.standard_normal(1000), np.full(7, hiss_hz), 1200) * np.hanning(1000)
        gap = np.zeros(int(rng.choice([100, 400, 700, 3000], p=[0.4, 0.3, 0.2, 0.1])))
        new = [syllable, gap, *([0.2 * hiss / hiss.std()] if rng.random() < 0.4 else [])]
        parts, length = parts + new, length + sum(map(len, new))
    samples = np.concatenate(parts)[: round(seconds * RATE)]
    return (0.05 * samples + 2e-4 * rng.standard_normal(len(samples))).astype(np.float32)


def _vowel(n, pitches_hz, formants_hz, tilt, rng):
    phase = np.cumsum(np.linspace(*pitches_hz, n) * (1 + 0.01 * rng.standard_normal(n))) / RATE
    source = np.diff(np.floor(phase), prepend=0) + 0.004 * rng.standard_normal(n)
    samples = lfilter([1, -1], np.convolve([1, -tilt], [1, -0.9]), source)
    for track, width_hz in zip(np.linspace(*formants_hz, n // HOP).T, (70, 100, 150, 220, 280), strict=True):
        samples = _resonate(samples, track, width_hz)
    return samples / samples.std() * np.hanning(n) ** 0.5 * rng.uniform(0.6, 1.4)


def _resonate(samples, track_hz, width_hz):
    """A two-pole resonator whose frequency steps along `track_hz`."""
    radius, state, out = np.exp(-np.pi * width_hz / RATE), np.zeros(2), []
    for block, hz in zip(np.array_split(samples, len(track_hz[::3])), track_hz[::3], strict=True):
        poles = np.array([1, -2 * radius * np.cos(2 * np.pi * hz / RATE), radius**2])
        filtered, state = lfilter([poles.sum()], poles, block, zi=state)
        out.append(filtered)
    return np.concatenate(out)


def save(path, samples):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with Path(path).open("wb") as file:
        write_wav(file, samples)
    return path


def encode(path, samples, codec, rate):
    """Write 16 kHz `samples` in any format that FFmpeg has."""
    frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
    frame.rate, frame.pts = RATE, 0
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=rate, layout="mono")
        container.mux(stream.encode(frame) + stream.encode(None))
    return path


def make_corpus(folder, speakers, *, sessions=2, files=2, seconds=6):
    """`folder/sNN/session/file.wav`, with `speakers.tsv`. Each session has its own spectral tilt."""
    for speaker in speakers:
        for session in range(sessions):
            for file in range(files):
                samples = lfilter([1, 0.3 * (session % 3 - 1)], 1, talk(speaker, seconds, 100 * session + file + 1000))
                save(folder / f"s{speaker:02d}" / "abcdefgh"[session] / f"{file}.wav", samples)
    (folder / "speakers.tsv").write_text("speaker\tsex\n" + "".join(f"s{s:02d}\t{sex_of(s)}\n" for s in speakers))
    return folder
