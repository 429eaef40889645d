"""The files about a clip as a whole: its path, its COLMAP model and a page that shows it."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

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


def write_scene(
    sink: Sink,
    item: Item,
    clouds: Clouds,
    path: Sequence[Tracked],
    intrinsics: Float[np.ndarray, "4"],
    shots: Sequence[Shot],
) -> None:
    """Shots share no axes, so the page shows them all from where each began."""
    scene_page.write_page(
        sink.whole("_scene.html"),
        static=clouds.static(),
        moving=clouds.moving(),
        world_from_camera=np.array([own.world_from_camera for own in path]),
        times=[own.frame.time for own in path],
        intrinsics=intrinsics,
        size=(item.media.size[0], item.media.size[1]),
        title=item.path.name,
        caption="\n".join(shot.describe() for shot in shots),
    )
