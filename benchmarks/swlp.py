"""Speed of SWLP, enhancement and each degradation, in times real time on one core.

Usage: python benchmarks/swlp.py AUDIO...   (files or folders; the first two minutes of sound are used)
"""

import sys
import time
import timeit
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from samevoice.audio.decode import RATE, read_audio
from samevoice.audio.encode import CODECS, codec_round_trip
from samevoice.degradation.channel import change_speed, random_equaliser, reverberate, telephone
from samevoice.degradation.level import speech_level
from samevoice.degradation.noise import Noise, add_noise
from samevoice.degradation.synthetic_noise import steady_noise
from samevoice.features.enhancement import enhance
from samevoice.features.swlp import swlp_power
from samevoice.formats.audio_files import find_audio

PIECE_S, N_PIECES, REPEATS = 20, 6, 3


def read_pieces(paths):
    """Pieces of 20 s. Too little audio is repeated."""
    samples, needed = np.empty(0, np.float32), N_PIECES * PIECE_S * RATE
    for path in find_audio(paths).values():
        if len(samples) < needed:
            samples = np.append(samples, read_audio(path, end_s=N_PIECES * PIECE_S))
    return np.resize(samples, (N_PIECES, PIECE_S * RATE))


def framed_swlp(samples):
    return swlp_power(np.lib.stride_tricks.sliding_window_view(samples, 400)[::160] * np.hamming(400))


def times_real_time(stage, pieces):
    """By CPU time, the best of a few runs, so that compiling does not count."""
    seconds = timeit.repeat(
        lambda: [stage(piece) for piece in pieces], timer=time.process_time, number=1, repeat=REPEATS
    )
    return pieces.size / RATE / min(seconds)


def main(paths):
    pieces, rng = read_pieces(paths), np.random.default_rng(0)
    mix = partial(add_noise, noise=Noise.from_samples(steady_noise(60, rng)), snr_db=10, rng=rng)
    stages = {
        "SWLP, order 20": framed_swlp,
        "ML-STSA": enhance,
        "ML-STSA, soft decision": partial(enhance, soft_decision=True),
        "speech level": speech_level,
        "noise, level known": partial(mix, level=-26),
        "telephone": telephone,
        "equaliser": partial(random_equaliser, rng=rng),
        "reverberation": partial(reverberate, rng=rng),
        "speed 1.1": partial(change_speed, factor=1.1),
    }
    for name, codec in CODECS.items():
        stages[f"{name} round trip"] = partial(codec_round_trip, codec=codec, bit_rate=codec.bit_rates[0])
    with threadpool_limits(1):
        for name, stage in stages.items():
            print(f"{name:24}{times_real_time(stage, pieces):10,.0f}x")


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))
