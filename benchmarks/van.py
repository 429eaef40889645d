"""Scores and draws the van that drives ahead of the camera in KITTI's drive 0005.

python -m benchmarks.van WORKDIR [WORKDIR ...] --output=van.png

Each workdir was trained on KITTI raw, and gets two columns: depth and object motion.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

import depth_motion
from depth_motion import cli
from depth_motion.data import datasets
from depth_motion.data.pipeline import Example
from depth_motion.data.sources import Frame
from depth_motion.evaluation import report
from depth_motion.evaluation.protocols import PROTOCOLS
from depth_motion.inference.predictor import Predictor, enlarge
from depth_motion.io import images, pictures
from depth_motion.metrics import depth, motion

DRIVE = "2011_09_26_drive_0005_sync"
# Left, right, top and bottom inside the van, by frame. These boxes are model-labelled.
BOXES = {
    0: (316, 445, 175, 263),
    6: (309, 427, 161, 240),
    12: (298, 414, 167, 240),
    18: (295, 403, 172, 244),
    24: (314, 404, 176, 246),
    30: (348, 420, 171, 236),
    36: (399, 479, 163, 224),
    42: (479, 567, 172, 232),
    54: (722, 826, 164, 220),
    60: (853, 978, 161, 218),
}
_DRAWN = (6, 18, 30, 42)


def predict(predictor: Predictor) -> dict[int, tuple[Frame, Example]]:
    """The labelled frames with their predictions, by frame number."""
    frames = datasets.open_frames(predictor.config.data, "train", truth="lidar")
    found = {}
    for run in (run for run in frames.runs if run.shot == DRIVE):
        for number in BOXES.keys() & range(run.first_number, run.first_number + run.length - 1):
            index = run.start + number - run.first_number
            frame, following = frames[index], frames[index + 1]
            pair = {key: frame[key] for key in ("image", "intrinsics")}
            batch = [pair | {"next_image": following["image"]}]
            found[number] = frame, predictor.run(batch, predictor.config.eval.batch_size)[0]
    return found


def score(frame: Frame, result: Example, box: tuple[int, int, int, int]) -> list[float]:
    """AbsRel on the van's lidar points, and the shares of the box and of the frame that move."""
    truth, inside = frame["depth"], np.s_[box[2] : box[3], box[0] : box[1]]
    result, valid = enlarge(result, truth.shape), PROTOCOLS["kitti_eigen"].scored_pixels(truth)
    scaled = result["depth"] * depth.median_scale(result["depth"][valid], truth[valid])
    points = truth[inside]
    on_van = (points > 0) & (points < 1.2 * np.median(points[points > 0]))  # Not through windows.
    speed = float(np.linalg.norm(result["next_from_current"][:3, 3]))
    moving = motion.is_moving(result["object_motion"], speed)
    error = depth.depth_errors(scaled[inside][on_van], points[on_van])["abs_rel"]
    return [error, moving[inside].mean(), moving.mean()]


def draw(frame: Frame, result: Example, box: tuple[int, int, int, int]) -> list[images.Rgb]:
    """The image, depth and object motion, each with the van's outline."""
    scale = np.divide(frame["image"].shape[:2], frame["depth"].shape)[::-1]
    left, right, top, bottom = (np.repeat(scale, 2) * box).astype(int)
    tiles = report.picture_row(frame, result)[:3]
    return [cv2.rectangle(tile.copy(), (left, top), (right, bottom), (0, 255, 0)) for tile in tiles]


def main() -> None:
    """Parses the flags, prints the scores and writes the figure."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workdirs", nargs="+", type=Path)
    parser.add_argument("--output", type=Path, default=Path("van.png"))
    parser.add_argument("--no-photos", action="store_true", help="leave KITTI's own images out")
    flags = parser.parse_args()
    cli.quieten_libraries()
    titles: list[str] = []
    rows: list[list[images.Rgb]] = [[] for _ in _DRAWN]
    for workdir in flags.workdirs:
        found = predict(depth_motion.load(workdir))
        error, van, frame = np.mean([score(*found[n], BOXES[n]) for n in found], 0)
        print(
            f"{workdir}: van AbsRel {error:.3f}; moving: {van:.0%} of it, {frame:.0%} of the frame"
        )
        first = int(flags.no_photos or bool(titles))
        titles += ["image", f"{workdir.name}: depth", f"{workdir.name}: object motion"][first:]
        for row, number in zip(rows, _DRAWN, strict=True):
            row += draw(*found[number], BOXES[number])[first:]
    images.write_image(flags.output, pictures.grid(rows, titles, (128, 416)))


if __name__ == "__main__":
    main()
