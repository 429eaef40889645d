"""The selection layer of Xie, Girshick and Farhadi 2016."""

import math
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Real, UInt8

from depth_motion.errors import UserError
from depth_motion.ops.platforms import by_platform
from depth_motion.ops.resize import Extent, resize, stretch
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

    Shifts are in the image's pixels, up to `reach` either way, and may be fractions. A padded
    image has the height and width `filled`. A longer shift is refused, or if traced gives NaN.
    """
    if isinstance(shifts, jax.core.Tracer):
        probabilities = jnp.where(jnp.abs(shifts).max() <= reach, probabilities, jnp.nan)
    elif (longest := np.abs(np.asarray(shifts)).max()) > reach:
        raise UserError(f"A shift of {longest:g} is beyond select's reach of {reach:g}.")
    in_turn = partial(_plane_by_plane, reach=reach, filled=filled)
    if filled is not None or jnp.issubdtype(shifts.dtype, jnp.floating):  # It may be of any size.
        return in_turn(left, probabilities, shifts)
    at_once = partial(_all_planes, reach=reach)
    return by_platform(left, probabilities, shifts, cpu=in_turn, default=at_once)


def _all_planes(left: Image, probabilities: Planes, shifts: Array, reach: float) -> Image:
    """For training on a GPU, where a loop of small kernels would leave it idle."""
    planes = jax.vmap(partial(resize, size=left.shape[1:3]))(probabilities)
    colours = (shifter(colour, math.ceil(reach)) for colour in jnp.unstack(left, axis=-1))
    return jnp.stack([(planes * jax.vmap(read, out_axes=1)(shifts)).sum(1) for read in colours], -1)


def _plane_by_plane(
    left: Image, probabilities: Planes, shifts: Array, reach: float, filled: Extent
) -> Image:
    """Enlarges and applies one plane at a time, in the gradient too."""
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
