"""Rows that training keeps on disk, so that its memory does not grow with the corpus."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from samevoice.arrays import Floats
from samevoice.parallel import spans

_SAMPLED_BYTES = 1 << 24


@dataclass(frozen=True)
class DiskRows:
    """A float16 matrix in a file. Reading copies rows out, so they do not stay in the process as mapped pages."""

    path: Path
    width: int

    @classmethod
    def write(cls, path: Path, width: int, blocks: Iterable[Floats]) -> Self:
        with path.open("wb") as file:
            for block in blocks:
                file.write(np.ascontiguousarray(block, np.float16).data)
        return cls(path, width)

    def __len__(self) -> int:
        return self.path.stat().st_size // (2 * self.width)

    def read(self, rows: slice) -> Floats:
        count, offset = (rows.stop - rows.start) * self.width, 2 * rows.start * self.width
        return np.fromfile(self.path, np.float16, count, offset=offset).reshape(-1, self.width)

    def sample(self, count: int) -> Floats:
        """At most `count` rows, evenly spaced, as float32."""
        step = -(-len(self) // count)
        blocks = spans(len(self), step * max(_SAMPLED_BYTES // (2 * step * self.width), 1))
        return np.concatenate([self.read(rows)[::step].astype(np.float32) for rows in blocks])
