import platform
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")

FRAGMENTED = """
import ctypes
from depth_motion import heap
heap.keep_freed_memory()
libc = heap._glibc()
blocks = [(libc.malloc(size), size) for size in range(5_000, 50_000, 45)]
for address, size in blocks:
    ctypes.memset(address, 7, size)
kept, holes = blocks[1::2], blocks[::2]
for address, _ in holes:
    libc.free(address)

def share_in_holes():
    fresh = [libc.malloc(4_000) for _ in range(2_000)]
    for address in fresh:
        libc.free(address)
    return sum(any(0 <= x - start < size for start, size in holes) for x in fresh) / len(fresh)
"""


def run(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr


def test_holes_are_out_of_use_inside_and_back_in_use_after():
    run(f"""{FRAGMENTED}
assert share_in_holes() > 0.5
with heap.holes_filled():
    assert share_in_holes() == 0
assert share_in_holes() > 0.1
assert all(ctypes.string_at(address, size) == bytes([7]) * size for address, size in kept)
""")


def test_filling_is_bounded_if_the_heaps_end_is_never_met():
    run(f"""{FRAGMENTED}
import resource
libc.sbrk = lambda _: 2**63
count = sum(1 for _ in heap._take_holes(libc))
assert 0 < count <= resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024 + 1
""")
