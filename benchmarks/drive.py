"""Scores a workdir on KITTI drives as videos: depth with and without neighbours, and the path.

python -m benchmarks.drive runs/kitti KITTI_RAW/2011_09_26/2011_09_26_drive_0013_sync ...

Depth is scored as under `kitti_eigen`, on each frame that has a scan. The path's error is the RMS
distance from the OXTS positions after a similarity fit. Flicker is the mean change of log depth
from frame to frame, beyond its own steady trend.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

import depth_motion
from depth_motion.cli import process
from depth_motion.data.readers import kitti_rig
from depth_motion.io import depth as depth_files
from depth_motion.io import files, images
from depth_motion.io.camera import Camera
from depth_motion.io.media import Frame
from depth_motion.tasks.depth.protocols import PROTOCOLS
from depth_motion.tasks.depth.scoring import score_image
from depth_motion.tasks.motion.paths import fit_similarity
from depth_motion.tasks.motion.predictor import MotionPredictor


def path_error(predicted: np.ndarray, true: np.ndarray) -> float:
    """Of positions [n, 3], after Umeyama's fit."""
    fitted = fit_similarity(predicted, true)(predicted)
    return float(np.sqrt(np.square(fitted - true).sum(1).mean()))


def score(model: MotionPredictor, drive: Path) -> dict[str, float]:
    """The left colour camera's."""
    rig, paths = (
        kitti_rig.read_rig(drive.parent, "image_02"),
        files.list_files(drive / "image_02/data"),
    )

    def frames() -> Iterator[Frame]:
        return (
            Frame(images.read_image(p), n / 10, int(p.stem), p.stem) for n, p in enumerate(paths)
        )

    camera = Camera(tuple(rig.intrinsics.tolist())) if model.takes_intrinsics else None
    errors, positions, true, small = [], [], [], []
    for own in model.track(frames, camera):
        depth, frame = own.result["depth"], own.frame
        positions.append(own.world_from_camera[:3, 3])
        true.append(kitti_rig.world_from_camera(drive, frame.number, rig)[:3, 3])
        small.append(np.log(cv2.resize(depth, (104, 32), interpolation=cv2.INTER_AREA)))
        if (scan := drive / f"velodyne_points/data/{frame.name}.bin").exists():
            truth = {
                "depth": depth_files.read_lidar_depth(scan, rig.pixel_from_lidar, depth.shape, True)
            }
            both = ({"depth": x} for x in (model.depth(frame.image), depth))
            scores = (score_image(truth, x, PROTOCOLS["kitti_eigen"], False) for x in both)
            errors.append([x["median_scaled"]["abs_rel"] for x in scores])
    alone, with_neighbours = np.mean(errors, 0)
    return {
        "single image": alone,
        "video": with_neighbours,
        "path, m": path_error(np.array(positions), np.array(true)),
        "flicker": np.abs(np.diff(small, 2, axis=0)).mean(),
    }


def main() -> None:
    """Parses the flags and prints a line for each drive."""
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("workdir")
    parser.add_argument("drives", nargs="+", type=Path)
    flags = parser.parse_args()
    process.set_up()
    model = depth_motion.load(flags.workdir)
    assert isinstance(model, MotionPredictor)
    for drive in flags.drives:
        print(drive.name, *(f"{k} {v:.3f}" for k, v in score(model, drive).items()), sep="; ")


if __name__ == "__main__":
    main()
