"""The speed of the audio path, through the command, on a trial list and its recordings.

    python benchmarks/audio.py TRIALS AUDIO_FOLDER [--system NAME ...] [--weights CAMPLUS.onnx] [--workers 1 2]

With --weights it also times that network in a plain onnxruntime loop, on frames that are already computed.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from backend import SAMEVOICE, measure

from samevoice.audio.decode import read_audio, stated_duration_s
from samevoice.features.analysis import analyse
from samevoice.formats.audio_files import find_audio
from samevoice.training.recipe import load_recipe

LOOP_FILES = 100


def plain_loop(weights, paths):
    """Times real time on one thread."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, front_end = onnxruntime.InferenceSession(weights, options), load_recipe("campplus").front_end
    inputs = [analyse(read_audio(path), front_end).frames[None] for path in paths]
    start = time.perf_counter()
    for frames in inputs:
        session.run(None, {session.get_inputs()[0].name: frames})
    return sum(map(stated_duration_s, paths)) / (time.perf_counter() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("trials", type=lambda name: Path(name).resolve())
    parser.add_argument("audio", type=lambda name: Path(name).resolve())
    parser.add_argument("--system", nargs="+", default=["ivector", "compact"])
    parser.add_argument("--weights")
    parser.add_argument("--workers", nargs="+", default=["1", "2"])
    options = parser.parse_args()
    paths = list(find_audio([options.audio]).values())
    durations_s = np.array([stated_duration_s(path) for path in paths])
    minute_long = [paths[index] for index in np.argsort(np.abs(durations_s - 60))[:2]]
    print(f"{len(paths):,} recordings, {durations_s.sum() / 3600:.1f} h")
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder) / "work"
        work.mkdir()
        measure("imports alone", [sys.executable, "-c", "import numpy, scipy.linalg, av, onnxruntime"], work, 5)
        measure("--help", [*SAMEVOICE, "--help"], work, 5)
        for system in options.system:
            measure(
                f"{system}: compare, a minute each", [*SAMEVOICE, "compare", *minute_long, "--system", system], work, 5
            )
            for workers in options.workers:
                score = [*SAMEVOICE, "score", options.trials, "--audio", options.audio, "--keep-going", "-o", "scores"]
                wall = measure(
                    f"{system}: score, {workers} workers", [*score, "--system", system, "--workers", workers], work, 1
                )
                print(f"  {durations_s.sum() / wall:,.0f} times real time")
    if options.weights:
        some = [paths[index] for index in np.random.default_rng(0).permutation(len(paths))[:LOOP_FILES]]
        print(f"plain onnxruntime loop, 1 thread: {plain_loop(options.weights, some):,.0f} times real time")


if __name__ == "__main__":
    main()
