"""The small System with the confidence of a better one, for tests of what happens at high likelihood ratios."""

from dataclasses import replace

import samevoice

SCALE = 3


def bold(path):
    system = samevoice.load(path)
    plain = system.calibrator.calibration
    calibration = replace(plain, slopes=SCALE * plain.slopes, offsets=SCALE * plain.offsets)
    return replace(
        system,
        calibrator=replace(system.calibrator, calibration=calibration, bounds=(-12.0, 12.0), tails=(1.0, 1.0)),
        validation=replace(system.validation, llrs=SCALE * system.validation.llrs),
    )
