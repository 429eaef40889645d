"""Clips with masks of the moving things, laid out as DAVIS is (Perazzi et al. 2016)."""

import functools
import itertools
from pathlib import Path

import numpy as np

from depth_motion.data.sources import Pair, Pairs, Selection, read_mask
from depth_motion.errors import UserError
from depth_motion.io import files, images

_FRAMES, _MASKS = "JPEGImages", "Annotations"


def pairs(selection: Selection) -> Pairs:
    """Each frame that has a mask and a next frame. The root may be one clip's folder of frames."""
    folders = [own for own in files.folders(selection.root) if _FRAMES in own.parts]
    # Of a clip in several sizes, the benchmark's own comes last and wins.
    folders.sort(key=lambda own: own.parent.name == "480p")
    clips = {own.name: found for own in folders if (found := _pairs(own))}
    if not clips:
        raise UserError(
            f"{selection.root} has no clip with masks. It takes {_FRAMES}/480p/CLIP/00000.jpg "
            f"with {_MASKS}/480p/CLIP/00000.png."
        )
    names = selection.among(sorted(clips))
    return Pairs("davis", "all", [pair for name in names for pair in clips[name]])


def _pairs(clip: Path) -> list[Pair]:
    above = next(own for own in (clip, *clip.parents) if own.name == _FRAMES)
    masks = above.with_name(_MASKS) / clip.relative_to(above)
    return [
        Pair(clip.name, views, functools.partial(_truth, mask), video=str(clip))
        for views in itertools.pairwise(files.list_files(clip, images.suffixes()))
        if (mask := masks / f"{views[0].stem}.png").exists()
    ]


def _truth(path: Path) -> dict[str, np.ndarray]:
    return {"moving": read_mask(path)}
