"""Backends side by side, each for its own columns of an embedding. Their scores add.

One PLDA over all the columns does worse: a network fits its training speakers far better than an i-vector does, and
PLDA would trust it accordingly.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from samevoice.arrays import Floats
from samevoice.backend.checks import as_rows
from samevoice.backend.model import WITHIN_SHARE, Backend


@dataclass(frozen=True)
class FusedBackend:
    """Its methods are those of `Backend`. Each part's factors stand side by side."""

    parts: tuple[Backend, ...]
    fingerprint: Floats | None = None

    @property
    def dim(self) -> int:
        return sum(part.dim or 0 for part in self.parts)

    def adapt(self, unlabelled: ArrayLike, *, within_share: float = WITHIN_SHARE) -> "FusedBackend":
        parts = (part.adapt(rows, within_share=within_share) for part, rows in split(self, unlabelled))
        return replace(self, parts=tuple(parts))

    def transform(self, vectors: ArrayLike) -> Floats:
        return np.hstack([part.transform(rows) for part, rows in split(self, vectors)])

    def score(self, references: ArrayLike, probes: ArrayLike, *, models: ArrayLike | None = None) -> Floats:
        return self.left(references, models) @ self.right(probes).T

    def left(self, references: ArrayLike, models: ArrayLike | None = None) -> Floats:
        return np.hstack([part.left(rows, models) for part, rows in split(self, references)])

    def right(self, probes: ArrayLike) -> Floats:
        return np.hstack([part.right(rows) for part, rows in split(self, probes)])

    def factors(self, vectors: ArrayLike) -> tuple[Floats, Floats]:
        left, right = zip(*(part.factors(rows) for part, rows in split(self, vectors)), strict=True)
        return np.hstack(left), np.hstack(right)

    @cached_property
    def factor_columns(self) -> list[slice]:
        """Where each part's factors stand."""
        return _runs([part.right(np.ones((1, part.dim or 0))).shape[1] for part in self.parts])


AnyBackend: TypeAlias = Backend | FusedBackend


def split(backend: AnyBackend, vectors: ArrayLike) -> Iterator[tuple[Backend, Floats]]:
    """Each part of `backend`, with its columns of `vectors`. A plain Backend is its own only part."""
    rows = as_rows(vectors, columns=backend.dim)
    if isinstance(backend, Backend):
        return iter([(backend, rows)])
    runs = _runs([part.dim or 0 for part in backend.parts])
    return zip(backend.parts, (rows[:, columns] for columns in runs), strict=True)


def scoring_name(backend: AnyBackend) -> str:
    if isinstance(backend, Backend):
        return "PLDA" if backend.plda else "cosine"
    return " and ".join(dict.fromkeys(map(scoring_name, backend.parts))) + " on each part"


def _runs(widths: list[int]) -> list[slice]:
    return [slice(end - width, end) for width, end in zip(widths, accumulate(widths), strict=True)]
