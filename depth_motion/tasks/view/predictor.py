"""The right view of an image of any size."""

from typing import Any

import jax
import numpy as np

from depth_motion.data.pipeline import Example
from depth_motion.io.images import Map, Rgb
from depth_motion.rendering import selection
from depth_motion.tasks.predictor import Picture, Predictor, over_batches, read
from depth_motion.tasks.processing import padded, resize_image, resize_map

_select = jax.jit(selection.select_bytes, static_argnums=3)


class ViewPredictor(Predictor):
    gives = "the right view from the left"

    @over_batches
    def right_view(self, image: Picture, *controls: float, **options: Any) -> Rgb:
        """The other eye's view at the image's own size. `synthesise` has the controls."""
        return self.synthesise(image, *controls, **options)["right"]

    @over_batches
    def synthesise(
        self,
        image: Picture,
        gain: float = 1.0,
        on_screen: float = 0.0,
        *,
        as_crop: bool = False,
        pad: bool = True,
    ) -> Example:
        """The "right" view, by default at the trained baseline, and the left one's "disparity".

        A disparity d, in the network's pixels, is drawn as gain * (d - on_screen). With `as_crop`,
        the image is one of the crops that the network trained on. Without `pad`, each size is
        compiled anew, which suits video.
        """
        image = read(image)
        small = image if as_crop else resize_image(image, self.size)
        (height, width), scale = image.shape[:2], image.shape[1] / small.shape[1]
        result = self.function(self.params, {"image": small[None]})  # Planes stay on the device.
        (shifts,), (disparity,) = jax.device_get((result["shifts"], result["disparity"]))
        shifts = (gain * (shifts - on_screen) * scale).clip(-width, width).astype(np.float32)
        image, filled = padded(image, pad)
        quarter = image.shape[1] // 4  # Two choices of reach, so few compilations.
        is_short = isinstance(shifts, np.ndarray) and np.abs(shifts).max() <= quarter
        reach = quarter if is_short else image.shape[1]
        right = jax.device_get(_select(image, result["probabilities"], shifts, reach, filled))
        disparity = resize_map(disparity * scale, (height, width))
        return {"disparity": disparity, "right": right[:height, :width]}

    @over_batches
    def view_disparity(self, image: Picture) -> Map:
        """The expected disparity, in the image's own pixels."""
        size = (image := read(image)).shape[:2]
        return resize_map(self.inverse_depth(image) * (size[1] / self.size[1]), size)

    @over_batches
    def inverse_depth(self, image: Picture) -> Map:
        """Up to a scale and a shift: the disparity, at about the network's own size."""
        example = {"image": resize_image(read(image), self.size)}
        return self.run_one(example, only="disparity")["disparity"]
