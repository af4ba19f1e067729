"""Numba, for the few loops that NumPy cannot do. It is slow to import, so modules that use it are imported on use."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba


def compiled(function: Callable[..., Any]) -> Any:
    # Sums may be reordered, which lets them use vector instructions.
    njit = partial(numba.njit, nogil=True, fastmath={"reassoc", "contract", "nsz"}, error_model="numpy")
    try:
        return njit(cache=True)(function)
    except RuntimeError:  # neither the installation nor the home folder is writable
        return njit()(function)
