"""A gallery's speed with many speakers."""

from itertools import count

import numpy as np

import samevoice
from benchmarks.harness import RowFailed
from benchmarks.inputs import examples

GALLERY, KNOWN = "large.gallery", "the known speaker"


def speed(bench):
    """Identify, enrol and remove in a gallery of 100,000 random embeddings."""
    folder, size = bench.folder("gallery"), bench.size(100_000, 2000)
    where = folder / GALLERY, bench.system
    bench.call(_fill, *where, size, cores=bench.cores, repeats=1)
    among = f"{size:,} speakers"
    for work, job, repeats in (("first call", _identify, 1), ("once loaded", _identify, 11)):
        timing, best = bench.call(job, *where, cores=bench.cores, repeats=repeats)
        if best != KNOWN:
            raise RowFailed(f"the gallery's best match is {best}, not {KNOWN}")
        bench.add(f"`Gallery.identify` among {among}, {work}", timing)
    bench.add("`Gallery.enrol` of one more, once loaded", bench.call(_enrol, *where, cores=bench.cores)[0])
    bench.add("`Gallery.remove` of one", bench.call(_remove, *where, cores=bench.cores, repeats=2)[0])
    options = [examples()[0], "--end", 10, "--gallery", GALLERY, "--system", bench.system]
    for words, repeats in ((["identify"], 2), (["enrol", "another speaker"], 1)):
        timing = bench.samevoice(*words, *options, folder=folder, cores=bench.cores, repeats=repeats)
        bench.add(f"The command `{words[0]}` on that gallery, with 10 s of audio", timing)
    where[0].unlink()


def _opened(path, name):
    """The gallery, and a voiceprint of each example."""
    system = samevoice.load(name)
    real = system.voiceprints(examples())
    return samevoice.Gallery(path, system), real, [real.take(np.array([row])) for row in range(len(real))]


def _fill(path, system, size):
    """The embeddings are drawn at random, with the mean and the spread of the examples'."""
    (gallery, real, singles), rng = _opened(path, system), np.random.default_rng(0)
    vectors = rng.normal(real.values.mean(axis=0), real.values.std(axis=0), (size, real.values.shape[1]))
    made = samevoice.Voiceprints(vectors.astype(np.float32), np.arange(size + 1), rng.choice(real.measures, size))
    gallery.enrol_many([KNOWN], singles[0])
    return lambda: gallery.enrol_many([f"speaker {number}" for number in range(size)], made)


def _identify(path, system):
    gallery, _, singles = _opened(path, system)
    return lambda: gallery.identify(singles[0]).candidates[0].name


def _enrol(path, system):
    (gallery, _, singles), turns = _opened(path, system), count(1)
    gallery.identify(singles[0])

    def job():
        turn = next(turns)
        gallery.enrol(f"newcomer {turn}", singles[turn])

    return job


def _remove(path, system):
    gallery, turns = samevoice.Gallery(path, samevoice.load(system)), count()
    return lambda: gallery.remove(f"speaker {next(turns)}")
