"""Map a function over blocks of work: on threads, in helper processes, or on a Dask cluster.

Every matrix product is single-threaded, and results come back in the order of the blocks. So a sum
over them does not depend on how many workers there are, or where they run.
"""

from samevoice.parallel.distribution import cluster, distribute
from samevoice.parallel.threads import batches, chosen_workers, map_blocks, spans, worker_count, workers

__all__ = ["batches", "chosen_workers", "cluster", "distribute", "map_blocks", "spans", "worker_count", "workers"]
