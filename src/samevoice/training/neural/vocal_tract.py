"""New voices from old ones, by moving the formants and the pitch of band powers apart from each other.

A log spectrum is the sum of a smooth envelope, which the vocal tract sets, and the ripple of the harmonics. Each is
read off again at shifted frequencies. Both steps are linear, so together they are one matrix.
"""

import numpy as np

from samevoice.arrays import Floats

#: Each voice is also heard through this many tracts, counting its own. Every one is a speaker to the network.
N_TRACTS = 4
#: Roughly the formants of a neutral vowel. Another tract moves each by a share in this range, up or down.
FORMANTS_HZ, TRACT_SHIFT = (500, 1500, 2500, 3500, 5000), (0.03, 0.08)
#: The deviations of one person's log pitch and log formants from day to day.
PITCH_SPREAD, FORMANT_SPREAD = 0.04, 0.008
#: Ripple finer than this is taken for harmonics, which wide bands no longer resolve above the second frequency.
ENVELOPE_HZ, RESOLVED_HZ = 130, (1000, 2500)


class VocalTracts:
    def __init__(self, hz: Floats) -> None:
        self.hz, self.bands = hz, np.arange(len(hz), dtype=np.float32)
        widths = np.interp(hz, RESOLVED_HZ, (ENVELOPE_HZ, 1))
        blur = np.exp(-0.5 * np.minimum(((hz[:, None] - hz) / widths) ** 2, 50)) * np.gradient(hz)[:, None]
        blur /= blur.sum(axis=0)
        self.envelope = (2 * blur - blur @ blur).astype(np.float32)  # smoothing the remainder too keeps peaks sharp
        self.ripple = np.eye(len(hz), dtype=np.float32) - self.envelope

    def spoken(self, powers: Floats, voice: int, tract: int, rng: np.random.Generator) -> Floats:
        """`powers` (n_frames, n_bands) of `voice` on another day, through its tract number `tract`; 0 is its own."""
        shifts = rng.normal(0, FORMANT_SPREAD, len(FORMANTS_HZ))
        if tract:
            fixed = np.random.default_rng([voice, tract])
            shifts += fixed.choice([-1, 1], len(shifts)) * fixed.uniform(*TRACT_SHIFT, len(shifts))
        change = self.envelope @ self._shifted(np.interp(self.hz, FORMANTS_HZ, shifts))
        change += self.ripple @ self._shifted(rng.normal(0, PITCH_SPREAD))
        levels = powers.mean(axis=0) + 1e-9
        # The mean spectrum stays in place, since the microphone made much of it.
        return np.exp(np.log(powers / levels + 1e-5) @ change) * levels

    def _shifted(self, log_ratios: Floats | float) -> Floats:
        """Lanczos interpolation (n_bands, n_bands) that raises each frequency by its ratio."""
        distances = self.bands[:, None] - np.interp(self.hz * np.exp(-log_ratios), self.hz, self.bands).astype("f4")
        weights = np.sinc(distances) * np.sinc(distances / 3) * (np.abs(distances) < 3)
        return weights / weights.sum(axis=0)
