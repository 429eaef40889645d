"""Bilinear sampling."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8


@jax.jit  # So that it is traced and differentiated once for each shape.
def sample_bilinear(
    image: Float[Array, "n h w *c"], x: Float[Array, "n *points"], y: Float[Array, "n *points"]
) -> Float[Array, "n *points_then_c"]:
    """Reads each image at pixel coordinates in [0, w - 1] x [0, h - 1], integers being centres."""
    n, h, w, *channels = image.shape
    # Stopping one short of the border keeps all four neighbours inside the image.
    left = jnp.clip(x.astype(jnp.int32), 0, w - 2)
    top = jnp.clip(y.astype(jnp.int32), 0, h - 2)
    across, down = (part.reshape(x.shape + (1,) * len(channels)) for part in (x - left, y - top))
    pixels = image.reshape(n * h * w, *channels)
    corner = (jax.lax.broadcasted_iota(jnp.int32, x.shape, 0) * h + top) * w + left

    def read(offset: int) -> Array:
        return pixels.at[corner + offset].get(mode="promise_in_bounds", wrap_negative_indices=False)

    def row(offset: int) -> Array:
        first = read(offset)
        return first + across * (read(offset + 1) - first)

    upper = row(0)
    return upper + down * (row(w) - upper)


def sample_rows(image: UInt8[Array, "h w 3"], x: Float[Array, "h w"]) -> UInt8[Array, "h w 3"]:
    """Reads each row of a picture at columns `x`, to a 256th of a pixel. Edges repeat."""
    height, width, _ = image.shape
    # One word a pixel makes it one read, and lets two colours share each multiplication.
    red, green, blue = (channel.astype(jnp.uint32) for channel in jnp.unstack(image, axis=-1))
    words = jax.lax.optimization_barrier((red | green << 8 | blue << 16).ravel())
    position = (256 * x.clip(0, width - 1) + 0.5).astype(jnp.int32)
    index, share = width * jnp.arange(height)[:, None] + (position >> 8), jnp.uint32(position & 255)
    first, second = (
        words.at[at].get(mode="promise_in_bounds", wrap_negative_indices=False)
        for at in (index, index + (share > 0))
    )

    def blend(mask: int) -> Array:
        halves = np.uint32((mask & 0x01010101) << 7)  # For rounding.
        total = (first & mask) * (256 - share) + (second & mask) * share + halves
        return total >> 8 & mask

    mixed = jax.lax.optimization_barrier(blend(0xFF00FF) | blend(0xFF00))
    return jnp.stack([(mixed >> bits).astype(jnp.uint8) for bits in (0, 8, 16)], -1)
