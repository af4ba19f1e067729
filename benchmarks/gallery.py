"""A gallery's error rates on a corpus with sessions and sexes, and its speed with many speakers.

python benchmarks/gallery.py CORPUS [--system NAME] [--speakers 100000] [--only rates|speed]
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from itertools import groupby
from pathlib import Path

import numpy as np

import samevoice
from samevoice.audio.decode import RATE
from samevoice.degradation.channel import telephone
from samevoice.degradation.noise import Noise, add_noise
from samevoice.degradation.synthetic_noise import steady_noise
from samevoice.formats.corpus import read_corpus
from samevoice.gallery.gallery import Gallery
from samevoice.metrics.bootstrap import draw_speakers
from samevoice.system.voiceprints import Voiceprints

FMR, GALLERY_SIZE, N_SPLITS = 0.01, 20, 2
ENROLMENT_S, PROBE_SPANS_S = 20, ((0, 10), (30, 40))


def voiceprints(system, recordings, spans_s):
    """Those of the spans that hold speech, with the recording and the clip of each."""
    pairs = [(each, samevoice.Clip(each.path, each.channel, *span)) for each in recordings for span in spans_s]
    prints, problems = system.try_voiceprints([clip for _, clip in pairs])
    return prints, *zip(*(pair for at, pair in enumerate(pairs) if at not in problems), strict=True)


def degraded(samples, number, rng):
    """In turn, through a telephone line and in machine noise at 10 dB."""
    return (
        telephone(samples) if number % 2 else add_noise(samples, Noise.from_samples(steady_noise(4, rng)), 10, rng=rng)
    )


def rate(hits, first, second, draws):
    """The share of `hits` among trials between the speakers `first` and `second`, with a 95% interval."""
    weights = draws[first] * np.where((first == second)[:, None], 1, draws[second])
    low, high = 100 * np.quantile(np.asarray(hits, float) @ weights / weights.sum(axis=0), [0.025, 0.975])
    return f"{100 * np.mean(hits):.2f}% [{low:.2f} to {high:.2f}] of {len(hits):,}"


def error_rates(system, recordings, folder):
    speakers = [list(own) for _, own in groupby(recordings, lambda each: each.speaker)]
    names, sexes = [own[0].speaker for own in speakers], np.array([own[0].sex for own in speakers])
    first_sessions = [each for own in speakers for each in [x for x in own if x.session == own[0].session][:3]]
    enrolled, sources, _ = voiceprints(system, first_sessions, [(0, ENROLMENT_S)])
    owners = np.array([names.index(each.speaker) for each in sources])
    clean, sources, clips = voiceprints(system, recordings, PROBE_SPANS_S)
    talkers = np.array([names.index(each.speaker) for each in sources])
    later = np.array([each.session != speakers[at][0].session for each, at in zip(sources, talkers, strict=True)])
    rng = np.random.default_rng(2)
    worse = system.voiceprints([(degraded(clip.read(), at, rng), RATE) for at, clip in enumerate(clips)])
    draws = draw_speakers(len(names), np.random.default_rng(0))

    def gallery_of(rows):
        gallery = Gallery(Path(tempfile.mkdtemp(dir=folder), "gallery"), system)
        gallery.enrol_many([names[owner] for owner in owners[rows]], enrolled.take(rows))
        return gallery

    one, several = np.unique(owners, return_index=True)[1], np.arange(len(owners))
    for title, rows, probes in (("clean", one, clean), ("clean", several, clean), ("degraded", one, worse)):
        print(f"{len(rows) / len(names):.1f} enrolment recordings a speaker, {title} probes")
        singles = [probes.take(np.array([at])) for at in range(len(probes))]
        gallery = gallery_of(rows)
        claimed, probe = np.nonzero(sexes[:, None] == sexes[talkers])
        models, tests = system.enrol(enrolled.take(rows), owners[rows]), system.enrol(probes)
        # Only trials that come near some threshold are worth a call of `verify`.
        outlooks = [system.outlook(models, tests, *pair) for pair in zip(claimed, probe, strict=True)]
        lowest = min(system.validation.threshold_at(FMR, at) for at in outlooks[:: len(outlooks) // 100 + 1])
        target = claimed == talkers[probe]
        same = (system.llrs(models, tests, claimed, probe) > lowest - 0.5) & (~target | later[probe])
        for at in np.flatnonzero(same):
            same[at] = gallery.verify(names[claimed[at]], singles[probe[at]], fmr=FMR).decision == "same"
        for what, hits, chosen in (("false matches", same, ~target), ("misses", ~same, target & later[probe])):
            print(f"  verify --fmr {FMR}, {what}:", rate(hits[chosen], claimed[chosen], talkers[probe[chosen]], draws))

        answers, rng = [], np.random.default_rng(1)
        for _ in range(N_SPLITS):
            for members in rng.permutation(len(names))[: 2 * GALLERY_SIZE].reshape(2, -1):
                gallery, inside = gallery_of(rows[np.isin(owners[rows], members)]), np.isin(talkers, members)
                for at in np.flatnonzero(~inside | later):
                    name = gallery.identify(singles[at]).name
                    answers.append((talkers[at], inside[at], name is not None, name == names[talkers[at]]))
        who, (member, named, right) = np.array(answers)[:, 0], np.array(answers).T[1:] == 1
        for what, hits, chosen in (
            ("strangers named", named, ~member),
            ("members named rightly", right, member),
            ("members named wrongly", named & ~right, member),
        ):
            print(f"  identify among {GALLERY_SIZE}, {what}:", rate(hits[chosen], who[chosen], who[chosen], draws))


def timed(name, work, repeats):
    """Print the median wall and CPU time of `work`, with that of the processes it starts."""

    def clocks():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return np.array([time.perf_counter(), time.process_time() + children.ru_utime + children.ru_stime])

    def once(turn):
        before = clocks()
        work(turn)
        return clocks() - before

    wall, cpu = np.median([once(turn) for turn in range(repeats)], axis=0)
    print(f"  {name:<52}{wall:7.3f} s wall{cpu:7.3f} s CPU")


def speed(system, system_name, recordings, count, folder):
    """The enrolled embeddings are drawn at random, with the mean and the spread of some real ones."""
    real, *_ = voiceprints(system, recordings[:: -(-len(recordings) // 20)], PROBE_SPANS_S[:1])
    rng, probe = np.random.default_rng(0), real.take(np.array([0]))
    for size in (1, count):
        vectors = rng.normal(real.values.mean(axis=0), real.values.std(axis=0), (size, real.values.shape[1]))
        path = Path(folder, f"{size}.gallery")
        gallery = Gallery(path, system)
        made = Voiceprints(vectors.astype(np.float32), np.arange(size + 1), rng.choice(real.measures, size))
        gallery.enrol_many([f"speaker {number}" for number in range(size)], made)
        print(f"{size:,} enrolled, {path.stat().st_size / 1e6:.0f} MB")

        def command(*words, path=path):
            options = ["--end", "10", "--gallery", path, *(["--system", system_name] if system_name else [])]
            line = [sys.executable, "-m", "samevoice", *words, recordings[0].path, *options]
            subprocess.run(line, check=True, capture_output=True)

        timed("samevoice identify, with 10 s of audio", lambda _: command("identify"), 3)
        timed("samevoice enrol, with 10 s of audio", lambda turn: command("enrol", f"new {turn}"), 3)
    timed("Gallery.identify, first call", lambda _: gallery.identify(probe), 1)
    timed("Gallery.identify, once loaded", lambda _: gallery.identify(probe), 21)
    timed("Gallery.enrol, once loaded", lambda turn: gallery.enrol(f"newer {turn}", real.take(np.array([turn + 1]))), 5)
    timed("Gallery.remove", lambda _: gallery.remove("speaker 0"), 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help=f"at least {2 * GALLERY_SIZE} speakers that the System never saw")
    parser.add_argument("--system")
    parser.add_argument("--speakers", type=int, default=100_000)
    parser.add_argument("--only", choices=["rates", "speed"])
    arguments = parser.parse_args()
    system, recordings = samevoice.load(arguments.system), read_corpus(arguments.corpus)
    with tempfile.TemporaryDirectory() as folder:
        if arguments.only != "speed":
            error_rates(system, recordings, folder)
        if arguments.only != "rates":
            speed(system, arguments.system, recordings, arguments.speakers, folder)


if __name__ == "__main__":
    main()
