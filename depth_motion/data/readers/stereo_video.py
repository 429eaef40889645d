"""3D video or pictures, with both eyes packed into each frame."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from depth_motion.data import sources
from depth_motion.data.readers import footage
from depth_motion.data.sources import Frame, Request, Shot, Source
from depth_motion.errors import one_of
from depth_motion.io import images, media


def shots(request: Request, downloads: Path) -> Iterator[Shot]:
    """The clips of `footage`, thinned and unpacked. Those that are held out are the test split."""
    del downloads
    packing = one_of(images.PACKINGS, request.options["packing"], "data.packing")

    def unpack(frame: media.Frame) -> Frame:
        """Frames are resized later, so it does not matter whether the eyes are squeezed."""
        return dict(zip(("image", "right"), images.unpack(frame.image, packing), strict=True))

    clips = footage.find_clips(request.root)
    in_test_folders = footage.held_out(request.root, clips)
    for name, clip in clips.items():
        is_test = sources.is_listed(Path(name).stem, request.options["held_out"])
        if (is_test or name in in_test_folders) == (request.split == "test"):
            step = max(request.options["frame_step"], 1)
            kept = itertools.islice(footage.readers(clip, unpack), 0, None, step)
            yield Shot(name, list(clip.files), kept)


SOURCE = Source(
    shots,
    help=(
        "It should be a 3D video, or a folder of such videos or pictures. The test split is the "
        "videos and folders that config.data.held_out names."
    ),
    truths=("right_view",),
    options={"packing": "sbs", "held_out": "", "frame_step": 1},
    revision=footage.SOURCE.revision,
    published=False,
)
