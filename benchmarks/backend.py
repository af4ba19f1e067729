"""The back end beside Kaldi and a careful NumPy script, files to files, on synthetic embeddings.

    python benchmarks/backend.py WORK_FOLDER [--kaldi FOLDER_OF_PROGRAMS] [--scale 1] [--repeats 3] [--only asnorm|plda]

Each command is a fresh process, free to use every core, though Kaldi does best on one. The fastest run counts.
"""

import argparse
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

SAMEVOICE = [sys.executable, "-m", "samevoice"]
N_CONDITIONS = 55


def numpy_as_norm(trials, embeddings, cohort, output, top_n=300):
    """The peer: blocked float32 products and a partition in place, with nothing checked."""
    data, others = np.load(embeddings), np.load(cohort)["vectors"]
    vectors, row_of = data["vectors"], {name: row for row, name in enumerate(data["ids"].tolist())}
    for matrix in (vectors, others):
        matrix /= np.sqrt(np.einsum("ij,ij->i", matrix, matrix))[:, None]
    words = Path(trials).read_text().split()
    a, b = (np.array([row_of[name] for name in words[side::2]]) for side in (0, 1))
    mean, deviation, scores = np.empty(len(vectors)), np.empty(len(vectors)), np.empty(len(a))
    for at in range(0, len(vectors), 1024):
        block = vectors[at : at + 1024] @ others.T
        block.partition(-top_n, axis=1)
        mean[at : at + 1024], deviation[at : at + 1024] = block[:, -top_n:].mean(1), block[:, -top_n:].std(1)
    for at in range(0, len(a), 512):
        scores[at : at + 512] = np.vecdot(vectors[a[at : at + 512]], vectors[b[at : at + 512]])
    scores = 0.5 * ((scores - mean[a]) / deviation[a] + (scores - mean[b]) / deviation[b])
    lines = zip(words[::2], words[1::2], scores.tolist(), strict=True)
    Path(output).write_text("".join([f"{first} {second} {score:.6f}\n" for first, second, score in lines]))


def synthesise(path, n, dim, each, seed, *, conditions=False):
    """Write `n` embeddings, `each` to a speaker, and return their ids and speakers."""
    from samevoice.formats.embeddings import Embeddings, write_embeddings

    rng, speaker = np.random.default_rng(seed), np.arange(n) // each
    voices = rng.standard_normal((speaker[-1] + 1, dim), np.float32) * np.geomspace(1, 0.1, dim, dtype=np.float32)
    vectors = rng.standard_normal((n, dim), np.float32) + voices[speaker]
    condition = rng.integers(N_CONDITIONS, size=n)
    if conditions:
        vectors += 0.2 * np.random.default_rng(0).standard_normal((N_CONDITIONS, dim), np.float32)[condition]
    speakers = np.array([f"id{seed}{number:06}" for number in speaker])
    ids = np.array([f"{name}/recording/{row:07}.wav" for row, name in enumerate(speakers)])
    write_embeddings(path, Embeddings(ids, vectors, conditions=condition.astype(str) if conditions else None))
    return ids, speakers


def write_pairs(path, first, second):
    path.write_text("".join(f"{a} {b}\n" for a, b in zip(first.tolist(), second.tolist(), strict=True)))


def prepare(work, scale):
    rng = np.random.default_rng(0)
    ids, _ = synthesise(work / "test.npz", int(150_000 * scale), 256, 120, 1, conditions=True)
    synthesise(work / "cohort.npz", 6000, 256, 1, 2, conditions=True)
    n = int(580_000 * scale)
    write_pairs(work / "asnorm.trials", np.resize(ids.repeat(4), n), rng.choice(ids, n))
    ids, speakers = synthesise(work / "train.ark", int(100_000 * scale), 200, 20, 3)
    write_pairs(work / "utt2spk", ids, speakers)
    groups = zip(speakers[::20], ids.reshape(-1, 20), strict=True)
    (work / "spk2utt").write_text("".join(f"{name} {' '.join(group)}\n" for name, group in groups))
    ids, _ = synthesise(work / "test.ark", int(20_000 * scale), 200, 20, 4)
    write_pairs(work / "plda.trials", *rng.choice(ids, (2, int(1_000_000 * scale))))


def measure(name, command, work, repeats):
    """Print and return the wall time of the fastest run."""
    # An installed package has its bytecode, so keep that, even where the environment says not to.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(work.parent / "bytecode")}
    runs = []
    for _ in range(repeats):
        with (work / "log").open("w") as log:
            start = time.perf_counter()
            process = subprocess.Popen(command, cwd=work, env=environment, stdout=log, stderr=log)
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{name} failed:\n{(work / 'log').read_text()[-2000:]}")
        runs.append((time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024))
    wall, cpu, megabytes = min(runs)
    print(f"{name:<46}{wall:7.2f} s{cpu:8.2f} s of CPU{megabytes:7.0f} MB", flush=True)
    return wall


def scores_of(path):
    with path.open() as lines:
        return np.fromiter((line.rsplit(None, 1)[1] for line in lines), float)


def check_agreement(ours, theirs):
    gap = np.abs(scores_of(ours) - scores_of(theirs)).max()
    print(f"  largest difference in a score: {gap:.1e}")
    if gap > 1e-3:
        sys.exit("the answers differ")


def as_norm(work, run):
    files = ["asnorm.trials", "test.npz", "cohort.npz"]
    ours = [*SAMEVOICE, "score", files[0], "--embeddings", files[1], "--cohort", files[2]]
    peer = run("AS-norm, NumPy script", [sys.executable, Path(__file__).resolve(), "--peer", *files, "numpy.scores"])
    plain = run("AS-norm, samevoice", [*ours, "--top-n", "300", "-o", "as.scores"])
    print(f"  {peer / plain:.2f} times as fast")
    check_agreement(work / "as.scores", work / "numpy.scores")
    options = ["--norm", "quality", "--top-c", "200", "--top-n", "50", "-o", "quality.scores"]
    print(f"  {run('quality-matched AS-norm, samevoice', [*ours, *options]) / plain:.2f} times the time of AS-norm")


def plda(work, run, kaldi):
    def program(name):
        return shlex.quote(str(kaldi / name))

    # Kaldi's products are small: BLAS threads gain it nothing, and on a busy machine slow it a hundredfold.
    serial = ["env", "OPENBLAS_NUM_THREADS=1", "OMP_NUM_THREADS=1", "MKL_NUM_THREADS=1"]

    train = [*SAMEVOICE, "train", "--embeddings", "train.ark", "--speakers", "utt2spk", "-o", "our.backend"]
    score = [*SAMEVOICE, "score", "plda.trials", "--embeddings", "test.ark"]
    run("PLDA training with its held-out test, samevoice", train)
    training = run("PLDA training, samevoice", [*train, "--no-wccn", "--no-validate"])
    if kaldi:
        (work / "kaldi").mkdir(exist_ok=True)
        normalised = f"ark:{program('ivector-normalize-length')} ark:{{}} ark:- |"
        command = [*serial, kaldi / "ivector-compute-plda", "ark:spk2utt", normalised.format("train.ark"), "kaldi/plda"]
        print(f"  samevoice is {run('PLDA training, Kaldi', command) / training:.2f} times as fast")
        sides = [normalised.format("test.ark")] * 2
        peer = run(
            "PLDA trials, Kaldi",
            [*serial, kaldi / "ivector-plda-scoring", "kaldi/plda", *sides, "plda.trials", "k.scores"],
        )
        ours = run("PLDA trials with Kaldi's model, samevoice", [*score, "--kaldi", "kaldi", "-o", "imported.scores"])
        print(f"  {peer / ours:.2f} times as fast")
        check_agreement(work / "imported.scores", work / "k.scores")
    run("PLDA trials with our model, samevoice", [*score, "--system", "our.backend", "-o", "plda.scores"])
    if kaldi:
        correlation = np.corrcoef(scores_of(work / "plda.scores"), scores_of(work / "k.scores"))[0, 1]
        print(f"  correlation with the scores of Kaldi's model: {correlation:.4f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--kaldi", type=lambda name: Path(name).resolve())
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the embeddings and the trials")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=["asnorm", "plda"])
    options = parser.parse_args()
    work = options.work.resolve() / f"scale-{options.scale:g}"
    if not (work / "plda.trials").exists():
        work.mkdir(parents=True, exist_ok=True)
        # In a process of its own, since a child's peak memory starts from its parent's.
        subprocess.run([sys.executable, __file__, "--prepare", work, str(options.scale)], check=True)

    def run(name, command):
        return measure(name, command, work, options.repeats)

    if options.only != "plda":
        as_norm(work, run)
    if options.only != "asnorm":
        plda(work, run, options.kaldi)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--peer"]:
        numpy_as_norm(*sys.argv[2:])
    elif sys.argv[1:2] == ["--prepare"]:
        prepare(Path(sys.argv[2]), float(sys.argv[3]))
    else:
        main()
