"""Submissions to the stereo servers of KITTI and Middlebury."""

import re
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from depth_motion.errors import UserError
from depth_motion.io import depth, disparity, files, images
from depth_motion.tasks.contract import Server
from depth_motion.tasks.predictor import Predictor


def _kitti(
    cameras: tuple[str, str], within: str, model: Predictor, root: Path, folder: Path, name: str
) -> Iterator[Path]:
    base = root if root.name == "testing" else root / "testing"
    left, right = (base / camera for camera in cameras)
    pictures = files.list_files(left, images.suffixes()) if left.is_dir() else []
    if not (pictures := [path for path in pictures if path.stem.endswith("_10")]):
        raise UserError(f"{left} has no 000000_10.png. Set --config.data.root to the benchmark.")
    (folder / within).mkdir(exist_ok=True)
    for path in pictures:
        matched = model.disparity(path, right / path.name, check=False)
        depth.write_dense(folder / within / f"{path.stem}.png", matched["disparity"])
        yield path


def _middlebury(model: Predictor, root: Path, folder: Path, name: str) -> Iterator[Path]:
    """The kit's scenes of one resolution, with the seconds that each took."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", name) or name == "GT":
        raise UserError(f"The archive names the method, and {name!r} will not do. Try Ours.zip.")
    base = root / "MiddEval3" if (root / "MiddEval3").is_dir() else root
    letter = model.config.data.resolution[:1].upper()
    kits = [base / f"{split}{letter}" for split in ("training", "test")]
    if not (pictures := [path for kit in kits for path in sorted(kit.glob("*/im0.png"))]):
        raise UserError(
            f"{kits[0]} has no SCENE/im0.png. Set --config.data.root to MiddEval3, and "
            "--config.data.resolution to quarter, half or full."
        )
    for path in pictures:
        match = partial(
            model.disparity, *images.read_images(path, path.with_name("im1.png")), False
        )
        match()  # So that the time is without compiling.
        started = time.monotonic()
        matched, seconds = match()["disparity"], time.monotonic() - started
        (scene := folder / path.parent.relative_to(base)).mkdir(parents=True)
        disparity.write_pfm(scene / f"disp0{name}.pfm", matched.clip(0))
        (scene / f"time{name}.txt").write_text(f"{seconds:.3f}\n")
        yield path


SERVERS = {
    "kitti2012": Server(partial(_kitti, ("image_0", "image_1"), ""), (195,)),
    "kitti2015": Server(partial(_kitti, ("image_2", "image_3"), "disp_0"), (200,)),
    "middlebury": Server(_middlebury, (15, 30)),
}
