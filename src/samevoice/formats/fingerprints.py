"""An extractor's fingerprint is its embedding of a fixed signal. Systems, galleries and embedding files carry it."""

import numpy as np

from samevoice.arrays import Floats

#: Rounding differs between machines, so fingerprints of one extractor are alike, not equal.
SAME_COSINE = 0.99


def same_fingerprint(first: Floats, second: Floats) -> bool:
    if first.shape != second.shape:
        return False
    first, second = first.astype(np.float64), second.astype(np.float64)
    return bool(first @ second >= SAME_COSINE * np.linalg.norm(first) * np.linalg.norm(second))
