"""Training examples of one moment: an image with its depth, or with the other eye's view."""

import dataclasses

import numpy as np

from depth_motion.data import transforms
from depth_motion.data.pipeline import Example
from depth_motion.data.prepared import Frames
from depth_motion.errors import UserError
from depth_motion.ops.resize import Size


@dataclasses.dataclass(frozen=True)
class StillSpec:
    """What an example holds beside its image, and how it is augmented."""

    size: Size  # Of the stored frames.
    target: str  # "depth" or "right".
    crop: Size = ()  # Of an example, if it is smaller.
    corner: Size = ()  # The top and left of that window, unless it is random.
    flip: bool = True
    zoom: float = 1.0  # Magnifies by up to this, and brings depth nearer by as much.
    rotation: float = 0.0  # Degrees either way.
    colour_jitter: float = 0.0

    def __post_init__(self) -> None:
        crop, corner = self.crop or self.size, self.corner or (0, 0)
        well_formed = len(crop) == len(corner) == 2 and min(crop) >= 1
        if not well_formed or (np.add(crop, corner) > self.size).any():
            raise UserError(f"config.data.crop, {crop} at {corner}, does not fit in {self.size}.")
        if self.zoom < 1:
            raise UserError(f"config.data.zoom must be at least 1; it is {self.zoom}.")


class Stills:
    """Every frame of a dataset."""

    def __init__(self, frames: Frames, spec: StillSpec) -> None:
        self._frames, self._spec = frames, spec

    def __len__(self) -> int:
        return len(self._frames.records)

    def __call__(self, index: int, rng: np.random.Generator) -> Example:
        """One example. Both views get the same window and colours; a mirror swaps them."""
        spec, stored = self._spec, self._frames[index]
        frame = {key: stored[key] for key in ("image", spec.target)}
        if spec.rotation:
            frame = transforms.rotate(frame, rng.uniform(-spec.rotation, spec.rotation))
        size, zoom = spec.crop or spec.size, rng.uniform(1, spec.zoom)
        window = np.rint(np.divide(size, zoom)).astype(int)
        corner = rng.integers(spec.size - window, endpoint=True)
        if spec.corner:  # A zoom keeps the window's centre.
            corner = spec.corner + (size - window) // 2
        flip = spec.flip and rng.random() < 0.5
        frame = transforms.crop_and_resize(frame, transforms.Crop(size, (*corner, *window), flip))
        if "depth" in frame:
            frame["depth"] = np.float32(frame["depth"] / zoom)
        if spec.colour_jitter:
            views = [key for key in ("image", "right") if key in frame]
            changed = transforms.colour_jitter([frame[k] for k in views], rng, spec.colour_jitter)
            frame |= zip(views, changed, strict=True)
        return frame


def blank_still(spec: StillSpec) -> Example:
    """An example of a black frame, made as real ones are."""
    black = np.zeros((*spec.size, 3), np.uint8)
    frame = {"image": black, "right": black, "depth": np.ones(spec.size, np.float32)}
    return Stills(Frames.of([frame]), spec)(0, np.random.default_rng(0))
