"""What a row finds. It is saved as JSON, so that rows can be run one at a time."""

import json
from dataclasses import asdict, dataclass, field, replace

#: Marks a check of the answers that did not hold.
FAILED = "**check failed**"


@dataclass(frozen=True)
class Timing:
    wall_s: float
    cpu_s: float
    #: Resident memory, summed over its processes.
    peak_mb: float
    cores: int

    @property
    def waited(self):
        """Whether it spent much of its time off the processor."""
        return self.wall_s > 1.25 * self.cpu_s + 0.05

    def less(self, overhead):
        return replace(self, wall_s=self.wall_s - overhead.wall_s, cpu_s=self.cpu_s - overhead.cpu_s)

    def then(self, other):
        sums = self.wall_s + other.wall_s, self.cpu_s + other.cpu_s
        return Timing(*sums, max(self.peak_mb, other.peak_mb), max(self.cores, other.cores))


@dataclass(frozen=True)
class Line:
    """One job, with or without a peer and a target."""

    work: str
    ours: Timing
    peer: str = ""
    theirs: Timing | None = None
    #: What the check of the answers found.
    answers: str = ""
    #: Targets: so many times as fast as the peer, at most so many times its time, and limits of our own.
    faster: float | None = None
    slower: float | None = None
    most_s: float | None = None
    most_mb: float | None = None
    #: Compare CPU time, which holds on a busy machine, in place of wall time.
    by_cpu: bool = False
    #: The amount of work, where it is audio or where it is matrix products.
    audio_s: float | None = None
    gflop: float | None = None

    def seconds(self, timing):
        return timing.cpu_s if self.by_cpu else timing.wall_s

    @property
    def speedup(self):
        return self.seconds(self.theirs) / self.seconds(self.ours)

    @property
    def met(self):
        """None if it has no target. A wrong answer meets none."""
        outcomes = [
            self.faster and self.speedup >= self.faster,
            self.slower and 1 / self.speedup <= self.slower,
            self.most_s and self.seconds(self.ours) <= self.most_s,
            self.most_mb and self.ours.peak_mb < self.most_mb,
        ]
        stated = [outcome for outcome in outcomes if outcome is not None]
        return all(stated) and FAILED not in self.answers if stated else None


@dataclass(frozen=True)
class Rate:
    """The CPU time of a job on `hours` of audio, parted by what more audio and more cores would do to it."""

    work: str
    hours: float
    #: What does not grow with the audio; what grows but stays with the caller; what grows and goes to the workers.
    fixed_s: float
    serial_s: float
    parallel_s: float

    def estimate_s(self, hours, cores):
        return self.fixed_s + hours / self.hours * (self.serial_s + self.parallel_s / cores)


@dataclass
class Result:
    #: When, of which commit and on what.
    origin: str = ""
    lines: list[Line] = field(default_factory=list)
    rates: list[Rate] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    failure: str = ""

    @property
    def empty(self):
        return not (self.lines or self.rates or self.notes or self.failure)

    @property
    def failed(self):
        return bool(self.failure) or any(FAILED in line.answers for line in self.lines)

    def save(self, path):
        path.write_text(json.dumps(asdict(self), indent=1))

    @classmethod
    def load(cls, path):
        def rebuilt(fields):
            marks = {"wall_s": Timing, "ours": Line, "serial_s": Rate, "origin": cls}
            return next(kind for mark, kind in marks.items() if mark in fields)(**fields)

        return json.loads(path.read_text(), object_hook=rebuilt)
