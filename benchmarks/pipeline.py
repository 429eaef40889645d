"""Times the input pipeline on one core: reading, decoding, augmenting and batching.

python -m benchmarks.pipeline --config=kitti --config.data.root=KITTI_RAW
"""

import argparse
import resource
import time

import cv2

from benchmarks import parse_with_config
from depth_motion import methods
from depth_motion.data import datasets, pipeline

_SECONDS = 5


def main() -> None:
    """Parses the flags and prints the rate."""
    _, config = parse_with_config(argparse.ArgumentParser(description=__doc__, allow_abbrev=False))
    method, size = methods.build(config), config.train.batch_size
    examples = method.examples(datasets.open_frames(config.data, "train", method.fields))
    cv2.setNumThreads(1)
    batches = pipeline.batches(examples, size, config.seed, threads=0)
    next(batches)
    count, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < _SECONDS:
        next(batches)
        count += size
    print(f"{count / elapsed:.0f} examples/s from {len(examples)} examples")
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB")


if __name__ == "__main__":
    main()
