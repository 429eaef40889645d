"""The fast operations against slow, obvious ones."""

import cv2
import jax
import numpy as np
import pytest
from jax import lax

from depth_motion.geometry.alignment import solve_positive_definite
from depth_motion.ops import conv, resize, ssim
from depth_motion.ops.guided import guided_upsample
from depth_motion.ops.sampling import sample_bilinear

pytestmark = pytest.mark.usefixtures("full_precision")


@pytest.fixture
def full_precision():
    with jax.default_matmul_precision("highest"):
        yield


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def assert_same_function(fast, plain, *arguments):
    def run(function):
        value, backward = jax.vjp(function, *arguments)
        return value, *backward(normal(9, *value.shape))

    actual, expected = jax.jit(lambda: (run(fast), run(plain)))()
    for a, b in zip(actual, expected, strict=True):
        np.testing.assert_allclose(a, b, atol=2e-5 * abs(b).max())


@pytest.mark.parametrize("padding", ["SAME", "SYMMETRIC", "VALID"])
@pytest.mark.parametrize(
    ("size", "stride", "height"),
    [(1, 1, 6), (1, 2, 7), (3, 1, 4), (3, 1, 9), (3, 2, 6), (3, 2, 16), (5, 2, 17), (7, 2, 20)],
)
def test_convolution_equals_lax(size, stride, height, padding):
    def plain(x, kernel):
        pads = [(size // 2,) * 2] * 2 if padding == "SYMMETRIC" else padding
        layout = ("NHWC", "HWIO", "NHWC")
        return lax.conv_general_dilated(x, kernel, (stride,) * 2, pads, dimension_numbers=layout)

    arguments = normal(0, 2, height, height + 3, 3), normal(1, size, size, 3, 5)
    assert_same_function(lambda x, k: conv.conv2d(x, k, stride, padding), plain, *arguments)


@pytest.mark.parametrize("height", [3, 6])
def test_transposed_convolution_sends_input_i_and_tap_k_to_2i_plus_k(height):
    def plain(x, kernel):
        out = jax.numpy.zeros((2, 2 * height + 1, 11, 4))
        for i, j in np.ndindex(3, 3):
            out = out.at[:, i : i + 2 * height : 2, j : j + 10 : 2].add(x @ kernel[i, j])
        return out[:, :-1, :-1]

    arguments = normal(0, 2, height, 5, 3), normal(1, 3, 3, 3, 4)
    assert_same_function(conv.conv_transpose2d, plain, *arguments)


@pytest.mark.parametrize(
    ("method", "flag"), [("linear", cv2.INTER_LINEAR), ("cubic", cv2.INTER_CUBIC)]
)
@pytest.mark.parametrize("size", [(11, 20), (5, 6)])
def test_resize_equals_opencv(method, flag, size):
    x = normal(0, 1, 7, 9, 3)
    expected = cv2.resize(x[0], size[::-1], interpolation=flag)
    np.testing.assert_allclose(resize.resize(x, size, method)[0], expected, atol=1e-4)


def test_resize_can_align_corners():
    resized = resize.resize(np.float32([[[0, 3]]]), (2, 4), align_corners=True)
    np.testing.assert_allclose(resized, [[[0, 1, 2, 3]] * 2], atol=1e-6)


def test_average_pool():
    x = normal(0, 2, 8, 12, 3)
    expected = x.reshape(2, 2, 4, 3, 4, 3).mean((2, 4))
    np.testing.assert_allclose(resize.average_pool(x, 4), expected, atol=1e-6)


def test_sampling_equals_map_coordinates():
    x, y = np.random.default_rng(0).uniform(0, [[[8]], [[6]]], (2, 2, 50)).astype(np.float32)

    def plain(image, x, y):
        return jax.vmap(lambda i, x, y: jax.scipy.ndimage.map_coordinates(i, [y, x], 1))(
            image, x, y
        )

    assert_same_function(sample_bilinear, plain, normal(1, 2, 7, 9), x, y)


def test_ssim_equals_its_definition():
    def plain(a, b):
        a, b = (
            jax.numpy.stack([x[:, i : i + 4, j : j + 5] for i, j in np.ndindex(3, 3)])
            for x in (a, b)
        )
        mean_a, mean_b = a.mean(0), b.mean(0)
        covariance = ((a - mean_a) * (b - mean_b)).mean(0)
        luminance = (2 * mean_a * mean_b + 1e-4) / (mean_a**2 + mean_b**2 + 1e-4)
        return luminance * (2 * covariance + 9e-4) / (a.var(0) + b.var(0) + 9e-4)

    a, b = np.random.default_rng(0).random((2, 2, 6, 7, 3), np.float32)
    assert_same_function(ssim.ssim, plain, a, b)


def test_small_systems():
    root, vector = normal(0, 5, 6, 20), normal(1, 5, 6)
    matrix = root @ root.swapaxes(1, 2)
    expected = np.linalg.solve(matrix, vector[..., None])[..., 0]
    np.testing.assert_allclose(solve_positive_definite(matrix, vector), expected, atol=1e-5)


def test_guided_upsampling_puts_a_step_on_the_images_edge_and_leaves_a_textured_plane_alone():
    image = np.random.default_rng(0).uniform(0.4, 0.5, (2, 32, 48, 3)).astype(np.float32)
    image[0, :, 22:] += 0.4
    step = np.where(np.arange(48) < 22, 1, 2) * np.ones((32, 1))
    truth = np.float32([step, np.linspace(1, 3, 32)[:, None] * np.ones(48)])
    coarse = resize.average_pool(truth, 4)
    guided, plain = jax.jit(guided_upsample)(coarse, image), resize.resize(coarse, (32, 48))
    assert np.diff(guided[0, :, 21:23]).min() > 0.6 > 4 * np.diff(plain[0, :, 21:23]).max()
    np.testing.assert_allclose(guided[1], plain[1], atol=1e-5)
