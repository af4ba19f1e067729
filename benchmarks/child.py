"""The other end of `Bench.call`: set one job up, time it, and hand back its answer."""

import pickle
import sys
import time
from pathlib import Path

path = Path(sys.argv[1])
set_up, arguments, repeats = pickle.loads(path.read_bytes())
job, runs = set_up(*arguments), []
for _ in range(repeats):
    answer = None  # or two answers would count in the peak memory
    wall_s, cpu_s = time.perf_counter(), time.process_time()
    answer = job()
    runs.append((time.perf_counter() - wall_s, time.process_time() - cpu_s))
path.write_bytes(pickle.dumps((min(runs), answer)))
