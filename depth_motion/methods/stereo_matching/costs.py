"""Matching costs. Entries whose match lies outside the right image hold any finite value."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, UInt32

from depth_motion.ops.shift import shifter, stack_shifts
from depth_motion.ops.windows import filter_same

Grey = Float[Array, "h w"]
Features = Float[Array, "h w c"]
# With the width last, every step of the later stages runs along memory.
Volume = Float[Array, "h d w"]

WINDOW = 9
CENSUS_BITS = WINDOW**2 - 1
_BLOCK = 32  # Left pixels that share one matrix product.


def correlation(left: Features, right: Features, count: int) -> Volume:
    """The dot product of each left feature with each of its candidates."""
    _, width, channels = left.shape
    blocks, span = -(-width // _BLOCK), -(-count // _BLOCK) + 1
    extra = blocks * _BLOCK - width

    def row(features: tuple[Array, Array]) -> Float[Array, "d w"]:
        own = jnp.pad(features[0], ((0, extra), (0, 0))).reshape(blocks, _BLOCK, channels)
        other = jnp.pad(features[1], (((span - 1) * _BLOCK, extra), (0, 0)))
        other = other.reshape(-1, _BLOCK, channels)
        windows = jnp.concatenate([other[i : i + blocks] for i in range(span)], 1)
        products = jnp.einsum("bic,bjc->bij", own, windows, preferred_element_type=jnp.float32)
        # The candidates of pixel i form a band that starts at column i; longer rows align it.
        band = jnp.pad(products.reshape(blocks, -1), ((0, 0), (0, _BLOCK)))
        last = (span - 1) * _BLOCK
        band = band.reshape(blocks * _BLOCK, -1)[:width, last - count + 1 : last + 1]
        return band.T[::-1]

    return lax.map(row, (left, right), batch_size=16)


def compared(
    compare: Callable[[Array, Array], Float[Array, " w"]],
    left: Features,
    right: Features,
    count: int,
) -> Volume:
    """Any function of two rows of features, a row and a disparity at a time to bound memory."""

    def row(features: tuple[Array, Array]) -> Float[Array, "d w"]:
        shifted = shifter(features[1].T, count)
        return lax.map(lambda d: compare(features[0], shifted(-d).T), jnp.arange(count))

    return lax.map(row, (left, right))


def squared_difference(left: Grey, right: Grey, count: int) -> Volume:
    """SSD, as a mean over the window."""
    return _window_mean(jnp.square(left[:, None] - stack_shifts(right, count)))


def normalised_correlation(left: Grey, right: Grey, count: int) -> Volume:
    """One minus the zero-mean NCC of the windows."""
    means = [_window_mean(image) for image in (left, right)]
    gains = [
        lax.rsqrt(jnp.maximum(_window_mean(image**2) - mean**2, 0) + 1e-5)
        for image, mean in zip((left, right), means, strict=True)
    ]
    product = _window_mean(left[:, None] * stack_shifts(right, count))
    covariance = product - means[0][:, None] * stack_shifts(means[1], count)
    return 1 - covariance * gains[0][:, None] * stack_shifts(gains[1], count)


def census(left: Grey, right: Grey, count: int) -> Volume:
    """The Hamming distance between the windows' signatures."""
    first, *rest = (
        lax.population_count(own[:, None] ^ stack_shifts(other, count))
        for own, other in zip(_signature(left), _signature(right), strict=True)
    )
    return sum(rest, first).astype(jnp.float32)


def _signature(image: Grey) -> list[UInt32[Array, "h w"]]:
    """One bit for each neighbour, set if it is darker than the centre."""
    height, width = image.shape
    padded = jnp.pad(image, WINDOW // 2, mode="edge")
    words = [jnp.zeros(image.shape, jnp.uint32)] * -(-(WINDOW**2) // 32)
    for bit, (y, x) in enumerate(np.ndindex(WINDOW, WINDOW)):
        darker = padded[y : y + height, x : x + width] < image
        words[bit // 32] |= darker.astype(jnp.uint32) << (bit % 32)
    return lax.optimization_barrier(words)


def _window_mean(x: Float[Array, "h *d w"]) -> Float[Array, "h *d w"]:
    return filter_same(x, np.full(WINDOW, 1 / WINDOW), (0, -1))
