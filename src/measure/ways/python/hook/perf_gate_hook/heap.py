"""Has glibc's malloc keep the memory that a call frees, as the frameworks' pools do on a GPU.

It otherwise returns the top of its heap to the system, and the next call pays a fault for each page. Whether a call's
temporaries lie at the top is luck. Every run of a side has the same luck, so no number of pairs would even it out.
"""

from __future__ import annotations

import ctypes
import os

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
NEVER = -1
# By default too, malloc takes blocks of up to this size from its heap, once it has freed one.
LARGEST_BLOCK = 32 << 20
# A program that is run with one of these is measured with its own settings.
SETTINGS = {"MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_", "GLIBC_TUNABLES"}


def keep_freed_memory() -> None:
    libc = ctypes.CDLL(None)
    if hasattr(libc, "mallopt") and SETTINGS.isdisjoint(os.environ):
        libc.mallopt(M_MMAP_THRESHOLD, LARGEST_BLOCK)
        libc.mallopt(M_TRIM_THRESHOLD, NEVER)
