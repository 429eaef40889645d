"""Times structure from motion on clips, and scores the path where there is a true one.

python -m benchmarks.trajectory KITTI_RAW/2011_09_26/2011_09_26_drive_0013_sync CLIP ...

A clip is a video or a folder of frames. A KITTI drive is scored against OXTS, and a folder against
7-Scenes' `*.pose.txt` in it or in a folder beside it. The error is the RMS distance of the camera's
centres after a similarity fit. No calibration is given. The time includes decoding.
"""

import argparse
import resource
import time
from pathlib import Path

import numpy as np

from benchmarks.drive import path_error
from depth_motion.data.readers import kitti_rig
from depth_motion.geometry import structure_from_motion
from depth_motion.io import inputs


def true_poses(clip: Path, count: int) -> list[np.ndarray]:
    """Of the world from the camera, or none."""
    if (clip / "oxts").is_dir():
        rig = kitti_rig.read_rig(clip.parent, "image_02")
        return [kitti_rig.world_from_camera(clip, number, rig) for number in range(count)]
    paths = sorted(clip.glob("*.pose.txt")) or sorted(clip.glob("../*/*.pose.txt"))
    return [np.loadtxt(path) for path in paths] if len(paths) == count else []


def main() -> None:
    """Parses the flags and prints the figures and the verdict of each clip."""
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("clips", nargs="+", type=Path)
    for clip in parser.parse_args().clips:
        (item,) = inputs.list_items(
            clip / "image_02/data" if (clip / "oxts").is_dir() else clip, True
        )
        start = time.process_time()
        found = structure_from_motion.reconstruct(frame.image for frame in item.frames())
        centres = found.world_from_camera[:, :3, 3]
        figures = {
            "CPU seconds": time.process_time() - start,
            "peak GiB so far": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
            "focal length": found.camera.intrinsics[0],
            "k1": found.camera.distortion[0],
        }
        if centres.any() and (poses := true_poses(clip, len(centres))):
            figures["path, m"] = path_error(centres, np.array(poses)[:, :3, 3])
        print(clip, *(f"{name} {value:.3f}" for name, value in figures.items()), sep="; ")
        print(" ", found.verdict)


if __name__ == "__main__":
    main()
