"""A user's own videos and folders of frames, with or without a calibration."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from depth_motion.data import sources
from depth_motion.data.sources import Frame, Request, Shot, Source
from depth_motion.errors import Unreadable
from depth_motion.io import camera_files, files, media, reconstruction
from depth_motion.io.bars import Bars
from depth_motion.io.camera import Camera
from depth_motion.io.media import Media


def shots(request: Request, downloads: Path) -> Iterator[Shot]:
    """One shot for each video file and for each folder of pictures under the root."""
    del downloads
    text = request.options["intrinsics"]
    camera = camera_files.read_camera(text, "config.data.intrinsics") if text else None
    clips = find_clips(request.root)
    of_poses, poses = [Path(own) for own in [request.options["poses"]] if own], np.zeros((0, 4, 4))
    if of_poses:  # They are those of the root itself, not of the clips in its folders.
        clips = {name: clip for name, clip in clips.items() if clip.path == request.root}
        poses = reconstruction.read_kitti(*of_poses)
    left_out = held_out(request.root, clips) if request.split == "train" else set()
    for name, clip in clips.items():
        if name in left_out:
            continue
        masks = [sources.mask_path(request, p) for p in clip.pictures if "mask" in request.fields]
        prepare = functools.partial(_as_pinhole, clip, camera, masks, poses)
        yield Shot(name, [*clip.files, *masks, *of_poses], readers(clip, prepare))


def find_clips(root: Path) -> dict[str, Media]:
    """By name. Our own outputs, workdirs, depth maps and masks are left out."""
    if root.is_file():
        return {root.name: Media.of(root)}
    folders = list(files.folders(root))
    workdirs = [f for f in folders if (f / "checkpoints").is_dir() and (f / "config.json").exists()]
    outside = [folder for folder in folders if not any(map(folder.is_relative_to, workdirs))]
    listings = {folder: media.listing(folder) for folder in outside}
    pictures = {p: kind for own in listings.values() for p, kind in own.items() if kind != "video"}
    photographs, clips = set(media.without_maps(root, pictures)), dict[str, Media]()
    for folder, own in listings.items():
        clips |= {str(path.relative_to(root)): Media(path) for path in own if own[path] == "video"}
        if frames := [path for path in own if path in photographs]:
            clips[str(folder.relative_to(root.parent))] = Media(folder, frames)
    return clips


def held_out(root: Path, clips: dict[str, Media]) -> set[str]:
    """Those in folders such as val/ and test/, if there is one named train/ too."""
    named = {name: sources.named_split(root, clip.path) for name, clip in clips.items()}
    return {name for name in named if named[name] == "test"} if "train" in named.values() else set()


def readers(clip: Media, prepare: Callable[[media.Frame], Frame]) -> Iterator[Callable[[], Frame]]:
    """A damaged frame, or the rest of a damaged video, is `Unreadable` when its turn comes."""

    def read(own: Callable[[], media.Frame]) -> Frame:
        if (frame := own()).is_damaged:
            raise Unreadable(f"frame {frame.number} of {clip.path} follows a lost packet")
        return prepare(frame) | {"number": frame.number}

    def fail(error: Unreadable) -> Frame:
        raise error

    try:
        yield from (functools.partial(read, own) for own in clip.readers())
    except Unreadable as error:
        yield functools.partial(fail, error)


def _as_pinhole(
    clip: Media,
    camera: Camera | None,
    masks: list[Path],
    poses: reconstruction.Poses,
    frame: media.Frame,
) -> Frame:
    """Without distortion or black bars."""
    image, known = frame.image, {}
    bars = clip.bars if not camera or camera.is_pinhole else Bars()
    if camera:
        camera.check(image.shape, clip.path)
        image = camera.undistort(image)
        known["intrinsics"] = np.float32(camera.intrinsics) - bars.corner
    if frame.number < len(poses) and np.isfinite(poses[frame.number]).all():
        known["world_from_camera"] = poses[frame.number]
    if masks:
        known["mask"] = bars.crop(sources.read_mask(masks[frame.number]))
    return known | {"image": np.ascontiguousarray(bars.crop(image))}


def _settle_intrinsics(request: Request, downloads: Path) -> str:
    """A run keeps the numbers themselves and the pictures' size, and so outlives the file."""
    clip = next(iter(find_clips(request.root).values()), None)
    source = "config.data.intrinsics"
    camera = camera_files.read_camera(
        request.options["intrinsics"], source, bool(clip and clip.is_grey)
    )
    if clip and not camera.size and (size := clip.size):
        camera.check(size, clip.path)
        camera = dataclasses.replace(camera, size=size)
    return str(camera)


SOURCE = Source(
    shots,
    help="It should be a video, or a folder of numbered frames or of videos.",
    options={"min_shift": 0.0, "intrinsics": "", "poses": ""},
    settlers={"intrinsics": _settle_intrinsics},
    # From revision 1 on: no bars, square pixels, tone mapping and deep pixels on their own scale.
    revision=lambda request: 1,
    unedited=True,
    published=False,
)
