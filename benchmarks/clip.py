"""Runs `reconstruct` on a clip with no calibration, and scores its files against any truth.

python -m benchmarks.clip CLIP [--tracking=KITTI_TRACKING] [--output=out] [--config.KEY=VALUE]

CLIP is a KITTI raw drive, a folder of 7-Scenes frames with poses and depth in or beside it, or a
folder under DAVIS's JPEGImages. Depth is median-scaled frame by frame, and "scale spread" is the
standard deviation of the logarithm of that scale.
"""

import argparse
import resource
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import depth_motion
from benchmarks.drive import path_error
from benchmarks.trajectory import true_poses
from depth_motion.cli import arguments, process
from depth_motion.data.readers import kitti_rig, kitti_tracks
from depth_motion.data.sources import Selection, read_mask
from depth_motion.io import depth as depth_files
from depth_motion.io import images, reconstruction
from depth_motion.tasks.depth.metrics import median_scale
from depth_motion.tasks.depth.protocols import PROTOCOLS
from depth_motion.tasks.depth.scoring import score_image
from depth_motion.tasks.motion import metrics
from depth_motion.tasks.motion.protocols import against_boxes
from depth_motion.tasks.protocol import Protocol

Load = Callable[[str, str], np.ndarray]  # A frame's array, from its name and the array's.


def depths(clip: Path, load: Load) -> Iterator[tuple[np.ndarray, np.ndarray, Protocol]]:
    """Ours, the true one, and how to compare them."""
    for scan in sorted(clip.glob("velodyne_points/data/*.bin")):
        own, rig = load(scan.stem, "depth"), kitti_rig.read_rig(clip.parent, "image_02")
        true = depth_files.read_lidar_depth(scan, rig.pixel_from_lidar, own.shape, True)
        yield own, true, PROTOCOLS["kitti_eigen"]
    for path in sorted(clip.glob("../*/*.depth.png")):
        steps = images.read_values(path)
        own = load(path.name.replace("depth.png", "color"), "depth")
        yield own, np.where(steps < 65535, steps / 1000, 0), Protocol("depth")


def depth_scores(clip: Path, load: Load) -> dict[str, float]:
    errors, scales = [], []
    for own, true, protocol in depths(clip, load):
        scores = score_image({"depth": true}, {"depth": own}, protocol, False)
        errors.append(scores["median_scaled"]["abs_rel"])
        scales.append(median_scale(own[true > 0], true[true > 0]))
    return {"AbsRel": np.mean(errors), "scale spread": np.log(scales).std()} if errors else {}


def box_scores(drive: Path, tracking: Path | None, load: Load) -> dict[str, float]:
    """As under the protocol `kitti_motion`."""
    rows = []
    for pair in kitti_tracks.pairs(Selection(drive, truth_root=tracking)).pairs:
        name, truth = pair.views[0].stem, pair.truth() | {"intrinsics": pair.intrinsics}
        result = {"depth": load(name, "depth"), "object_motion": load(name, "motion")}
        rows.append(
            against_boxes(images.read_image(pair.views[0]), truth, result)[0]["object_motion"]
        )
    return {k: metrics.Ratio(*np.sum([row[k] for row in rows], 0)).value for k in rows[0]}


def mask_scores(clip: Path, load: Load) -> dict[str, float]:
    """As under the protocol `davis`."""
    paths = sorted(clip.glob(f"../../../Annotations/{clip.parent.name}/{clip.name}/*.png"))[:-1]
    overlaps = [metrics.of_mask(load(p.stem, "motion").any(-1), read_mask(p)) for p in paths]
    return {"IoU": np.mean([own["iou"].value for own in overlaps])} if paths else {}


def main() -> None:
    """Parses the flags and prints the scores."""
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("clip", type=Path)
    parser.add_argument("--tracking", type=Path, help="labels, for a drive with no tracklets")
    parser.add_argument("--output", type=Path, default=Path("out"))
    flags, others = parser.parse_known_args()
    process.set_up()
    clip, is_drive = flags.clip.resolve(), (flags.clip / "oxts").is_dir()
    source, start = clip / "image_02/data" if is_drive else clip, time.monotonic()
    overrides = arguments.split_overrides(others)[0]
    facts = depth_motion.reconstruct(source, flags.output, overrides, frames=True)
    figures = {"seconds": time.monotonic() - start, "steps": facts["step"]}
    figures["peak GiB"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20

    def load(name: str, array: str) -> np.ndarray:
        return np.load(flags.output / f"{source.name}_frames/{name}_{array}.npy")

    path = reconstruction.read_kitti(flags.output / f"{source.name}_trajectory_kitti.txt")
    if poses := true_poses(clip, len(path)):
        figures["path, m"] = path_error(path[:, :3, 3], np.array(poses)[:, :3, 3])
    figures |= depth_scores(clip, load) | mask_scores(clip, load)
    figures |= box_scores(clip, flags.tracking, load) if is_drive else {}
    print(clip.name, *(f"{name} {value:.3f}" for name, value in figures.items()), sep="; ")


if __name__ == "__main__":
    main()
