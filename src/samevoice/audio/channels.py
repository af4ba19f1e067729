"""Several channels to one: mixed when they carry the same signal, refused when they do not."""

from collections.abc import Callable, Iterable

import numpy as np

from samevoice.arrays import Floats
from samevoice.errors import InputError

#: A channel with less than this share of the loudest one's power (-25 dB) is dead or only crosstalk.
DEAD_POWER = 10**-2.5
#: Microphones in one room rise and fall together, even when their waveforms differ. The sides of a call take turns.
ALIKE_ENVELOPES = 0.6
ENVELOPE_SAMPLES = 1600


def mix_down(read: Callable[[], Iterable[Floats]], channel: int | None) -> Floats:
    """One channel from the blocks of (samples, channels) that `read` yields. It is read again if one is inverted."""
    covariance: Floats | float = 0.0
    envelopes = []

    def first_pass(block: Floats) -> Floats:
        nonlocal covariance
        n_channels = block.shape[1]
        if channel is not None and not 1 <= channel <= n_channels:
            raise InputError(f"has no channel {channel}; choose from 1 to {n_channels}")
        if channel is not None or n_channels == 1:
            return block[:, (channel or 1) - 1]
        rows = np.ascontiguousarray(block.T, np.float64)
        rows -= rows.mean(axis=1, keepdims=True)
        covariance = covariance + rows @ rows.T
        whole = len(block) // ENVELOPE_SAMPLES
        envelopes.append(rows[:, : whole * ENVELOPE_SAMPLES].reshape(n_channels, whole, ENVELOPE_SAMPLES).std(axis=2))
        return block @ np.full(n_channels, 1 / n_channels, np.float32)

    samples = _joined(map(first_pass, read()))
    if isinstance(covariance, float):
        return samples
    weights = _weights(covariance, np.hstack(envelopes))
    if (weights >= 0).all():
        return samples
    del samples
    return _joined(block @ weights for block in read())


def _weights(covariance: Floats, envelopes: Floats) -> Floats:
    """Equal weights, negative for a channel that would cancel the loudest."""
    power = covariance.diagonal()
    loudest = int(power.argmax())
    for other in map(int, np.flatnonzero(power > DEAD_POWER * power[loudest])):
        first, second = (row - row.sum() / max(len(row), 1) for row in envelopes[[loudest, other]])
        if first @ second < ALIKE_ENVELOPES * np.sqrt((first @ first) * (second @ second)):
            low, high = sorted([loudest + 1, other + 1])
            raise InputError(f"channels {low} and {high} differ, as in a call; choose the speaker's with --channel")
    cancels = covariance[loudest] < -0.1 * power[loudest]
    return (np.where(cancels, -1, 1) / len(power)).astype(np.float32)


def _joined(blocks: Iterable[Floats]) -> Floats:
    """Grows in place, so that a long recording is never held twice."""
    joined = bytearray()
    for block in blocks:
        joined += np.ascontiguousarray(block, np.float32).data.cast("B")
    return np.frombuffer(joined, np.float32)
