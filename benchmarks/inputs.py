"""Inputs of any length for `benchmarks.commands`, made by repeating a little of KITTI."""

import dataclasses
import functools
import itertools
from pathlib import Path

import cv2
import numpy as np

from depth_motion.io import encoding, files, images

DRIVE_FRAMES, LIDAR_EVERY = 30, 6


@dataclasses.dataclass(frozen=True)
class Inputs:
    """Each method returns a path under `scratch`, and fills it when first asked."""

    drive: Path  # One of KITTI raw's.
    kitti2015: Path
    scratch: Path

    def raw(self, drives: int) -> Path:
        """KITTI raw as it is published, in PNG."""
        root = self.scratch / f"raw_{drives}"
        if not root.exists():
            for path in self.drive.parent.glob("calib_*.txt"):
                link(root / path.name, path)
            for number in range(drives):
                link(root / f"copy_{number}_sync", self._short_drive)
        return root

    def stereo_set(self, pairs: int) -> Path:
        """KITTI 2015, with ids that lie outside its test split."""
        root = self.scratch / f"stereo_{pairs}"
        if not root.exists():
            for number, truth in zip(range(pairs), itertools.cycle(self._truths), strict=False):
                for folder in ("image_2", "image_3", "disp_noc_0"):
                    original = truth.parent.with_name(folder) / truth.name
                    link(root / folder / f"{1000 + number}_10.png", original)
        return root

    def pictures(self, count: int, side: str = "image_2") -> Path:
        """PNG files, each of another size between half of KITTI's and the whole."""
        folder = self.scratch / f"{side}_{count}"
        if not folder.exists():
            folder.mkdir()
            shares = np.random.default_rng(0).uniform(0.5, 1, (count, 2))
            for number, truth in zip(range(count), itertools.cycle(self._truths), strict=False):
                image = images.read_image(truth.parent.with_name(side) / truth.name)
                height, width = (shares[number] * image.shape[:2]).astype(int)
                images.write_image(folder / f"{number}.png", image[-height:, :width])
        return folder

    def clip(self, frames: int) -> Path:
        """A 1280x720 video."""
        path = self.scratch / f"clip_{frames}.mp4"
        if not path.exists():
            originals = itertools.islice(itertools.cycle(self._frames("image_02")), frames)
            with encoding.write_video(path) as add:
                for number, original in enumerate(originals):
                    add(cv2.resize(images.read_image(original), (1280, 720)), number / 10)
        return path

    @functools.cached_property
    def _truths(self) -> list[Path]:
        return sorted(self.kitti2015.glob("**/disp_noc_0/*_10.png"))

    @functools.cached_property
    def _short_drive(self) -> Path:
        drive = self.scratch / "drive"
        for camera in ("image_02", "image_03"):
            (folder := drive / camera / "data").mkdir(parents=True)
            for path in self._frames(camera)[:DRIVE_FRAMES]:
                images.write_image(folder / f"{path.stem}.png", images.read_image(path))
        for number in range(0, DRIVE_FRAMES, LIDAR_EVERY):
            scan = f"velodyne_points/data/{number:010d}.bin"
            link(drive / scan, self.drive / scan)
        link(drive / "oxts", self.drive / "oxts")
        return drive

    def _frames(self, camera: str) -> list[Path]:
        return files.list_files(self.drive / camera / "data", images.suffixes())


def link(path: Path, target: Path) -> None:
    """Makes a symbolic link, and the folders above it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target.resolve())
