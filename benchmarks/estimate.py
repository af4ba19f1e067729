"""The rates behind the estimate for a large corpus. They are CPU times, parted by the thread and the stage."""

import resource
import time

import numpy as np

import samevoice
from benchmarks.audio import EMBED_SHARES
from benchmarks.harness import write_lines
from benchmarks.inputs import hours_in, recordings_of
from benchmarks.results import Rate
from benchmarks.training import EQUAL_RECIPE, NEEDS, sources
from samevoice.audio.decode import stated_duration_s
from samevoice.progress import listener

EMBEDDED_FILES = 100
#: Training's stages that grow with the corpus. The background model and the development data have limits.
GROWING = (
    "Reading headers",
    "Degrading and analysing the training audio",
    "Gathering statistics",
    "Training the extractor",
    "Extracting i-vectors",
)


def embedding(bench):
    """Rates for 2,400 hours: `embed` with each bundled System, on some files of --corpus."""
    if not bench.has("corpus"):
        return
    files = sorted({each.path for each in recordings_of(bench, "corpus")})
    files = [files[row] for row in np.random.default_rng(0).permutation(len(files))[: bench.size(EMBEDDED_FILES, 12)]]
    folder = bench.folder("estimate")
    write_lines(folder / "wav.scp", map(str, range(len(files))), map(str, files))
    hours, kinds = sum(map(stated_duration_s, files)) / 3600, ", ".join(sorted({file.suffix for file in files}))
    for system in EMBED_SHARES:
        _, seconds = bench.call(_embed, folder, files[0], system, cores=bench.cores, repeats=1)
        bench.result.rates.append(Rate(f"`embed`, `{system}`, from {kinds} files", hours, *seconds))


def training(bench):
    """Rates for 2,400 hours: the job of train-equal, on all cores."""
    if not bench.has(*NEEDS):
        return
    folder = bench.folder("train-estimate")
    arguments = *sources(bench, folder), bench.given["noise"], folder / "our.system"
    _, seconds = bench.call(_train, *arguments, cores=bench.cores, repeats=1)
    work = "`train`, with each hour once as it is and twice in noise"
    bench.result.rates.append(Rate(work, hours_in(recordings_of(bench, "corpus")), *seconds))


def _clocks():
    """The CPU time of this thread, of the other threads, and of the processes that have ended."""
    children, own = resource.getrusage(resource.RUSAGE_CHILDREN), time.thread_time()
    return np.array([own, time.process_time() - own, children.ru_utime + children.ru_stime])


def _embed(folder, first, name):
    """A first, single file takes the fixed part. With two workers, the calling thread does only the serial part."""
    system = samevoice.load(name)
    samevoice.embed(first, folder / "first.npz", system=system)

    def job():
        before = _clocks()
        with samevoice.workers(2):
            samevoice.embed(folder, folder / "all.npz", system=system, keep_going=True)
        serial, *parallel = _clocks() - before
        return before.sum(), serial, sum(parallel)

    return job


def _train(corpus, dev, noise, output):
    def job():
        events = []
        listener.set(lambda stage, done, total: events.append((stage, done < total, _clocks())))
        with samevoice.workers(2):
            samevoice.train(corpus, output, dev=dev, noise=noise, recipe=EQUAL_RECIPE)
        stages, running, clocks = zip(*events, strict=True)
        for stage in GROWING:
            assert any(each.startswith(stage) for each in stages), f"training has no stage {stage!r}"
        spent = np.diff([*clocks, _clocks()], axis=0)
        growing = np.array([stage.startswith(GROWING) for stage in stages])
        serial, threads, _ = spent[growing & running].sum(axis=0)
        parallel = threads + spent[growing, 2].sum()  # a stage's processes end just after its last step
        return _clocks().sum() - serial - parallel, serial, parallel

    return job
