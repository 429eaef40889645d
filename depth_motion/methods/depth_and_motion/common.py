"""What the default recipe and the paper's share.

A batch of B pairs is handled as n = 2B frames: every first frame, then every second frame.
"""

from collections.abc import Mapping

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Scalar, Shaped
from ml_collections import ConfigDict

from depth_motion.compatibility import When
from depth_motion.errors import UserError
from depth_motion.geometry.warp import Warp
from depth_motion.io import images, pictures
from depth_motion.methods.depth_and_motion.examples import ClipSpec
from depth_motion.ops.resize import resize
from depth_motion.ops.sampling import sample_bilinear

# Flat depth, or motion that throws most pixels out of view, can lower the loss and learn nothing.
FLOORS = {"depth_contrast": 0.05, "in_view_share": 0.3}
MAY_CHANGE = dict.fromkeys(("model.intrinsics", "model.object_motion"), When.FINE_TUNING)


def clip_spec(config: ConfigDict, extra_fields: list[str], outer_frames: bool) -> ClipSpec:
    """The examples that the config asks for."""
    data = config.data
    if data.height % 32 or data.width % 32:
        raise UserError(
            f"config.data.height and width must be multiples of 32, not {data.height} and "
            f"{data.width}. Images of any size are resized to them."
        )
    fields = (*(["intrinsics"] if config.model.intrinsics == "given" else []), *extra_fields)
    size = (data.height, data.width)
    options = (
        data.frame_gap,
        data.flip,
        data.colour_jitter,
        data.get("flow_ramp", 0),
        data.get("flow_zoom", 1.0),
        bool(data.poses) and data.name == "footage",
    )
    return ClipSpec(size, fields, outer_frames, *options)


def unpair(pairs: Shaped[Array, "b 2 *rest"]) -> Shaped[Array, "n *rest"]:
    """Puts pairs in this module's order."""
    return jnp.concatenate([pairs[:, 0], pairs[:, 1]])


def opposite(frames: Shaped[Array, "n *rest"]) -> Shaped[Array, "n *rest"]:
    """For each frame, the other frame of its pair."""
    return jnp.concatenate(jnp.split(frames, 2)[::-1])


def twice(per_pair: Shaped[Array, "b *rest"]) -> Shaped[Array, "n *rest"]:
    """Gives both frames their pair's value."""
    return jnp.concatenate([per_pair, per_pair])


def weighted(terms: Mapping[str, Scalar], weights: Mapping[str, float]) -> dict[str, Scalar]:
    """Leaves out terms of weight 0, which the compiler then never computes."""
    return {name: weights[name] * term for name, term in terms.items() if weights.get(name)}


def forward_pass(
    image: Float[Array, "n h w 3"],
    depth: Float[Array, "n low_h low_w"],
    pose: tuple[Float[Array, "n 3 3"], Float[Array, "n 3"]],
    residual: Float[Array, "n field_h field_w 3"],
    intrinsics: Float[Array, "n 4"],
) -> dict[str, Array]:
    """What a user's term sees under either recipe, at the image's size."""
    size = image.shape[1], image.shape[2]
    return {
        "image": image,
        "other_image": opposite(image),
        "depth": 1 / resize(1 / depth, size),
        "rotation": pose[0],
        "translation": pose[1],
        "object_motion": resize(residual, size),
        "intrinsics": intrinsics,
    }


def diagnostics(
    depth: Float[Array, "n h w"], warp: Warp, intrinsics: Float[Array, "n 4"]
) -> dict[str, Scalar]:
    """The values behind FLOORS, and the focal length in pixels."""
    return {
        "depth_contrast": jnp.log(depth).std((1, 2)).mean(),
        "in_view_share": warp.in_view.mean(),
        "focal_length": intrinsics[:, 0].mean(),
    }


def snapshot(
    frames: Float[Array, "n h w 3"],
    depth: Float[Array, "n low_h low_w"],
    translation: Float[Array, "n 3"],
    residual: Float[Array, "n field_h field_w 3"],
    warp: Warp,
) -> dict[str, Array]:
    """The first frame's arrays for `draw`. `warp` is at the size of `frames`."""
    return {
        "image": frames[0],
        "depth": depth[0],
        "translation": translation[0],
        "object_motion": residual[0],
        "warp": sample_bilinear(opposite(frames)[:1], warp.x[:1], warp.y[:1])[0],
    }


def draw(arrays: dict[str, np.ndarray]) -> dict[str, images.Rgb]:
    """TensorBoard's panels."""
    speed = float(np.linalg.norm(arrays["translation"]))
    return {
        "image": images.as_rgb(arrays["image"]),
        "depth": pictures.colour_depth(arrays["depth"]),
        "object_motion": pictures.colour_motion(arrays["object_motion"], speed),
        "warp": images.as_rgb(np.nan_to_num(arrays["warp"])),
    }
