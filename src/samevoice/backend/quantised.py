"""A matrix in a byte a value, for storing."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from samevoice.arrays import Floats, Ints


@dataclass(frozen=True)
class Quantised:
    codes: Ints
    #: The value of one step in each row.
    steps: Floats

    @classmethod
    def of(cls, matrix: Floats) -> Self:
        steps = np.maximum(np.abs(matrix).max(axis=1).astype(np.float32) / 127, np.float32(1e-30))
        return cls(np.rint(matrix / steps[:, None]).astype(np.int8), steps)

    def __len__(self) -> int:
        return len(self.codes)


def restored(matrix: Floats | Quantised) -> Floats:
    """`matrix` as float32."""
    return matrix.codes * matrix.steps[:, None] if isinstance(matrix, Quantised) else matrix.astype(np.float32)
