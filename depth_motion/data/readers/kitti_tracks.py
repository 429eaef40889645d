"""KITTI's recordings with tracked boxes: raw drives, and the tracking benchmark's sequences."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from jaxtyping import Float

from depth_motion import progress
from depth_motion.data.readers import kitti, kitti_boxes, kitti_rig
from depth_motion.data.readers.kitti_rig import Transform
from depth_motion.data.readers.kitti_splits import LEFT, TEST_DRIVES
from depth_motion.data.sources import Pair, Pairs, Selection
from depth_motion.errors import UserError, one_of
from depth_motion.io import calibration, files, images
from depth_motion.io import depth as depth_files

# The tracking sequences that are known to be whole raw drives, frame for frame.
_SEQUENCES = {"2011_09_26_drive_0005_sync": "0000", "2011_09_26_drive_0013_sync": "0003"}
# The tracking benchmark's names for the entries of a calibration, and the object benchmark's.
_ALIASES = {"R0_rect": "R_rect", "Tr_velo_to_cam": "Tr_velo_cam", "Tr_imu_to_velo": "Tr_imu_velo"}
_HELP = (
    "It takes raw drives with tracklet_labels.xml, oxts and velodyne_points; or the tracking "
    "benchmark's training/ with label_02, calib, oxts, velodyne and image_02."
)


@dataclasses.dataclass(frozen=True)
class Recording:
    """Of one colour camera. Frames are by number."""

    name: str
    pictures: dict[int, Path]
    scans: dict[int, Path]
    intrinsics: Float[np.ndarray, "4"]
    camera_from_lidar: Transform
    world_from_camera: Callable[[int], Transform]
    tracks: list[kitti_boxes.Track]

    def pairs(self) -> Iterator[Pair]:
        """Each frame that has a scan and a next frame."""
        for number in self.scans:
            if number in self.pictures and number + 1 in self.pictures:
                views = self.pictures[number], self.pictures[number + 1]
                truth = functools.partial(self.truth, number)
                yield Pair(self.name, views, truth, self.intrinsics, f"{self.name}/{LEFT}")

    def truth(self, number: int) -> dict[str, np.ndarray]:
        """The scan's "points" before the camera, their "velocity" in the next one's axes, the
        "classes" of their boxes, and which are "in_box"."""
        rotation, shift = self.camera_from_lidar[:3, :3], self.camera_from_lidar[:3, 3]
        points = depth_files.read_scan(self.scans[number]) @ rotation.T + shift
        points = points[points[:, 2] > 0]
        velocity, classes = kitti_boxes.point_velocities(
            points, self.tracks, number, self.world_from_camera
        )
        if classes.any():
            velocity = velocity @ self.world_from_camera(number + 1)[:3, :3]
        return {"points": points, "velocity": velocity, "classes": classes, "in_box": classes != ""}

    def parts(self, number: int, depth: depth_files.Depth, as_eigen: bool) -> dict[str, np.ndarray]:
        """Masks of a map of true depth. `as_eigen` undoes the quirks of `read_lidar_depth`."""
        rows, columns = np.nonzero(depth > 0)
        pixels = np.column_stack([columns, rows]) + as_eigen
        rays = np.column_stack([(pixels - self.intrinsics[2:]) / self.intrinsics[:2], rows * 0 + 1])
        forward = np.linalg.inv(self.camera_from_lidar)[0] if as_eigen else np.eye(4)[2]
        points = rays * ((depth[rows, columns] - forward[3]) / (rays @ forward[:3]))[:, None]
        found = kitti_boxes.point_velocities(points, self.tracks, number, self.world_from_camera)
        masks = {}
        for name, part in kitti_boxes.parts(*found).items():
            masks[name] = np.zeros(depth.shape, bool)
            masks[name][rows, columns] = part
        return masks


def pairs(selection: Selection) -> Pairs:
    """From whichever of the two layouts the root has."""
    drives = kitti.find_drives(selection.root)
    by_split = drives and drives != [selection.root] and not selection.names
    if drives:  # One that is named, or is the root, is scored whichever split it is in.
        drives = _in_split(drives, selection.split) if by_split else _named(drives, selection)
        dataset, found = "kitti_raw", [read_drive(own, selection.truth_root) for own in drives]
        splits = {"test" if own.name in TEST_DRIVES else "train" for own in found if own}
        split = splits.pop() if len(splits) == 1 else "all"
    else:
        dataset, split, folder = "kitti_tracking", "all", _tracking_folder(selection.root)
        names = [own.stem for own in folder.glob("image_02/*") if own.is_dir()] if folder else []
        found = [_sequence(folder, name) for name in selection.among(sorted(names)) if folder]
    if not (listed := [pair for own in found if own for pair in own.pairs()]):
        part = f"The {selection.split} split of " if by_split else ""
        raise UserError(f"{part}{selection.root} has no frame with a scan and boxes. {_HELP}")
    return Pairs(dataset, split, listed)


def _named(drives: list[Path], selection: Selection) -> list[Path]:
    """By their folders' names, or by their numbers alone."""
    names = {own: (own.name, own.name.removesuffix("_sync").rpartition("_")[2]) for own in drives}
    wanted = set(selection.among([name for both in names.values() for name in both]))
    return [own for own in drives if wanted.intersection(names[own])]


def _in_split(drives: list[Path], split: str) -> list[Path]:
    is_test = one_of(("train", "test"), split, "eval.split") == "test"
    return [own for own in drives if (own.name in TEST_DRIVES) == is_test]


def _tracking_folder(root: Path | None) -> Path | None:
    places = (root, root / "training") if root else ()
    return next((own for own in places if (own / "label_02").is_dir()), None)


def read_drive(drive: Path, truth_root: Path | None, camera: str = LEFT) -> Recording | None:
    """Tracking labels under the `truth_root` come before the drive's own tracklets."""
    folder, tracklets = _tracking_folder(truth_root), drive / "tracklet_labels.xml"
    labels = folder and folder / f"label_02/{_SEQUENCES.get(drive.name)}.txt"
    rig = kitti_rig.read_rig(drive.parent, camera)
    if labels and labels.exists():
        tracks = kitti_boxes.read_labels(labels, _shift(rig.camera_from_reference[:3, 3]))
    elif tracklets.exists():
        tracks = kitti_boxes.read_tracklets(tracklets, rig.camera_from_lidar)
    else:
        progress.notice(f"{drive.name} has no tracked boxes, and is left out of their scores.")
        return None
    return Recording(
        drive.name,
        kitti.numbered(drive / camera / "data", images.suffixes()),
        kitti.numbered(drive / "velodyne_points/data", (".bin",)),
        rig.intrinsics,
        rig.camera_from_lidar,
        functools.cache(lambda number: kitti_rig.world_from_camera(drive, number, rig)),
        tracks,
    )


def _sequence(folder: Path, name: str) -> Recording:
    path, oxts_path = folder / f"calib/{name}.txt", folder / f"oxts/{name}.txt"
    lines = (line.replace(":", " ").split() for line in files.read_lines(path))
    entries = {_ALIASES.get(key, key): values for key, *values in filter(None, lines)}

    def transform(key: str, columns: int = 4) -> Transform:
        matrix = np.eye(4)
        with files.reading(path):
            matrix[:3, :columns] = calibration.finite(entries[key]).reshape(3, columns)
        return matrix

    projection = transform("P2")[:3]
    intrinsics = calibration.intrinsics_from_matrix(projection, path)
    camera_from_rectified = _shift(np.linalg.solve(projection[:, :3], projection[:, 3]))
    camera_from_lidar = camera_from_rectified @ transform("R_rect", 3) @ transform("Tr_velo_cam")
    imu_from_camera = np.linalg.inv(camera_from_lidar @ transform("Tr_imu_velo"))
    oxts = files.read_lines(oxts_path)

    def world_from_camera(number: int) -> Transform:
        if number >= len(oxts):
            raise UserError(f"{oxts_path} has {len(oxts)} lines, so none for frame {number}.")
        with files.reading(oxts_path):
            values = calibration.finite(oxts[number].split())
            return kitti_rig.world_from_imu(values) @ imu_from_camera

    return Recording(
        name,
        kitti.numbered(folder / LEFT / name, images.suffixes()),
        kitti.numbered(folder / "velodyne" / name, (".bin",)),
        intrinsics,
        camera_from_lidar,
        world_from_camera,
        kitti_boxes.read_labels(folder / f"label_02/{name}.txt", camera_from_rectified),
    )


def _shift(by: Float[np.ndarray, "3"]) -> Transform:
    return kitti_rig.rigid_transform(np.eye(3), by)
