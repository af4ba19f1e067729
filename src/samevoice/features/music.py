"""Find ringing tones, beeps and music between the speech. They are as loud as speech, and strangers share them."""

import numpy as np

from samevoice.arrays import Bools, Floats
from samevoice.audio.decode import RATE
from samevoice.features.detection import widened
from samevoice.features.front_end import FRAMES_PER_S
from samevoice.features.voice import heard

LAG_FRAMES, WINDOW_FRAMES, MARGIN_FRAMES = 6, 81, 10
#: A held note keeps the shape of its spectrum over the lag more closely than this cosine. Speech and noise seldom do.
HELD_COSINE = 0.955
#: With a greater share of held frames it is not talk, though Silero takes some instruments for a voice.
SURE_SHARE = 0.7


def music_frames(samples: Floats, mel: Floats) -> Bools:
    """The frames in stretches of held notes. Silero settles the doubtful ones."""
    music = np.zeros(len(mel), bool)
    if len(mel) <= WINDOW_FRAMES:
        return music
    shapes, totals = np.sqrt(mel), np.sqrt(np.einsum("ij->i", mel))
    products = np.einsum("ij,ij->i", shapes[LAG_FRAMES:], shapes[:-LAG_FRAMES])
    held = products > HELD_COSINE * totals[LAG_FRAMES:] * totals[:-LAG_FRAMES]
    doubtful = np.convolve(held, np.ones(WINDOW_FRAMES), "same") > WINDOW_FRAMES // 2
    if not doubtful.any():
        return music
    hop = RATE // FRAMES_PER_S
    for first, last in np.flatnonzero(np.diff(doubtful, prepend=False, append=False)).reshape(-1, 2) + LAG_FRAMES // 2:
        for frames in np.array_split(np.arange(first, last), max((last - first) // FRAMES_PER_S, 1)):
            start = frames[0] * hop
            surely = held[frames - LAG_FRAMES // 2].mean() > SURE_SHARE
            music[frames] = surely or not heard(samples[start : max(frames[-1] * hop, start + RATE // 4)])
    return widened(music, MARGIN_FRAMES)
