"""Keeping only the things that a clip's neighbouring frames find too.

A reflection, a blur or a repeating pattern fools one pair of frames, but seldom three.
"""

import collections
import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from depth_motion.tasks.motion.objects.placement import Things
from depth_motion.tasks.motion.objects.scene import Mask
from depth_motion.tasks.motion.objects.segmentation import Outline

_OFFSETS = -2, -1, 1, 2  # In frames.
_CONFIRMATIONS, _OVERLAP = 2, 0.3


def lasting(frames: Iterable[Things | None]) -> Iterator[Things | None]:
    """None stands for a frame that was not searched, which neither confirms nor refutes."""
    reach, unknown = max(_OFFSETS), [None] * max(_OFFSETS)
    window = collections.deque[Things | None](maxlen=2 * reach + 1)
    for latest in itertools.chain(unknown, frames, unknown):
        window.append(latest)
        if len(window) == window.maxlen:
            masks = {k: own.moving for k in _OFFSETS if (own := window[reach + k])}
            yield (things := window[reach]) and things._replace(
                outlines=[own for own in things.outlines if _is_confirmed(own, masks)]
            )


def _is_confirmed(thing: Outline, masks: dict[int, Mask]) -> bool:
    pixels = np.argwhere(thing.mask) + [side.start for side in thing.window]
    flow, count = thing.flow[thing.mask][:, ::-1], 0
    for offset, mask in masks.items():
        there = np.rint(pixels + offset * flow).astype(int).clip(0, np.subtract(mask.shape, 1))
        count += mask[*there.T].mean() > _OVERLAP
    return count >= min(_CONFIRMATIONS, len(masks))
