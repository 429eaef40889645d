"""The files about a clip as a whole: its path, its COLMAP model and a page that shows it."""

from collections.abc import Collection, Sequence

import numpy as np

from depth_motion.io import colmap, images, reconstruction, scene_page
from depth_motion.io.inputs import Item
from depth_motion.io.records import Facts
from depth_motion.io.sinks import Sink
from depth_motion.tasks.motion.clouds import Clouds
from depth_motion.tasks.motion.odometry import Tracked
from depth_motion.tasks.motion.shots import Shot


def write_trajectory(sink: Sink, path: Sequence[Tracked]) -> Facts:
    """Returns what the JSON file should say of it."""
    poses, times = np.array([x.world_from_camera for x in path]), [x.frame.time for x in path]
    reconstruction.write_tum(sink.whole("_trajectory_tum.txt"), times, poses)
    reconstruction.write_kitti(sink.whole("_trajectory_kitti.txt"), poses)
    sink.times |= {own.frame.name: own.frame.time for own in path}
    return {
        "cuts": [index for index, own in enumerate(path) if own.after_cut],
        "trajectory_units_per_depth_unit": [own.scale for own in path],
    }


def write_colmap(sink: Sink, item: Item, shots: Sequence[Shot]) -> None:
    """`sparse/N` for each shot that was reconstructed, and their undistorted frames in `images`."""
    folder, frames = sink.whole("_colmap"), item.frames()
    names = iter(colmap.image_names([f"{x.name}.jpg" for shot in shots for x in shot.frames]))
    (folder / "images").mkdir(parents=True)
    written = 0
    for shot in shots:
        found, kept = shot.found, []
        for is_placed, name, frame in zip(shot.is_placed, names, frames, strict=False):
            if is_placed:
                picture = found.camera.undistort(shot.bars.crop(frame.image))
                (folder / "images" / name).write_bytes(images.encode(picture))
                kept.append(name)
        if not kept:
            continue
        ids = [found.point_ids[i] for i in np.flatnonzero(shot.is_placed)]
        pixels = np.concatenate([found.pixels[i] for i in np.flatnonzero(shot.is_placed)])
        seen_in = np.repeat(np.arange(len(ids)), list(map(len, ids)))
        colmap.write_model(
            folder / f"sparse/{written}",
            intrinsics=np.array(found.camera.intrinsics),
            size=(found.camera.size[0], found.camera.size[1]),
            world_from_camera=found.world_from_camera[shot.is_placed],
            names=kept,
            points=found.points,
            colours=found.colours,
            errors=found.errors,
            observations=colmap.Observations(
                np.concatenate(ids), seen_in, found.camera.undistort_points(pixels)
            ),
        )
        written += 1


class SceneWriter:
    """A cloud and a page for each shot, since shots share no axes."""

    def __init__(
        self, sink: Sink, wanted: Collection[str], title: str, shots: Sequence[Shot]
    ) -> None:
        self._sink, self._wanted, self._title, self._shots = sink, wanted, title, shots
        self._clouds, self._count = Clouds(), 0

    def add(self, tracked: Tracked, has_next: bool) -> None:
        """Writes them at a shot's last frame."""
        self._clouds.add(tracked)
        if has_next:
            return
        clouds, number, self._clouds = self._clouds, self._count, Clouds()
        self._count += 1
        suffix, static = f"_{number}" if number else "", clouds.static()
        if "points" in self._wanted:
            reconstruction.write_ply(self._sink.whole(f"_points{suffix}.ply"), *static)
        if "scene" in self._wanted:
            scene_page.write_page(
                self._sink.whole(f"_scene{suffix}.html"),
                static=static,
                moving=clouds.moving(),
                world_from_camera=np.array(clouds.poses),
                times=clouds.times,
                intrinsics=tracked.result["intrinsics"],
                size=tracked.result["depth"].shape,
                title=self._title,
                caption=self._shots[number].describe() if self._shots else "",
            )
