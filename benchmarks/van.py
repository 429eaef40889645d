"""Scores and draws the van that drives ahead of the camera in KITTI's drive 0005.

python -m benchmarks.van WORKDIR [WORKDIR ...] --output=van.png

Each workdir was trained on KITTI raw, and gets a row of depth and object motion.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

import depth_motion
from depth_motion.cli import process
from depth_motion.data import datasets
from depth_motion.data.pipeline import Example
from depth_motion.data.sources import Frame
from depth_motion.io import images, pictures
from depth_motion.tasks.depth import metrics as depth
from depth_motion.tasks.depth.protocols import PROTOCOLS
from depth_motion.tasks.depth.scoring import resize_depth
from depth_motion.tasks.motion import scoring as motion
from depth_motion.tasks.motion.scoring import draw
from depth_motion.tasks.predictor import Predictor
from depth_motion.tasks.processing import resize_map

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
DRAWN = (6, 24, 42)
TILE = (96, 312)
_FULL_SIZE = (375, 1242)


def predict(predictor: Predictor) -> dict[int, tuple[Frame, Example]]:
    """The labelled frames with their predictions, by frame number."""
    frames = datasets.open_frames(predictor.config.data, "train", truth="lidar")
    found = {}
    for run in (run for run in frames.segments if run.shot == DRIVE):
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
    predicted = resize_depth(result["depth"], truth.shape)
    valid = PROTOCOLS["kitti_eigen"].scored_pixels(truth)
    scaled = predicted * depth.median_scale(predicted[valid], truth[valid])
    points = truth[inside]
    on_van = (points > 0) & (points < 1.2 * np.median(points[points > 0]))  # Not through windows.
    speed = float(np.linalg.norm(result["next_from_current"][:3, 3]))
    moving = motion.is_moving(resize_map(result["object_motion"], truth.shape), speed)
    error = depth.depth_errors(scaled[inside][on_van], points[on_van])["abs_rel"]
    return [error, moving[inside].mean(), moving.mean()]


def figure(rows: dict[str, list[images.Rgb]]) -> images.Rgb:
    """Named rows of depth and object motion for the DRAWN frames, with the van outlined."""

    def outlined(tile: images.Rgb, number: int) -> images.Rgb:
        scale = np.repeat(np.divide(TILE, _FULL_SIZE)[::-1], 2)
        left, right, top, bottom = (scale * BOXES[number]).astype(int)
        tile = cv2.resize(tile, TILE[::-1])
        return cv2.rectangle(tile, (left, top), (right, bottom), (0, 255, 0))

    grid = []
    for name, tiles in rows.items():
        grid.append([outlined(tile, DRAWN[index // 2]) for index, tile in enumerate(tiles)])
        cv2.putText(grid[-1][1], name, (4, 16), cv2.FONT_HERSHEY_SIMPLEX, 0.55, (255, 255, 255))
    titles = [f"frame {n}: {kind}" for n in DRAWN for kind in ("depth", "object motion")]
    return pictures.grid(grid, titles, TILE)


def main() -> None:
    """Parses the flags, prints the scores and writes the figure."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workdirs", nargs="+", type=Path)
    parser.add_argument("--output", type=Path, default=Path("van.png"))
    flags = parser.parse_args()
    process.set_up()
    rows = {}
    for workdir in flags.workdirs:
        found = predict(depth_motion.load(workdir))
        error, van, frame = np.mean([score(*found[n], BOXES[n]) for n in found], 0)
        print(f"{workdir}: van AbsRel {error:.3f}; moving: {van:.0%} of it, {frame:.0%} of all")
        pictured = [draw(*found[n], metric=False) for n in DRAWN]
        rows[workdir.name] = [
            drawn[title] for drawn in pictured for title in ("depth", "object motion")
        ]
    images.write_image(flags.output, figure(rows))


if __name__ == "__main__":
    main()
