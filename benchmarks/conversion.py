"""Times 2D-to-3D conversion of 1080p frames, on random weights.

python -m benchmarks.conversion [--video=FILE]

It reports the network with the rendering alone, then a whole conversion from file to file.
"""

import argparse
import tempfile
import time
from pathlib import Path

import cv2
import jax
import numpy as np

from benchmarks import parse_with_config, peak_memory, random_predictor, seconds_per_call
from depth_motion.inference.conversion import Renderer
from depth_motion.inference.outputs import predict_files
from depth_motion.inference.temporal_smoothing import smooth_in_time
from depth_motion.tasks.contract import Options
from depth_motion.tasks.predictor import Predictor
from depth_motion.viewing import Viewing


def rate_in_memory(model: Predictor, image: np.ndarray) -> float:
    """Frames a second of the network with the rendering."""

    def convert() -> list[np.ndarray]:
        (frame,) = smooth_in_time([(image, 0.0, model.inverse_depth(image))])
        return Renderer(frame, Viewing(), model, pad=False).eyes

    return 1 / seconds_per_call(convert)[1]


def main() -> None:
    """Parses the flags and prints the report."""
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--video", type=Path, help="to convert from file to file")
    flags, config = parse_with_config(parser, "view_synthesis_kitti")
    model = random_predictor(config)
    image = cv2.resize(
        np.random.default_rng(0).integers(256, size=(270, 480, 3), dtype=np.uint8), (1920, 1080)
    )
    print(f"{flags.config} on {jax.devices()[0].device_kind}")
    print(f"in memory     {rate_in_memory(model, image):.1f} frames/s")
    if flags.video:
        from depth_motion.io.video import count_frames

        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            predict_files(model, flags.video, Path(folder), options=Options(["sbs"]))
            rate = (count_frames(flags.video) or 0) / (time.perf_counter() - start)
        print(f"file to file  {rate:.1f} frames/s")
    print(f"peak memory   {peak_memory():.2f} GiB")


if __name__ == "__main__":
    main()
