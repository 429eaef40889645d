"""KITTI's tracked 3D boxes, from raw tracklets or tracking labels, and how their points move."""

import collections
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import cv2
import numpy as np
from jaxtyping import Bool, Float, Shaped

from depth_motion.data.readers.kitti_rig import Transform, rigid_transform
from depth_motion.errors import UserError
from depth_motion.io import calibration, files

Points = Float[np.ndarray, "points 3"]
Classes = Shaped[np.ndarray, " points"]  # Names such as "Car". Empty is outside every box.

_SLOWEST = 0.1  # Metres a frame, over which a point moves.
_MARGIN = 0.1  # Metres by which a box is widened.
_GROUND = 0.15  # The lowest metres of a box, which hold the road.
_REACH = 3  # Frames before and after, over which a velocity is taken.
_LABEL_WORDS = 17
_LABEL_FROM_UPRIGHT = np.array([[1, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1]])


class Box(NamedTuple):
    """Its origin is the middle of its floor, with x along it and z up."""

    camera_from_box: Transform
    size: Float[np.ndarray, "3"]  # Length, width and height.
    kind: str

    def holds(self, points: Points) -> Bool[np.ndarray, " points"]:
        """Of points in the camera's axes."""
        x, y, z = ((points - self.camera_from_box[:3, 3]) @ self.camera_from_box[:3, :3]).T
        length, width, height = self.size
        is_over = (abs(x) < length / 2 + _MARGIN) & (abs(y) < width / 2 + _MARGIN)
        return is_over & (z > _GROUND) & (z < height + _MARGIN)


Track = dict[int, Box]  # By frame number.


def read_tracklets(path: Path, camera_from_lidar: Transform) -> list[Track]:
    """A raw drive's tracklet_labels.xml, whose boxes are in the lidar's axes."""

    def numbers(item: ElementTree.Element, *tags: str) -> np.ndarray:
        return calibration.finite([{own.tag: own.text for own in item}[tag] for tag in tags])

    def track(item: ElementTree.Element) -> Track:
        first, size = int(numbers(item, "first_frame")[0]), numbers(item, "l", "w", "h")
        poses = (
            _placed(numbers(own, "rx", "ry", "rz"), numbers(own, "tx", "ty", "tz"))
            for own in item.iterfind("poses/item")
        )
        kind = (item.findtext("objectType") or "").strip() or "Misc"
        return {n: Box(camera_from_lidar @ pose, size, kind) for n, pose in enumerate(poses, first)}

    text = files.read_text(path)
    with files.reading(path, ElementTree.ParseError):
        if (tracklets := ElementTree.fromstring(text).find("tracklets")) is None:
            raise KeyError("tracklets")
        return [track(item) for item in tracklets.iterfind("item")]


def read_labels(path: Path, camera_from_rectified: Transform) -> list[Track]:
    """A tracking sequence's file in label_02, whose boxes are in the first grey camera's axes."""
    tracks: dict[str, Track] = collections.defaultdict(dict)
    for line in files.read_lines(path):
        if len(words := line.split()) < _LABEL_WORDS:
            raise UserError(f"{path} has a line with fewer than {_LABEL_WORDS} values: {line!r}")
        if words[2] != "DontCare":
            with files.reading(path):
                height, width, length, *place, heading = calibration.finite(words[10:_LABEL_WORDS])
                pose = _placed(np.array([0, heading, 0]), np.array(place)) @ _LABEL_FROM_UPRIGHT
                size = np.array([length, width, height])
                tracks[words[1]][int(words[0])] = Box(camera_from_rectified @ pose, size, words[2])
    return list(tracks.values())


def point_velocities(
    points: Points,
    tracks: Iterable[Track],
    number: int,
    world_from_camera: Callable[[int], Transform],
) -> tuple[Points, Classes]:
    """Each point's own motion in a frame, in the world's axes, and the class of its box."""
    velocities, classes = np.zeros_like(points), np.full(len(points), "", np.dtypes.StringDType())
    for track in (own for own in tracks if number in own):
        near = [n for n in track if abs(n - number) <= _REACH]
        first, last = min(near), max(near)
        start, end = (world_from_camera(n) @ track[n].camera_from_box[:, 3] for n in (first, last))
        inside, in_world = track[number].holds(points), (end - start)[:3] / max(last - first, 1)
        velocities[inside], classes[inside] = in_world, track[number].kind
    return velocities, classes


def moves(velocity: Points) -> Bool[np.ndarray, " points"]:
    """Truth and prediction are held to the same speed."""
    return np.linalg.norm(velocity, axis=-1) > _SLOWEST


def parts(velocity: Points, classes: Classes) -> dict[str, Bool[np.ndarray, " points"]]:
    """The static points, the moving ones and those of each class, by the name of their row."""
    moving, names = moves(velocity), sorted(set(classes.tolist()) - {""})
    by_class = {f"class_{name}": classes == name for name in names}
    return {"static_pixels": ~moving, "moving_pixels": moving} | by_class


def _placed(turn: Float[np.ndarray, "3"], place: Float[np.ndarray, "3"]) -> Transform:
    """KITTI turns its boxes about one axis only."""
    return rigid_transform(cv2.Rodrigues(turn)[0], place)
