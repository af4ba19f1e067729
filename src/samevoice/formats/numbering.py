"""Number the distinct texts in columns of millions of cells."""

from itertools import count

import numpy as np
import polars as pl

from samevoice.arrays import Ints
from samevoice.parallel import spans

#: Cells looked up at once, so that the intermediate arrays stay in the cache.
_BLOCK = 1 << 15


def number_ids(*columns: pl.Series) -> tuple[pl.Series, list[Ints]]:
    """The distinct texts of some columns in order of appearance, and each column as indices into them."""
    cells = pl.concat(columns)
    ids, codes = next(filter(None, (_by_hash(cells, seed) for seed in count(step=2))))
    return ids, np.split(codes, np.cumsum([len(column) for column in columns[:-1]], dtype=int))


def _by_hash(cells: pl.Series, seed: int) -> tuple[pl.Series, Ints] | None:
    """Grouping hashes is faster than grouping text. A second hash reveals a collision, and the answer is then None."""
    hashes = cells.hash(seed)
    first = hashes.arg_unique()
    ids, known = cells.gather(first), hashes.gather(first).to_numpy().view(np.int64)
    order, checks = known.argsort(), ids.hash(seed + 1).to_numpy()
    # A hash's low bits find most ids at once. The few that share their slot are searched for.
    slots = np.zeros(4 << len(known).bit_length(), np.int32)
    slots[known & (len(slots) - 1)] = np.arange(len(known))
    codes, rising = np.empty(len(cells), np.int32), known[order]
    for span in spans(len(cells), _BLOCK):
        wanted = hashes[span].to_numpy().view(np.int64)
        found = slots.take(wanted & (len(slots) - 1))
        missed = np.flatnonzero(known.take(found) != wanted)
        found[missed] = order[rising.searchsorted(wanted[missed])]
        if not np.array_equal(checks.take(found), cells[span].hash(seed + 1).to_numpy()):
            return None
        codes[span] = found
    return ids, codes
