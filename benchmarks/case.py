"""Does a case's calibration hold for other speakers who are really recorded as that case was?

python benchmarks/case.py POPULATION TEST NOISE [--system NAME]

One pair from TEST is the case. The calibration sees only that pair and POPULATION, never the noise folder.
"""

import argparse

import numpy as np

import samevoice
from samevoice.audio.decode import RATE, read_audio
from samevoice.degradation.channel import telephone
from samevoice.degradation.noise import add_noise
from samevoice.formats.corpus import read_corpus
from samevoice.training.matching import Speech
from samevoice.training.noise_bank import load_noises
from samevoice.training.population import fit_to_case
from samevoice.training.takes import make_takes

REFERENCE_S, PROBE_S = 20, 10


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("population", "test", "noise", "--system"):
        parser.add_argument(name)
    arguments = parser.parse_args()
    system, rng = samevoice.load(arguments.system), np.random.default_rng(0)
    takes, noises = make_takes(read_corpus(arguments.population)), load_noises(arguments.noise)
    recordings = read_corpus(arguments.test)
    audio = [read_audio(each.path, end_s=REFERENCE_S) for each in recordings]
    speakers, sessions, sexes = np.array([(each.speaker, each.session, each.sex) for each in recordings]).T
    same = speakers[:, None] == speakers
    pairs = np.nonzero((sexes[:, None] == sexes) & ~(same & (sessions[:, None] == sessions)))
    references = system.voiceprints([(samples, RATE) for samples in audio])
    conditions = {
        "crowd at 5 dB": lambda samples: add_noise(samples, noises["crowd"][0], 5, rng=rng),
        "machine at 10 dB, telephone": lambda samples: telephone(add_noise(samples, noises["ac"][0], 10, rng=rng)),
    }
    for title, degrade in conditions.items():
        degraded = [degrade(samples[: PROBE_S * RATE]) for samples in audio]
        probes, case = system.voiceprints([(samples, RATE) for samples in degraded]), (audio[0], degraded[-1])
        prints = system.voiceprints([(samples, RATE) for samples in case])
        matched = fit_to_case(system, prints, list(map(Speech.of, case)), takes, {}, 0)
        low, high = matched.intervals["cllr"]
        print(f"{title}: the report states Cllr {matched.system.validation.pooled.cllr:.3f} [{low:.3f} to {high:.3f}]")
        for name, each in (("fitted to the case", matched.system), ("as it comes", system)):
            metrics = samevoice.evaluate(each.llrs(each.enrol(references), each.enrol(probes), *pairs), same[pairs])
            counts = f"{metrics.n_target:,} and {metrics.n_nontarget:,} trials"
            print(f"  the System {name}: Cllr {metrics.cllr:.3f} (min {metrics.min_cllr:.3f}) on {counts}")


if __name__ == "__main__":
    main()
