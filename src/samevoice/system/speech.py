"""Where a user's audio enters: decoded, analysed, and refused unless it holds enough speech."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from samevoice.arrays import Floats
from samevoice.audio.channels import Result
from samevoice.audio.decode import Audio, joined, name_of, stream_audio
from samevoice.errors import InputError, about
from samevoice.features.analysis import Analysis
from samevoice.features.front_end import FrontEnd
from samevoice.features.listening import Talk
from samevoice.parallel import batches, distribute
from samevoice.system.voiceprints import Voiceprints

#: "About a second": a clip of one second seldom has more than this once its edges and stops are taken out.
MIN_SPEECH_S = 0.7


@dataclass(frozen=True)
class Clip:
    """Part of a recording: one channel of it, counted from 1, or a span in seconds."""

    audio: Audio
    channel: int | None = None
    start_s: float | None = None
    end_s: float | None = None

    @property
    def name(self) -> str:
        """What to call it in a message."""
        return f"{name_of(self.audio)} {self.span}" if self.span else name_of(self.audio)

    @property
    def span(self) -> str:
        """Its start and end in words, or nothing for the whole recording."""
        end = "the end" if self.end_s is None else f"{self.end_s:g} s"
        return f"from {self.start_s or 0:g} s to {end}" if self.start_s or self.end_s else ""

    def read(self) -> Floats:
        return self.stream(joined)

    def stream(self, consume: Callable[[Iterator[Floats]], Result]) -> Result:
        """What `consume` makes of its samples, which it gets in blocks."""
        return stream_audio(self.audio, consume, channel=self.channel, start_s=self.start_s, end_s=self.end_s)


def as_clip(audio: Audio | Clip) -> Clip:
    return audio if isinstance(audio, Clip) else Clip(audio)


def analyse_speech(audio: Audio | Clip, front_end: FrontEnd) -> Analysis:
    clip = as_clip(audio)
    talk = clip.stream(partial(Talk.heard_in, front_end=front_end))
    with about(clip.name):
        analysis = talk.analysis()
        if analysis.speech_s < MIN_SPEECH_S:
            raise InputError(f"holds only {analysis.speech_s:.1f} s of speech; give a second or more")
    return analysis


def voiceprints_of(
    recordings: Sequence[Audio | Clip], front_end: FrontEnd, represent: Callable[[Iterable[Floats]], Sequence[Floats]]
) -> tuple[Voiceprints, dict[int, str]]:
    """The voiceprints of the usable `recordings`, in order, and what is wrong with each of the others, by its place."""
    blocks = [(rows.start, recordings[rows]) for rows in batches(len(recordings))]
    results = list(distribute(_batch, blocks, front_end, represent, description="Reading recordings"))
    problems = {index: problem for _, found in results for index, problem in found.items()}
    return Voiceprints.joined([prints for prints, _ in results]), problems


def refuse_all(problems: Iterable[str], mend: str = "") -> None:
    """Raise one error that lists all `problems`, if there are any. `mend` is added when there are several."""
    if found := list(dict.fromkeys(problems)):
        error = InputError(found[0])
        for problem in found[1:] + ([f"{len(found)} recordings cannot be used; {mend}"] if mend and found[1:] else []):
            error.add_note(problem)
        raise error


def _batch(
    batch: tuple[int, Sequence[Audio | Clip]],
    front_end: FrontEnd,
    represent: Callable[[Iterable[Floats]], Sequence[Floats]],
) -> tuple[Voiceprints, dict[int, str]]:
    measures, problems = [], {}

    def frames() -> Iterator[Floats]:
        for index, audio in enumerate(batch[1], batch[0]):
            try:
                analysis = analyse_speech(audio, front_end)
            except InputError as error:
                problems[index] = str(error)
                continue
            measures.append(analysis.measures)
            yield analysis.frames

    return Voiceprints.of(represent(frames()), measures), problems
