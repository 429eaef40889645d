"""Fits glibc's allocator to XLA's CPU backend. With another C library, nothing is changed."""

import contextlib
import ctypes
import functools
import platform
from collections.abc import Iterator

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # From glibc's malloc.h.
_HOLE_SIZES = [2**bits for bits in range(20, 9, -2)]  # Smaller holes are found without a search.


def keep_freed_memory() -> None:
    """XLA's CPU backend allocates its scratch space anew for every call.

    By default glibc hands such large blocks back to the kernel, and faulting their pages in
    again can take as long as the arithmetic.
    """
    if libc := _glibc():
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)
        libc.mallopt(_M_ARENA_MAX, 1)  # Only the main arena can hold blocks over 64 MiB.


@contextlib.contextmanager
def holes_filled() -> Iterator[None]:
    """Holds the heap's free blocks, so that what is allocated inside comes from fresh space.

    Compiling leaves tens of thousands of them, and searching them slows a step by a sixth.
    """
    libc = _glibc()
    blocks = list(_take_holes(libc)) if libc else []
    try:
        yield
    finally:
        while libc and blocks:
            libc.free(blocks.pop())


def _take_holes(libc: ctypes.CDLL) -> Iterator[int]:
    import resource  # Windows has none.

    libc.malloc_trim(0)  # The kernel gets the holes' pages back, so holding them costs little.
    end = libc.sbrk(0)
    # A thread whose arena lies below the main one never passes the end.
    budget = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for size in _HOLE_SIZES:
        while budget > 0 and (block := libc.malloc(size)):
            yield block
            budget -= size
            if block + size > end:
                break


@functools.cache
def _glibc() -> ctypes.CDLL | None:
    if platform.libc_ver()[0] != "glibc":
        return None
    libc = ctypes.CDLL("libc.so.6")  # By name, to leave a preloaded allocator alone.
    libc.malloc.restype = libc.sbrk.restype = ctypes.c_void_p
    libc.malloc.argtypes = libc.malloc_trim.argtypes = [ctypes.c_size_t]
    libc.sbrk.argtypes, libc.free.argtypes = [ctypes.c_ssize_t], [ctypes.c_void_p]
    return libc
