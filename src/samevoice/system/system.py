"""A System holds all that turns audio into a likelihood ratio and a decision. It is safe to share between threads."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from samevoice.arrays import Floats, Ints
from samevoice.audio.decode import Audio
from samevoice.backend.scatter import class_means
from samevoice.errors import InputError
from samevoice.extractors.extractor import Extractor
from samevoice.features.measures import MEASURES
from samevoice.formats.output import PathLike
from samevoice.formats.stored import save_model
from samevoice.parallel import spans
from samevoice.system.calibrator import Calibrator, side_quality, trial_quality
from samevoice.system.decision import (
    DEFAULT_THRESHOLD,
    Comparison,
    Side,
    bayes_threshold,
    check_threshold_options,
    decide,
)
from samevoice.system.embedding_verifier import EmbeddingVerifier
from samevoice.system.likelihood_verifier import LikelihoodVerifier
from samevoice.system.scope import OUT_OF_RANGE, Scope, shrunk
from samevoice.system.speech import Clip, refuse_all, voiceprints_of
from samevoice.system.validation import Validation
from samevoice.system.verifier import Verifier
from samevoice.system.voiceprints import Voiceprints

_TRIALS_AT_ONCE = 1 << 17


@dataclass(frozen=True)
class Provenance:
    """What a System was made from."""

    name: str
    recipe: dict[str, Any]
    training_speakers: tuple[str, ...]
    training_hours: float
    development_speakers: tuple[str, ...]
    development_hours: float


@dataclass(frozen=True)
class Speakers:
    """Enrolled speakers, or single recordings, ready to be compared. Each array has a row for each."""

    models: Any
    quality: Floats
    speech_s: Floats
    doubt: Floats

    def __len__(self) -> int:
        return len(self.quality)


@dataclass(frozen=True)
class System:
    verifier: EmbeddingVerifier | LikelihoodVerifier
    calibrator: Calibrator
    scope: Scope
    validation: Validation
    provenance: Provenance

    def compare(
        self, reference: Audio | Clip, probe: Audio | Clip, *, p_target: float | None = None, fmr: float | None = None
    ) -> Comparison:
        """Is the speaker of `probe` that of `reference`?

        `same` needs a likelihood ratio of 100, unless `p_target` sets the Bayes threshold for that prior, or `fmr`
        the one that gave that false-match rate in validation.
        """
        sides = self.enrol(self.voiceprints([reference, probe]))
        return self.judge(sides, sides, 0, 1, p_target=p_target, fmr=fmr)

    def score(self, references: Sequence[Audio | Clip], probes: Sequence[Audio | Clip]) -> Floats:
        """The LLR of every reference against every probe: (n_references, n_probes)."""
        models, tests = (self.enrol(self.voiceprints(side)) for side in (references, probes))
        pairs = np.divmod(np.arange(len(models) * len(tests)), len(tests))
        return self.llrs(models, tests, *pairs).reshape(len(models), len(tests))

    def embed(self, recordings: Audio | Clip | Sequence[Audio | Clip]) -> Floats:
        """The raw embedding (dim,) of one recording, or those of a list of them, (n, dim)."""
        _ = self.extractor
        if _is_one(recordings):
            return self.voiceprints([recordings]).values[0]  # type: ignore[list-item]
        return self.voiceprints(recordings).values  # type: ignore[arg-type]

    def save(self, path: PathLike) -> None:
        save_model(path, self)

    @property
    def embedder(self) -> EmbeddingVerifier:
        """The Verifier, for work that needs embeddings."""
        if not isinstance(self.verifier, EmbeddingVerifier):
            raise InputError(
                f"the System {self.provenance.name} compares frames and has no embeddings; use one such as ivector"
            )
        return self.verifier

    @property
    def extractor(self) -> Extractor:
        return self.embedder.extractor

    @property
    def pretrained(self) -> bool:
        return isinstance(self.verifier, EmbeddingVerifier) and self.extractor.pretrained

    def with_weights(self, path: PathLike | None) -> "System":
        """The System with its pretrained network read from `path`, if that is given, instead of downloaded."""
        if path is None:
            return self
        if not self.pretrained:
            raise InputError(
                f"{path}: the System {self.provenance.name} takes no weights; name the network with --extractor, "
                "or a System fitted on it with --system"
            )
        return replace(self, verifier=replace(self.embedder, extractor=self.extractor.with_weights(os.fspath(path))))

    def voiceprints(self, recordings: Sequence[Audio | Clip]) -> Voiceprints:
        """What the System keeps of each recording. If any cannot be used, the error lists them all."""
        if _is_one(recordings) or not len(recordings):
            raise InputError("expected a list of one or more recordings, each a path or (samples, rate)")
        prints, problems = self.try_voiceprints(recordings)
        refuse_all(problems.values())
        return prints

    def try_voiceprints(self, recordings: Sequence[Audio | Clip]) -> tuple[Voiceprints, dict[int, str]]:
        """The voiceprints of the usable recordings, and what is wrong with each of the others, by its place."""
        return voiceprints_of(recordings, self.verifier.front_end, self.verifier.represent)

    def enrol(self, prints: Voiceprints, owners: Ints | None = None) -> Speakers:
        """A speaker for each recording or, given each recording's owner from 0 up, for each owner."""
        models = self._verifier.enrol(prints, owners)
        speech_s = prints.speech_s if owners is None else class_means(prints.speech_s[:, None], owners)[:, 0]
        counts = 1 if owners is None else np.bincount(owners)
        quality = side_quality(self._verifier.measures(prints), owners)
        return Speakers(models, quality, speech_s * counts, self.scope.doubt(models.familiarity))

    def screen(self, speakers: Speakers, probe: Speakers) -> Floats:
        """A quick, uncalibrated score for every speaker against one probe."""
        return self._verifier.screen(speakers.models, probe.models)

    def evidence(self, speakers: Speakers, probes: Speakers, reference: Ints, probe: Ints) -> tuple[Floats, Floats]:
        """The last score and the unbounded LLR of each trial (`speakers[reference[i]]`, `probes[probe[i]]`)."""
        scores = self._verifier.score(speakers.models, probes.models, reference, probe)
        llrs = np.empty(len(scores))
        for rows in spans(len(scores), _TRIALS_AT_ONCE):
            first, second = reference[rows], probe[rows]
            llrs[rows] = self.calibrator.unbounded(
                scores[rows], trial_quality(speakers.quality[first], probes.quality[second])
            )
        return scores[:, -1], shrunk(llrs, np.maximum(speakers.doubt[reference], probes.doubt[probe]))

    def llrs(self, speakers: Speakers, probes: Speakers, reference: Ints, probe: Ints) -> Floats:
        """The LLRs of those trials, within the bounds that the validation supports."""
        return np.clip(self.evidence(speakers, probes, reference, probe)[1], *self.calibrator.bounds)

    def judge(
        self,
        speakers: Speakers,
        probes: Speakers,
        reference: int,
        probe: int,
        *,
        p_target: float | None = None,
        fmr: float | None = None,
    ) -> Comparison:
        """One trial, with its decision. The options are those of `compare`."""
        check_threshold_options(p_target, fmr)
        upper, lower = DEFAULT_THRESHOLD, -DEFAULT_THRESHOLD
        if p_target is not None:
            upper = bayes_threshold(p_target)
            lower = min(upper, -upper)
        if fmr is not None:
            upper = self.validation.threshold_at(fmr, self.outlook(speakers, probes, reference, probe))
            upper = max(upper, math.nextafter(self.calibrator.bounds[0], math.inf))
        (score,), (unbounded,) = self.evidence(speakers, probes, np.array([reference]), np.array([probe]))
        llr = float(np.clip(unbounded, *self.calibrator.bounds))
        obstacle = self.obstacle(speakers, reference, "reference") or self.obstacle(probes, probe, "probe")
        if not obstacle and (llr < upper <= unbounded or unbounded <= lower < llr):
            obstacle = "this System was validated on too few trials to support a likelihood ratio beyond the threshold"
        decision, reason = decide(llr, upper, lower, obstacle)
        sides = self.describe(speakers, reference), self.describe(probes, probe)
        return Comparison(llr, llr / math.log(10), decision, reason, upper, float(score), *sides)

    def outlook(self, speakers: Speakers, probes: Speakers, reference: int, probe: int) -> Floats:
        """What finds the validation trials that are like this one; see `Calibrator.outlook`."""
        quality = trial_quality(speakers.quality[[reference]], probes.quality[[probe]])
        return self.calibrator.outlook(quality)[0]

    def describe(self, speakers: Speakers, index: int) -> Side:
        condition = self.scope.conditions(speakers.quality[[index], : len(MEASURES)])[0]
        return Side(round(float(speakers.speech_s[index]), 2), condition)

    def obstacle(self, speakers: Speakers, index: int, name: str) -> str | None:
        """Why no decision can rest on this side, if there is a reason."""
        if speakers.speech_s[index] < self.scope.shortest_s:
            return f"the {name} has less speech than any recording that this System was validated on"
        if speakers.doubt[index] > OUT_OF_RANGE:
            return (
                f"the {name} is unlike the audio that this System was validated on, so the likelihood ratio is shrunk"
            )
        return None

    @property
    def _verifier(self) -> Verifier[Any]:
        return self.verifier


def _is_one(recordings: object) -> bool:
    if isinstance(recordings, str | os.PathLike | Clip | np.ndarray):
        return True
    return isinstance(recordings, tuple) and len(recordings) == 2 and isinstance(recordings[1], int | float | np.number)
