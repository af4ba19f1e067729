"""samevoice beside its peers on the same work: `python -m benchmarks --help`."""

import os

# Before NumPy loads. Either variable keeps OpenBLAS from choosing the kernels that suit this processor.
for _name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(_name, None)
