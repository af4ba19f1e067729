"""All metrics on scores in memory, beside llreval; and, with --files, `evaluate` from files.

python benchmarks/metrics.py [--trials 10000000] [--files]
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from llreval.cllr import cllr, min_cllr
from llreval.pav_rocch import PAV, ROCCH
from scipy.special import logit

from samevoice.formats.trials import TrialList, read_trials, write_scores, write_trials
from samevoice.metrics.summary import evaluate
from samevoice.workflows.evaluate import evaluate_files

SPEAKERS, RECORDINGS = 1250, 120  # about the size of VoxCeleb1


def timed(name, work, repeats=1):
    """Print the best wall and CPU time of `work`, and return its result and that CPU time."""
    walls, cpus = [], []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        result = work()
        walls.append(time.perf_counter() - wall)
        cpus.append(time.process_time() - cpu)
    print(f"{name:<46}{min(walls):7.2f} s wall{min(cpus):7.2f} s CPU")
    return result, min(cpus)


def llreval_metrics(scores, labels, zero_or_one):
    fit = PAV(scores, zero_or_one)
    hull = ROCCH(fit)
    return hull.EER(), hull.Bayes_error_rate(logit(0.01)) / 0.01, min_cllr(fit), cllr(scores[labels], scores[~labels])


def in_memory(scores, labels):
    ours, our_time = timed("samevoice.evaluate", lambda: evaluate(scores, labels), 5)
    zero_or_one = labels.astype(int)
    theirs, their_time = timed("llreval", lambda: llreval_metrics(scores, labels, zero_or_one), 2)
    timed("one sort", lambda: np.sort(scores), 3)
    np.testing.assert_allclose([ours.eer_hull, ours.min_dcf, ours.min_cllr, ours.cllr], theirs, atol=1e-5)
    print(f"The answers agree; samevoice is {their_time / our_time:.1f} times as fast.")


def from_files(scores, labels, rng):
    ids = [
        f"id{speaker:05d}/session{take // 8:04d}/{take:05d}.wav" for speaker, take in np.ndindex(SPEAKERS, RECORDINGS)
    ]
    speakers = rng.integers(SPEAKERS, size=len(labels))
    others = np.where(labels, speakers, (speakers + rng.integers(1, SPEAKERS, size=len(labels))) % SPEAKERS)
    sides = np.array([speakers, others]) * RECORDINGS + rng.integers(RECORDINGS, size=(2, len(labels)))
    _, first, pair = np.unique(sides[0] * len(ids) + sides[1], return_index=True, return_inverse=True)
    scores, order = scores[first][pair].astype(np.float32), rng.permutation(len(labels))  # a pair has one score
    with tempfile.TemporaryDirectory() as folder:
        key, listed = Path(folder, "key"), Path(folder, "scores")
        write_trials(key, TrialList(ids, *sides, labels))
        timed("read the trial list", lambda: read_trials(key))
        timed("write the scores", lambda: write_scores(listed, TrialList(ids, *sides[:, order]), scores[order]))
        timed("evaluate a shuffled list against its key", lambda: evaluate_files(listed, key=key, resamples=0))
        timed("the same with intervals", lambda: evaluate_files(listed, key=key))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10_000_000)
    parser.add_argument("--files", action="store_true")
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    labels = rng.random(arguments.trials) < 0.5
    scores = rng.normal(np.where(labels, 4.5, -4.5), 3)  # true LLRs with an EER of 6.7%
    in_memory(scores, labels)
    if arguments.files:
        from_files(scores, labels, rng)


if __name__ == "__main__":
    main()
