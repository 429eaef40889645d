"""A user's own videos and folders of frames, with no calibration."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path

from depth_motion.data import sources
from depth_motion.data.sources import Frame, Request, Shot, Source
from depth_motion.io import files, images, video


def shots(request: Request, downloads: Path) -> Iterator[Shot]:
    """One shot for each video file and for each folder of pictures under the root."""
    del downloads
    root = request.root
    if root.is_file():
        is_image = root.suffix.lower() in images.SUFFIXES
        readers = [functools.partial(_read, [root], [], 0)] if is_image else _video_readers(root)
        yield Shot(root.name, [root], readers)
        return
    for folder in files.folders(root):
        for path in files.list_files(folder, video.SUFFIXES):
            yield Shot(str(path.relative_to(root)), [path], _video_readers(path))
        paths = files.list_files(folder, images.SUFFIXES)
        masks = [sources.mask_path(request, path) for path in paths if "mask" in request.fields]
        if paths:
            readers = [functools.partial(_read, paths, masks, n) for n in range(len(paths))]
            yield Shot(str(folder.relative_to(root.parent)), paths + masks, readers)


def _read(paths: list[Path], masks: list[Path], number: int) -> Frame:
    frame = {"image": images.read_image(paths[number]), "number": number}
    return frame | ({"mask": sources.read_mask(masks[number])} if masks else {})


def _video_readers(path: Path) -> Iterator[Callable[[], Frame]]:
    for number, (image, _) in enumerate(video.read_video(path)):
        yield functools.partial(dict, image=image, number=number)


SOURCE = Source(
    shots,
    help="It should be a video, or a folder of numbered frames or of videos.",
    options={"min_shift": 0.0},
    unedited=True,
    published=False,
)
