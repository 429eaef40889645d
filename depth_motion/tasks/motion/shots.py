"""A clip divided at its cuts, with the bundle adjustment of each shot."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from depth_motion.io.bars import Bars
from depth_motion.io.camera import Camera
from depth_motion.io.media import Frame
from depth_motion.io.records import Facts
from depth_motion.tasks.depth.framing import Framing
from depth_motion.tasks.motion import odometry
from depth_motion.tasks.motion.odometry import Anchor, Tracked

if TYPE_CHECKING:
    from depth_motion.geometry.structure_from_motion import Reconstruction

# Of its distance from the centre, by which a lens may shift a corner and still pass for a pinhole.
# Under that, results keep the input's own pixels.
_MILD_DISTORTION = 0.06
_LEAST_RELIEF = 1.15  # The farthest static depth over the nearest.


class Shot(NamedTuple):
    """Frames between two cuts."""

    frames: list[Frame]  # Without their pictures.
    found: "Reconstruction"  # In the pixels between the bars.
    bars: Bars

    @property
    def camera(self) -> Camera | None:
        """As the dense results take it, in the whole picture. None if the adjustment failed."""
        own, bars = self.found.camera, self.bars
        if self.found.verdict.failure:
            return None
        corner = np.square(np.divide(own.intrinsics[2:], own.intrinsics[:2])).sum()
        is_mild = any(bars) or sum(map(abs, own.distortion)) * corner < _MILD_DISTORTION
        size = own.size[0] + sum(bars[:2]), own.size[1] + sum(bars[2:])
        intrinsics = tuple(np.add(own.intrinsics, bars.corner).tolist())
        return dataclasses.replace(
            own, intrinsics=intrinsics, size=size, distortion=() if is_mild else own.distortion
        )

    @property
    def is_placed(self) -> np.ndarray:
        """For each frame, whether its pose was measured."""
        verdict = self.found.verdict
        return ~np.isin(range(len(self.frames)), verdict.lost) & (not verdict.failure)

    @property
    def depth(self) -> str:
        """Where it comes from. Passing a flat scene and panning past a deep one look alike."""
        motion, (least, most) = self.found.verdict.motion, self.found.extents.T
        if motion != "travels":
            return "a guess" if motion == "unknown" else "from the prior alone"
        return "measured" if np.median(most - _LEAST_RELIEF * least) > 0 else "uncertain"

    def views(self) -> Iterator["View"]:
        is_placed, camera = np.append(self.is_placed, True), self.camera
        for index in range(len(self.frames)):
            yield View(self.found, index, camera, bool(is_placed[index : index + 2].all()))

    def facts(self) -> Facts:
        """The verdict, for the JSON file."""
        found, names = self.found, [frame.name for frame in self.frames]
        verdict = found.verdict._asdict() | {"lost": [names[i] for i in found.verdict.lost]}
        verdict = {
            k: None if isinstance(x, float) and math.isnan(x) else x for k, x in verdict.items()
        }
        lens = (
            {"intrinsics": self.camera.intrinsics, "distortion": found.camera.distortion}
            if self.camera
            else {}
        )
        extent = {"first": names[0], "last": names[-1], "points": len(found.points)}
        return extent | verdict | lens | {"depth": self.depth}

    def describe(self) -> str:
        """The same in words."""
        verdict, focal = self.found.verdict, self.found.camera.intrinsics[0]
        start = f"Frames {self.frames[0].name} to {self.frames[-1].name}:"
        if verdict.failure:
            return f"{start} FAILED, since {verdict.failure}. The path and the depth are guesses."
        motion = {
            "travels": f"the camera travels, with {verdict.parallax:.1f} degrees of parallax",
            "turns": "the camera only turns, so depth comes from the prior alone",
            "stands": "the camera stands still, so depth comes from the prior alone",
        }[verdict.motion]
        known = {
            "given": "as given",
            "observed": f"observed to {verdict.focal_spread:.1%}",
            "uncertain": "NOT observed, so largely a guess",
        }[verdict.focal]
        lost = f" Tracking was lost in {len(verdict.lost)} frames." if verdict.lost else ""
        if self.depth == "uncertain":
            motion += ", but the scene seems flat, so this may be a pan and depth is UNCERTAIN"
        error = f"Reprojection error {verdict.reprojection_error:.2f} px"
        return f"{start} {motion}. {error}. Focal length {focal:.0f} px, {known}.{lost}"


class View(NamedTuple):
    """One frame of a shot."""

    found: "Reconstruction"
    frame: int
    camera: Camera | None
    is_placed: bool  # It and the next frame.

    def anchor(self, framing: Framing) -> Anchor | None:
        found, index = self.found, self.frame
        if not (self.is_placed and self.camera):
            return None
        poses = found.world_from_camera[index : index + 2]
        pixels = found.pixels[index]
        if not self.camera.is_pinhole:
            pixels = self.camera.undistort_points(pixels)
        inside = (pixels[:, ::-1] + 0.5) / framing.picture * framing.inner
        places = (inside + framing.margins[::2]) / framing.network
        step = np.linalg.inv(poses[-1]) @ poses[0]
        return Anchor(step, places[:, ::-1], found.depths(index), found.extents[index])


def adjust_shots(frames: Iterable[Frame], camera: Camera | None, bars: Bars) -> list[Shot]:
    """Reads undistorted frames once. Without a `camera`, each shot finds its own."""
    from depth_motion.geometry import structure_from_motion  # Single images never wait for SciPy.

    given = camera and np.subtract(camera.intrinsics, bars.corner)
    pairs, shots = odometry.with_next(frames), []

    def pictures(first: tuple[Frame, np.ndarray | None], seen: list[Frame]) -> Iterator[np.ndarray]:
        for frame, following in itertools.chain([first], pairs):
            seen.append(without_picture(frame))
            yield np.ascontiguousarray(bars.crop(frame.image))
            if following is None:
                return

    for first in pairs:
        seen: list[Frame] = []
        shots.append(
            Shot(seen, structure_from_motion.reconstruct(pictures(first, seen), given), bars)
        )
    for shot in shots:
        print(shot.describe(), flush=True)
    return shots


def sparse_path(shots: Iterable[Shot]) -> Iterator[Tracked]:
    """The adjusted poses alone. Each shot starts where the one before it ended."""
    pose = np.eye(4)
    for number, shot in enumerate(shots):
        poses = pose @ shot.found.world_from_camera
        for index, (frame, pose) in enumerate(zip(shot.frames, poses, strict=True)):
            yield Tracked(frame, {}, pose, after_cut=number > 0 and index == 0)


def without_picture(frame: Frame) -> Frame:
    """So that a list of a clip's frames is small."""
    return frame._replace(image=frame.image[:0].copy())
