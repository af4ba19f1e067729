"""Stop glibc from handing each freed array back to the kernel, which then has to clear the pages for the next."""

import ctypes
import platform
from functools import cache

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
#: Where glibc's own adjustment ends. Dask turns that off, and a worker then takes half as long again over audio.
_LARGEST_KEPT_BYTES = 32 << 20


@cache
def keep_freed_memory() -> None:
    """This sets the whole process, so it is only for one that exists to do our work."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, _LARGEST_KEPT_BYTES)
        mallopt(_M_TRIM_THRESHOLD, 2 * _LARGEST_KEPT_BYTES)
