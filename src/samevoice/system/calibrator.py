"""From a Verifier's scores to a bounded LLR, given the measured quality of both sides."""

from dataclasses import dataclass

import numpy as np

from samevoice.arrays import Floats, Ints
from samevoice.backend.calibration import Calibration
from samevoice.backend.scatter import class_means
from samevoice.features.measures import LOG_SPEECH_S

#: Beyond this much speech an embedding hardly improves, and little validation data has more.
LOG_PLENTY_S = float(np.log(60))


def side_quality(measures: Floats, owners: Ints | None = None) -> Floats:
    """For each recording or each owner: the mean measures, and the log of the number of recordings."""
    capped = measures.astype(np.float32)
    np.minimum(capped[:, LOG_SPEECH_S], LOG_PLENTY_S, out=capped[:, LOG_SPEECH_S])
    if owners is None:
        return np.column_stack([capped, np.zeros(len(capped), np.float32)])
    return np.column_stack([class_means(capped, owners), np.log(np.bincount(owners))]).astype(np.float32)


def trial_quality(reference: Floats, probe: Floats) -> Floats:
    """The f of `llr = (a0 + a.f) s + b0 + b.f`, from `side_quality` rows. It is symmetric in the two sides."""
    return np.hstack([np.minimum(reference, probe)[:, :-1], np.maximum(reference, probe)])


@dataclass(frozen=True)
class Calibrator:
    calibration: Calibration
    #: The least and the greatest LLR that the validation supports (ELUB).
    bounds: tuple[float, float]
    #: `strength` as a linear function of (1, f).
    strength_weights: Floats

    def unbounded(self, scores: Floats, quality: Floats) -> Floats:
        return self.calibration.apply(scores, quality if self.calibration.n_measures else None)

    def strength(self, quality: Floats) -> Floats:
        """The LLR to be expected of a target trial of this quality. Trials of like strength have like error rates."""
        return self.strength_weights[0] + quality @ self.strength_weights[1:]
