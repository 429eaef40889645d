"""How alike two sets of images are, by the measures of Fan, Ge and Fan."""

from functools import partial

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8
from scipy.spatial.distance import cdist

from depth_motion.ops import ssim

Greys = UInt8[np.ndarray, "n side side"]
Pairs = Float[np.ndarray, "n m"]

SIDE = 256
MEASURES = ("histogram", "cosine", "ssim")
# Neighbouring windows overlap so much that every fourth gives a set's mean to within 0.001.
_WINDOW_STRIDE = 4


def between(a: Greys, b: Greys) -> Float[np.ndarray, "3"]:
    """Each of MEASURES, averaged over all pairs of one image from each set."""
    return pairwise(a, b).mean((1, 2))


def within(a: Greys) -> Float[np.ndarray, "3"]:
    """The same over all pairs of different images in one set."""
    return pairwise(a, a)[:, ~np.eye(len(a), dtype=bool)].mean(1)


def pairwise(a: Greys, b: Greys, stride: int = _WINDOW_STRIDE) -> Float[np.ndarray, "3 n m"]:
    """Each of MEASURES, clipped to 0-1."""
    structural = _mean_ssim(a, b, stride)
    centred = (x - x.mean(1, keepdims=True) for x in (_histograms(a), _histograms(b)))
    return np.clip([_cosine(*centred), _cosine(_pixels(a), _pixels(b)), structural], 0, 1)


def other_measures(a: Greys, b: Greys) -> dict[str, float]:
    """The means of those that the paper only reviews. All but the last are distances."""
    h, g = _histograms(a)[:, None], _histograms(b)
    x, y = _pixels(a), _pixels(b)
    own, other = _areas(a)[:, None], _areas(b)
    measures = {
        "bhattacharyya": np.sqrt(np.maximum(1 - np.sqrt(h * g).sum(-1), 0)),
        "chi_square": np.where(h > 0, (h - g) ** 2 / np.maximum(h, 1e-12), 0).sum(-1),
        "euclidean": cdist(x, y, "euclidean"),
        "manhattan": cdist(x, y, "cityblock"),
        "shape": np.minimum(own, other) / np.maximum(own, other),
    }
    return {name: float(values.mean()) for name, values in measures.items()}


def _histograms(images: Greys) -> Float[np.ndarray, "n 256"]:
    return np.array([np.bincount(image.ravel(), minlength=256) / image.size for image in images])


def _pixels(images: Greys) -> Float[np.ndarray, "n pixels"]:
    return images.reshape(len(images), -1).astype(np.float32)


def _areas(images: Greys) -> Float[np.ndarray, " n"]:
    """Of what Otsu's threshold calls the foreground."""
    masks = (cv2.threshold(image, 0, 1, cv2.THRESH_OTSU)[1] for image in images)
    return np.array([max(int(mask.sum()), 1) for mask in masks])


def _cosine(x: Float[np.ndarray, "n k"], y: Float[np.ndarray, "m k"]) -> Pairs:
    """Two vectors of zeros count as identical."""
    own, other = np.linalg.norm(x, axis=1)[:, None], np.linalg.norm(y, axis=1)
    return np.where(own * other > 0, x @ y.T / np.maximum(own * other, 1e-30), own == other)


@partial(jax.jit, static_argnums=2)
def _mean_ssim(
    a: UInt8[Array, "n h w"], b: UInt8[Array, "m h w"], stride: int
) -> Float[Array, "n m"]:
    """In each window, one matrix product gives the covariances of all pairs."""
    side = len(ssim.GAUSSIAN)
    weights = np.outer(ssim.GAUSSIAN, ssim.GAUSSIAN).ravel()
    rows, columns = (np.arange((n - side) % stride // 2, n - side + 1, stride) for n in a.shape[1:])
    by_pixel = [jnp.moveaxis(x, 0, -1) for x in (a, b)]

    def moments(images: Array, top: Array) -> tuple[Array, Array, Array]:
        band = jax.lax.dynamic_slice_in_dim(images, top, side).swapaxes(0, 1) / 255
        windows = band[columns[:, None] + np.arange(side)].reshape(len(columns), side**2, -1)
        mean = jnp.einsum("k,wkn->wn", weights, windows, precision="highest")
        centred = (windows - mean[:, None]) * np.sqrt(weights)[:, None]
        return mean, jnp.square(centred).sum(1), centred

    def row(top: Array) -> Float[Array, "n m"]:
        (mean_a, var_a, own), (mean_b, var_b, other) = (moments(x, top) for x in by_pixel)
        covariance = jnp.einsum("wkn,wkm->wnm", own, other, precision="highest")
        variances = var_a[:, :, None] + var_b[:, None]
        similarity = ssim.structure(variances, variances - 2 * covariance)
        return (similarity * ssim.luminance(mean_a[:, :, None], mean_b[:, None])).mean(0)

    return jax.lax.map(row, rows).mean(0)
