"""KITTI's odometry benchmark (Geiger et al. 2012): long drives with true poses."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from depth_motion import progress
from depth_motion.data import sources
from depth_motion.data.readers import kitti
from depth_motion.data.readers.kitti_splits import ODOMETRY_DRIVES, ODOMETRY_TEST
from depth_motion.data.sources import Frame, Lens, Request, Selection, Shot, Source
from depth_motion.errors import UserError, one_of
from depth_motion.io import calibration, images, reconstruction
from depth_motion.io.camera import Intrinsics

LEFT, RIGHT = "image_2", "image_3"
_HELP = (
    "Download the colour frames, the calibration and the poses from "
    "https://www.cvlibs.net/datasets/kitti/eval_odometry.php and unzip them there, as "
    "sequences/09/image_2/000000.png, sequences/09/calib.txt and poses/09.txt."
)


class Sequence(NamedTuple):
    """One of the benchmark's drives, of whose files any may be absent."""

    base: Path
    number: str

    @property
    def name(self) -> str:
        return f"sequences/{self.number}"

    @property
    def folder(self) -> Path:
        return self.base / self.name

    @property
    def truth(self) -> Path:
        """Its file of poses, which are those of the left grey camera."""
        return self.base / f"poses/{self.number}.txt"

    def pictures(self, camera: str = LEFT) -> dict[int, Path]:
        """By frame number."""
        return kitti.numbered(self.folder / camera, images.suffixes())

    def lens(self, camera: str = LEFT) -> tuple[Intrinsics, float]:
        """A colour camera's intrinsics, and the other one's x in metres."""
        path, keys = self.folder / "calib.txt", ("P2", "P3") if camera == LEFT else ("P3", "P2")
        own, other = (calibration.read_matrix(path, key, (3, 4)) for key in keys)
        baseline, _ = calibration.baseline_and_offset(own, other)
        return calibration.intrinsics_from_matrix(own, path), baseline


def read_path(path: Path) -> reconstruction.Poses:
    """A file of poses, all of which are known."""
    poses = reconstruction.read_kitti(path)
    if not len(poses) or not np.isfinite(poses).all():
        raise UserError(f"{path} should hold a pose for each frame, and none that is unknown.")
    rotations = poses[:, :3, :3]
    if abs(rotations @ rotations.mT - np.eye(3)).max() > 0.01 or np.linalg.det(rotations).min() < 0:
        raise UserError(f"{path} has a pose whose first three columns are no rotation.")
    return poses


def select(selection: Selection) -> tuple[str, list[Sequence]]:
    """The sequences with true poses that are named, or else are in the split; and their split."""
    found = {own.number: own for own in _find(selection.root) if own.truth.exists()}
    if not found:
        raise UserError(f"{selection.root} has no true poses. {_HELP}")
    numbers = selection.among(list(found))
    if not selection.names:
        is_test = one_of(("train", "test"), selection.split, "eval.split") == "test"
        numbers = [number for number in numbers if (number in ODOMETRY_TEST) == is_test]
    if not numbers:
        raise UserError(
            f"{selection.root} has no sequence of the {selection.split} split; the test is 09 and "
            f"10. --config.eval.sequences picks from {progress.some(list(found))}."
        )
    splits = {"test" if number in ODOMETRY_TEST else "train" for number in numbers}
    return splits.pop() if len(splits) == 1 else "all", [found[number] for number in numbers]


def shots(request: Request, downloads: Path) -> Iterator[Shot]:
    """Both colour cameras. Sequences 11 to 21 are the server's test, and are in no split."""
    del downloads
    for sequence in _find(request.root):
        number = sequence.number
        is_test = number in ODOMETRY_TEST or sources.is_listed(number, request.options["held_out"])
        if is_test != (request.split == "test"):
            continue
        for camera, other in ((LEFT, RIGHT), (RIGHT, LEFT)):
            if not (paths := sequence.pictures(camera)):
                continue
            watched = [*paths.values(), sequence.folder / "calib.txt"]
            watched += [sequence.truth] if "travel" in request.fields else []
            if "mask" in request.fields:
                watched += [sources.mask_path(request, path) for path in paths.values()]
            name, partner = (f"{sequence.name}/{own}" for own in (camera, other))
            readers = _readers(request, sequence, camera, paths)
            yield Shot(name, watched, readers, stereo_partner=partner, scene=number)


def _readers(
    request: Request, sequence: Sequence, camera: str, paths: dict[int, Path]
) -> list[functools.partial[Frame]]:
    """True poses are read only for a run that asks for the speed."""
    intrinsics, baseline = sequence.lens(camera)
    travels = np.empty(0)
    if "travel" in request.fields:
        steps = np.diff(read_path(sequence.truth)[:, :3, 3], axis=0)
        travels = np.linalg.norm(np.vstack([steps, steps[-1:]]), axis=-1)

    def known(number: int) -> Frame:
        travel = {"travel": float(travels[number])} if number < len(travels) else {}
        return {"intrinsics": intrinsics, "baseline": baseline} | travel

    read = functools.partial(kitti.read_training_frame, request)
    return [functools.partial(read, path, n, known(n)) for n, path in paths.items()]


def _find(root: Path) -> list[Sequence]:
    base = root / "dataset" if (root / "dataset").is_dir() else root
    return [Sequence(base, number) for number in ODOMETRY_DRIVES]


SOURCE = Source(
    shots,
    help=f"{_HELP} Sequences 00 to 08 train.",
    options={"held_out": ""},
    camera=Lens((370, 1226), 707.1),
)
