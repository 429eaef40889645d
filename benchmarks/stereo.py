"""Times a matcher beside OpenCV's StereoSGBM with eight paths, on one pair, once warm.

python -m benchmarks.stereo --config=stereo_kitti [--left=L --right=R | --size=2964x2000]

The weights are random, which the time does not depend on. Without files, so are the pixels.
"""

import argparse
from pathlib import Path

import jax
import numpy as np

from benchmarks import parse_with_config, peak_memory, random_predictor, seconds_per_call
from depth_motion import settings
from depth_motion.geometry import block_matching
from depth_motion.io import images


def main() -> None:
    """Parses the flags and prints the report."""
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--left", type=Path)
    parser.add_argument("--right", type=Path)
    parser.add_argument("--size", default="1242x375")
    parser.add_argument("--disparities", type=int, default=128)
    parser.add_argument("--once", action="store_true", help="one cold call, for its peak memory")
    flags, config = parse_with_config(parser, "stereo_kitti")
    if flags.left:
        left, right = images.read_image(flags.left), images.read_image(flags.right)
    else:
        width, height = map(int, flags.size.split("x"))
        left = np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)
        right = np.roll(left, -flags.disparities // 2, 1)
    model = random_predictor(settings.override(config, {"stereo.disparities": flags.disparities}))
    print(f"{flags.config} on {jax.devices()[0].device_kind}")
    print(f"{left.shape[1]}x{left.shape[0]}, {flags.disparities} disparities")

    first, seconds = seconds_per_call(
        lambda: model.disparity(left, right, check=False), 0 if flags.once else 1
    )
    print(f"first call    {first:.1f} s\npeak memory   {peak_memory():.2f} GiB")
    if not flags.once:
        peer = block_matching.create_sgbm(flags.disparities)
        greys = images.to_grey(left), images.to_grey(right)
        _, peer_seconds = seconds_per_call(lambda: peer.compute(*greys))
        print(f"one pair      {seconds:.3f} s")
        print(f"StereoSGBM    {peer_seconds:.3f} s; ratio {seconds / peer_seconds:.1f}")


if __name__ == "__main__":
    main()
