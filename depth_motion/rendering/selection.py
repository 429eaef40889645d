"""The selection layer of Xie, Girshick and Farhadi 2016."""

import math
from collections.abc import Callable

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
    # Each colour by itself: a gradient that sums over them is a slow reduction on a CPU.
    shifters = [shifter(colour, math.ceil(reach) + 1) for colour in jnp.unstack(left, axis=-1)]

    def shifted(read: Callable[[Array], Array], shift: Array) -> Float[Array, "n h w"]:
        whole = jnp.floor(shift).astype(jnp.int32)
        if not jnp.issubdtype(shifts.dtype, jnp.floating):
            return read(whole)
        return read(whole) + (shift - whole) * (read(whole + 1) - read(whole))

    @jax.checkpoint
    def terms(plane: Float[Array, "n low_h low_w"], shift: Array) -> list[Float[Array, "n h w"]]:
        # Interpolation keeps the planes' sum, so they need no normalising again.
        plane = stretch(plane, (height, width), filled)
        return [plane * shifted(read, shift) for read in shifters]

    right, _ = jax.lax.scan(
        lambda totals, inputs: (jax.tree.map(jnp.add, totals, terms(*inputs)), None),
        [jnp.zeros((n, height, width), left.dtype)] * len(shifters),
        (probabilities.swapaxes(0, 1), shifts),
    )
    return jnp.stack(right, -1)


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
