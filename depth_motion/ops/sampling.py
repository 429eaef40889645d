"""Bilinear sampling."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


@jax.vmap
def sample_bilinear(
    image: Float[Array, "n h w *c"], x: Float[Array, "n *points"], y: Float[Array, "n *points"]
) -> Float[Array, "n *points_then_c"]:
    """Reads each image at pixel coordinates in [0, w - 1] x [0, h - 1], integers being centres."""
    h, w, *channels = image.shape
    # Stopping one short of the border keeps all four neighbours inside the image.
    left = jnp.clip(x.astype(jnp.int32), 0, w - 2)
    top = jnp.clip(y.astype(jnp.int32), 0, h - 2)
    across, down = (part.reshape(x.shape + (1,) * len(channels)) for part in (x - left, y - top))
    pixels = image.reshape(h * w, *channels)

    def read(offset: int) -> Array:
        index = top * w + left + offset
        return pixels.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)

    def row(offset: int) -> Array:
        first = read(offset)
        return first + across * (read(offset + 1) - first)

    upper = row(0)
    return upper + down * (row(w) - upper)
