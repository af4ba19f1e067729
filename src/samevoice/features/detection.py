"""Which frames hold speech, judged by level against the recording's own noise floor."""

from dataclasses import dataclass

import numpy as np

from samevoice.arrays import Bools, Floats

#: The survey bands up to 3400 Hz, which every channel carries.
VOICE_BANDS = slice(0, 7)
SMOOTHING_FRAMES = 5
#: A stretch this far below the loud frames, and longer than `PAUSE_FRAMES`, is silence around or between the talk.
SILENCE_DB = 33.0
PAUSE_FRAMES = 100
FLOOR_QUANTILE, PEAK_QUANTILE = 0.1, 0.95
#: Speech lies above this share of the way from the floor to the peak, in dB, within these limits.
#: Steady noise wanders by less than the lower one.
RISE, RISE_LIMITS_DB = 0.2, (1.8, 4.0)
HANGOVER_FRAMES = 3


@dataclass(frozen=True)
class Activity:
    speech: Bools
    #: The speech and its pauses, without long silences. Nothing outside it affects any result.
    live: Bools
    #: Each survey band's power in the pauses and in loud speech.
    floor: Floats
    peak: Floats
    #: How far loud speech stands above the pauses, in the bands where it stands out most.
    range_db: float


def detect_speech(survey: Floats) -> Activity:
    """Find the speech in survey band powers (n_frames, 10). Neither the level nor added silence changes it."""
    smooth = _smoothed(survey.T.astype(np.float64))
    smooth += smooth.max() * 1e-12 + 1e-30
    total = smooth[VOICE_BANDS].sum(axis=0)
    # The loudest half second does not set the level, so that a click or a slammed door cannot hide the speech.
    rank = len(total) - 1 - min(len(total) // 10, 50) - len(total) // 500
    audible = total > np.partition(total, rank)[rank] * 10 ** (-SILENCE_DB / 10)
    live = _without_short_gaps(audible, PAUSE_FRAMES)
    floor, peak = _quantiles(smooth[:, live])
    # Dividing by the floor favours the bands that the noise leaves free; the second term discounts empty ones.
    weights = 1 / (floor[VOICE_BANDS] + 1e-3 * peak[VOICE_BANDS].max())
    level_db = 10 * np.log10(weights @ smooth[VOICE_BANDS])
    floor_db, peak_db = _quantiles(level_db[live])
    loud = live & (level_db > floor_db + np.clip(RISE * (peak_db - floor_db), *RISE_LIMITS_DB))
    return Activity(widened(loud, HANGOVER_FRAMES) & live, live, floor, peak, float(peak_db - floor_db))


def widened(mask: Bools, margin: int) -> Bools:
    """`mask` with `margin` more frames on each side of every run."""
    counts = np.cumsum(np.concatenate([np.zeros(margin + 1, bool), mask, np.zeros(margin, bool)]))
    return counts[2 * margin + 1 :] > counts[: len(mask)]


def _without_short_gaps(mask: Bools, longest: int) -> Bools:
    index = np.arange(len(mask))
    before = np.maximum.accumulate(np.where(mask, index, -2 * longest))
    after = np.minimum.accumulate(np.where(mask, index, len(mask) + 2 * longest)[::-1])[::-1]
    return after - before <= longest


def _smoothed(rows: Floats) -> Floats:
    half, length = SMOOTHING_FRAMES // 2, rows.shape[1]
    padded = np.ascontiguousarray(np.hstack([rows[:, :1]] * half + [rows] + [rows[:, -1:]] * half))
    total = padded[:, :length].copy()
    for shift in range(1, SMOOTHING_FRAMES):
        total += padded[:, shift : shift + length]
    return total / SMOOTHING_FRAMES


def _quantiles(values: Floats) -> tuple[Floats, Floats]:
    ordered, last = np.sort(values, axis=-1), values.shape[-1] - 1
    return ordered[..., int(FLOOR_QUANTILE * last)], ordered[..., int(PEAK_QUANTILE * last)]
