"""Band powers to feature frames: logarithm, cosine transform, deltas and mean normalisation."""

from functools import cache

import numpy as np

from samevoice.arrays import Bools, Floats
from samevoice.features.front_end import FrontEnd
from samevoice.features.tones import without_tones

KALDI_FLOOR = np.finfo(np.float32).eps
#: The floor does not follow a band further down than this (-25 dB), so that an empty band stays empty.
EMPTY_BAND = 10**-2.5
#: Ripple is what smoothing over this share of the mel scale removes.
RIPPLE_WIDTH = 1 / 16


def feature_frames(mel: Floats, kept: Bools, front_end: FrontEnd) -> Floats:
    """Features (n_kept, dim) of the `kept` rows of `mel`. Deltas are taken before frames are dropped."""
    parts = [_statics(without_tones(mel) if front_end.removes_tones else mel, kept, front_end)]
    for width in front_end.deltas:
        parts.append(deltas(parts[-1][:, :width]))
    frames = np.hstack(parts) if front_end.deltas else parts[0]
    frames = frames if kept.all() else frames[kept]
    if front_end.mean_normalise:
        frames -= frames.mean(axis=0, dtype=np.float64).astype(np.float32)
    return frames


def deltas(frames: Floats) -> Floats:
    """The regression slope over five frames, with the edge frames repeated."""
    padded = np.concatenate([frames[:1], frames[:1], frames, frames[-1:], frames[-1:]])
    slope = padded[4:] - padded[:-4]
    slope *= 2
    slope += padded[3:-1]
    slope -= padded[1:-3]
    slope *= 0.1
    return slope


def _statics(mel: Floats, kept: Bools, front_end: FrontEnd) -> Floats:
    if front_end.kaldi_scale is None:
        powers = mel * (1 / _floor_levels(mel, kept, front_end)).astype(np.float32)
        powers += np.float32(10 ** (front_end.floor_db / 10))
    else:
        powers = mel * np.float32(front_end.kaldi_scale**2)
        np.maximum(powers, KALDI_FLOOR, out=powers)
    energy = np.log(powers.mean(axis=1)) if front_end.energy else None
    statics = np.log(powers, out=powers)
    if front_end.n_cepstra:
        statics = statics @ _cosines(front_end.n_bands, front_end.n_cepstra)
    if energy is not None:
        statics[:, 0] = energy
    return statics


def _floor_levels(mel: Floats, kept: Bools, front_end: FrontEnd) -> Floats:
    """The power in each band that `floor_db` is relative to."""
    means = (kept.astype(np.float32) @ mel).astype(np.float64) / max(int(kept.sum()), 1)
    level = max(means.mean(), 1e-30)
    shape = np.log(means / level + EMPTY_BAND)
    ripple = shape - shape @ _smoothing(front_end.n_bands)
    usual_share = (front_end.usual_ripple_db * np.log(10) / 10) ** 2 / max(ripple @ ripple / len(ripple), 1e-12)
    follows = front_end.floor_follows
    return level * np.exp(follows * shape + (1 - follows) * max(1 - usual_share, 0) * ripple)


@cache
def _smoothing(n_bands: int) -> Floats:
    places = np.arange(n_bands) / n_bands
    weights = np.exp(-0.5 * np.square((places[:, None] - places) / RIPPLE_WIDTH))
    return weights / weights.sum(axis=0)


@cache
def _cosines(n_bands: int, n_cepstra: int) -> Floats:
    """The orthonormal DCT-II, (n_bands, n_cepstra)."""
    cosines = np.cos(np.pi / n_bands * np.outer(np.arange(n_bands) + 0.5, np.arange(n_cepstra)))
    return (cosines / np.linalg.norm(cosines, axis=0)).astype(np.float32)
