"""Many speaker models against a loop over scikit-learn's, and the E step against scikit-learn and plain NumPy.

python benchmarks/mixtures.py [--speakers 138] [--frames 10000]
"""

import argparse

import numpy as np
from metrics import timed
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from samevoice.mixtures.gmm import Gmm
from samevoice.mixtures.speaker_models import SpeakerModels


def random_gmm(size, dim, rng):
    return Gmm(rng.dirichlet(np.full(size, 5)), rng.normal(0, 0.7, (size, dim)), rng.uniform(0.3, 1, (size, dim)))


def as_scikit_learn(gmm):
    """In float32, which is its faster way."""
    peer = GaussianMixture(len(gmm.weights), covariance_type="diag")
    peer.weights_, peer.means_, peer.precisions_cholesky_ = (
        array.astype(np.float32) for array in (gmm.weights, gmm.means, gmm.variances**-0.5)
    )
    return peer


def speaker_models(n_speakers, n_frames, rng):
    print(f"{n_speakers} GMMs of 64 x 26 on {n_frames:,} frames, in probes of 1,000")
    mixtures = [random_gmm(64, 26, rng) for _ in range(n_speakers)]
    probes = np.array_split(rng.standard_normal((n_frames, 26), np.float32), max(n_frames // 1000, 1))
    models, peers = SpeakerModels.of(mixtures), list(map(as_scikit_learn, mixtures))
    ours, our_time = timed("samevoice", lambda: [models.frame_log_likelihoods(p).mean(axis=1) for p in probes], 5)
    theirs, their_time = timed("scikit-learn", lambda: [[peer.score(p) for peer in peers] for p in probes], 2)
    np.testing.assert_allclose(ours, theirs, atol=1e-3)
    print(f"The answers agree; samevoice is {their_time / our_time:.1f} times as fast.\n")


def plain_e_step(gmm, frames):
    sums = 0
    for block in np.array_split(frames, max(len(frames) // 2000, 1)):
        expanded = np.hstack([np.ones((len(block), 1), np.float32), block, block**2])
        posteriors = expanded @ gmm.coefficients.T
        posteriors -= posteriors.max(axis=1, keepdims=True)
        np.exp(posteriors, out=posteriors)
        posteriors /= posteriors.sum(axis=1, keepdims=True)
        sums = sums + posteriors.T @ expanded
    return sums


def peer_e_step(peer, frames):
    posteriors = peer.predict_proba(frames)
    return np.column_stack([posteriors.sum(axis=0), posteriors.T @ frames, posteriors.T @ frames**2])


def e_step(n_frames, rng):
    print(f"The E step of a GMM of 512 x 60 on {n_frames:,} frames")
    gmm, frames = random_gmm(512, 60, rng), rng.standard_normal((n_frames, 60), np.float32)
    ours, our_time = timed("samevoice", lambda: gmm.statistics(frames).sums, 5)
    for name, step, model in (("plain NumPy", plain_e_step, gmm), ("scikit-learn", peer_e_step, as_scikit_learn(gmm))):
        theirs, their_time = timed(name, lambda step=step, model=model: step(model, frames), 3)
        np.testing.assert_allclose(ours, theirs, atol=0.05, rtol=1e-3)
        print(f"The answers agree; samevoice is {their_time / our_time:.1f} times as fast.")
    print(f"samevoice takes {n_frames / our_time:,.0f} frames a second.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--speakers", type=int, default=138)
    parser.add_argument("--frames", type=int, default=10_000)
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    with threadpool_limits(1):
        speaker_models(arguments.speakers, arguments.frames, rng)
        e_step(5 * arguments.frames, rng)


if __name__ == "__main__":
    main()
