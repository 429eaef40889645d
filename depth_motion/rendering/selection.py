"""The selection layer of Xie, Girshick and Farhadi 2016."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Real, UInt8

from depth_motion.ops.resize import Extent, stretch
from depth_motion.ops.shift import shifter

Image = Float[Array, "n h w 3"]
Planes = Float[Array, "n planes low_h low_w"]


def select(
    left: Image,
    probabilities: Planes,
    shifts: Real[Array, " planes"],
    reach: float,
    filled: Extent = None,
) -> Image:
    """The right view: the sum over planes of probability times `left` read at x + shift.

    Shifts are in the image's pixels, up to `reach` either way, and may be fractions. The planes
    are enlarged and applied one at a time, in the gradient too. A padded image has the height
    and width `filled`.
    """
    n, height, width, _ = left.shape
    shifted = shifter(jnp.moveaxis(left, -1, 1), math.ceil(reach) + 1)

    @jax.checkpoint
    def term(plane: Float[Array, "n low_h low_w"], shift: Array) -> Float[Array, "n 3 h w"]:
        # Interpolation keeps the planes' sum, so they need no normalising again.
        plane = stretch(plane, (height, width), filled)
        whole = jnp.floor(shift).astype(jnp.int32)
        colours = shifted(whole)
        if jnp.issubdtype(shifts.dtype, jnp.floating):
            colours += (shift - whole) * (shifted(whole + 1) - colours)
        return plane[:, None] * colours

    right, _ = jax.lax.scan(
        lambda total, inputs: (total + term(*inputs), None),
        jnp.zeros((n, 3, height, width), left.dtype),
        (probabilities.swapaxes(0, 1), shifts),
    )
    return jnp.moveaxis(right, 1, -1)


def select_bytes(
    left: UInt8[Array, "h w 3"],
    probabilities: Planes,
    shifts: Real[Array, " planes"],
    reach: float,
    filled: Extent = None,
) -> UInt8[Array, "h w 3"]:
    """`select` for one picture."""
    right = select(left[None].astype(jnp.float32), probabilities, shifts, reach, filled)[0]
    return jnp.rint(right).clip(0, 255).astype(jnp.uint8)


def expected_disparity(
    probabilities: Planes, shifts: Real[Array, " planes"]
) -> Float[Array, "n low_h low_w"]:
    """The mean shift. What the planes leave to an empty channel does not count."""
    return (probabilities * shifts[:, None, None]).sum(1) / (probabilities.sum(1) + 1e-12)
