"""Rendered streets with moving cars: a dataset that needs no download and has exact truth."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from pathlib import Path

from depth_motion.data.readers import raycast
from depth_motion.data.sources import SNIPPET, Frame, Request, Shot, Source

_TEST_SCENES = 16


def shots(
    scene: Callable[[int], raycast.Street], request: Request, downloads: Path
) -> Iterator[Shot]:
    """Short drives, each through its own street. No street is in two splits."""
    del downloads
    is_unseen, first = request.split != "train", _TEST_SCENES * (request.split == "val")
    for index in range(min(request.scenes, _TEST_SCENES) if is_unseen else request.scenes):
        street, times = scene(2 * (first + index) + is_unseen), SNIPPET if request.snippets else 1
        readers = [functools.partial(_render, request, street, time) for time in range(times)]
        yield Shot(f"{'val_' * bool(first)}street_{index}", [], readers, video="street")


def sample_street(seed: int = 1, size: tuple[int, int] = (128, 384)) -> Frame:
    """An "image" to try things on, with its "next_image", "right" view and "intrinsics"."""
    street = raycast.random_street(2 * seed + 1)  # Never one that is trained on.
    return {
        "image": raycast.render_image(street, 0, size),
        "next_image": raycast.render_image(street, 1, size),
        "right": raycast.render_image(dataclasses.replace(street, baseline=0.5), 0, size),
        "intrinsics": raycast.street_intrinsics(size),
    }


def _render(request: Request, street: raycast.Street, time: int) -> Frame:
    size = request.size or (128, 384)
    frame = {
        "image": raycast.render_image(street, time, size),
        "number": time,
        "intrinsics": raycast.street_intrinsics(size),
        "world_from_camera": street.world_from_camera(time),
        "travel": street.speed,
    }
    if "mask" in request.fields:
        frame["mask"] = raycast.render_truth(street, time, size)[1].any(-1)
    if request.truth and time == 0:
        frame["depth"], frame["object_motion"] = raycast.render_truth(street, time, size)
    return frame


SOURCES = {
    name: Source(
        functools.partial(shots, scene),
        help="Set --config.data.scenes above 0.",
        truths=("exact",),
        on_disk=False,
        splits=lambda request: ("train", "val", "test"),
    )
    for name, scene in (("street", raycast.random_street), ("busy_street", raycast.busy_street))
}
