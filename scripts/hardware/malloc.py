"""Tuning glibc's allocator for networks on a CPU."""

import ctypes
import mmap
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# The names and values of glibc's malloc.h and mman.h.
_M_MXFAST = 1
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_MADV_HUGEPAGE = 14


def _ask_for_huge_pages(libc: ctypes.CDLL, blocks: int = 8, size: int = 2**29) -> None:
    """Mark the heap's next 4 GB, which take no memory until they are used. A refusal does no harm."""
    import resource

    if any(
        resource.getrlimit(kind)[0] != resource.RLIM_INFINITY for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)
    ):
        return  # some clusters limit addresses, not memory
    libc.malloc.restype = ctypes.c_void_p
    addresses = [address for _ in range(blocks) if (address := libc.malloc(size))]
    for address in addresses:
        libc.madvise(ctypes.c_void_p(address - address % mmap.PAGESIZE), ctypes.c_size_t(size), _MADV_HUGEPAGE)
    for address in addresses:
        libc.free(ctypes.c_void_p(address))


@contextmanager
def keep_freed_memory() -> Iterator[None]:
    """Have glibc reuse freed activations, where it would return them and fault every page in again."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.malloc_trim(0)  # what the threads that read the scans have left
    libc.mallopt(_M_MXFAST, 0)  # small freed blocks would keep large ones from merging
    libc.mallopt(_M_MMAP_THRESHOLD, 2**30)
    libc.mallopt(_M_TRIM_THRESHOLD, -1)
    _ask_for_huge_pages(libc)
    try:
        yield
    finally:  # the most that glibc would choose itself
        libc.mallopt(_M_MMAP_THRESHOLD, 2**25)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**26)
        libc.malloc_trim(0)
