"""Which speakers train the model, and which are kept from it to serve as cohort and to calibrate."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from samevoice.errors import InputError, about
from samevoice.formats.corpus import Recording
from samevoice.training.takes import Take, make_takes
from samevoice.training.validate import FEWEST_SPEAKERS

FEWEST_TRAINING_SPEAKERS = 2
DEVELOPMENT_SHARE, MOST_DEVELOPMENT_SPEAKERS = 0.3, 150


def require_speakers(labelled: Sequence[Recording] | Sequence[Take], fewest: int) -> None:
    count = len({each.speaker for each in labelled})
    if count < fewest:
        raise InputError(
            f"has usable audio of {count} speaker{'s' * (count != 1)}, and at least {fewest} are needed; "
            "add speakers, each in a folder of their own"
        )


def checked_takes(source: object, recordings: Sequence[Recording], fewest_speakers: int) -> list[Take]:
    """The takes of the corpus `source`, which must have usable audio of so many speakers."""
    takes = make_takes(recordings)
    with about(source):
        require_speakers(takes, fewest_speakers)
    return takes


def of_sex(recordings: Sequence[Recording], sex: str | None) -> list[Recording]:
    if sex and not any(recording.sex for recording in recordings):
        raise InputError("does not give its speakers' sex; add a speakers.tsv with the columns speaker and sex")
    return [recording for recording in recordings if sex in (None, recording.sex)]


def check_apart(corpus: Sequence[Recording], other: Sequence[Recording]) -> None:
    """Refuse `other` if it shares a speaker or a recording with `corpus`, which would make its figures flatter."""
    speakers, sources = {recording.speaker for recording in corpus}, set(map(_source, corpus))
    for recording in other:
        if recording.speaker in speakers:
            raise InputError(f"the speaker {recording.speaker} is in both corpora; remove or rename them in one")
        if _source(recording) in sources:
            raise InputError(f"the recording {recording.path} is in both corpora; remove it from one")


def _source(recording: Recording) -> object:
    return recording.path.resolve(), recording.start_s or 0, recording.channel


def split(takes: Sequence[Take], rng: np.random.Generator) -> tuple[list[Take], list[Take]]:
    """The takes of the training speakers and of the development speakers.

    Calibration needs cross-session targets most, so speakers with several sessions go to development first.
    """
    require_speakers(takes, FEWEST_TRAINING_SPEAKERS + FEWEST_SPEAKERS)
    sessions = defaultdict(set)
    for take in takes:
        sessions[take.speaker].add(take.session)
    names = sorted(sessions)
    names = sorted((names[index] for index in rng.permutation(len(names))), key=lambda name: len(sessions[name]) < 2)
    held = set(names[: min(max(round(DEVELOPMENT_SHARE * len(names)), FEWEST_SPEAKERS), MOST_DEVELOPMENT_SPEAKERS)])
    return [take for take in takes if take.speaker not in held], [take for take in takes if take.speaker in held]
