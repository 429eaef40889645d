"""The paper's networks, and learned intrinsics."""

import jax
import numpy as np
import pytest
from safetensors.numpy import load_file

from depth_motion import UserError, methods
from depth_motion.backbones import pretrained
from depth_motion.methods.depth_and_motion.intrinsics import Intrinsics
from depth_motion.methods.depth_and_motion.paper.depth_network import RandomizedLayerNorm
from depth_motion.methods.depth_and_motion.paper.motion_network import keep_above_average
from tests.helpers import configure

KEY = jax.random.key(0)
PUBLISHED = {"resnet18": "timm/resnet18.tv_in1k", "dinov2": "facebook/dinov2-small"}


def count(tree):
    return sum(leaf.size for leaf in jax.tree.leaves(tree))


def paper_shapes(changes=()):
    method = methods.build(configure("kitti_paper", changes))
    return method, jax.eval_shape(lambda: method.init(KEY, 1))


def weights_file(kind):
    try:
        return pretrained.locate(PUBLISHED.get(kind, f"timm/{kind}.tv_in1k"))
    except UserError:
        pytest.skip("the Hugging Face hub cannot be reached")


def test_the_papers_networks_have_the_published_sizes():
    _, shapes = paper_shapes({"model.intrinsics": "learned"})
    assert count(shapes["depth"]) == 14_325_425
    assert count(shapes["motion"]) + count(shapes["intrinsics"]) == 44_180_049


def test_randomised_layer_norm():
    x = np.float32(np.random.default_rng(0).normal(3, 2, (2, 8, 8, 200)))
    variables = RandomizedLayerNorm().init(KEY, x)
    mean, variance = x.mean((1, 2), keepdims=True), x.var((1, 2), keepdims=True)
    plain = RandomizedLayerNorm().apply(variables, x)
    np.testing.assert_allclose(plain, (x - mean) / np.sqrt(variance + 1e-3), atol=1e-5)

    noisy = RandomizedLayerNorm(0.2, jax.random.split(KEY)).apply(variables, x)
    gain = noisy.std((1, 2), keepdims=True) / np.sqrt(variance)
    for noise in (
        -noisy.mean((1, 2), keepdims=True) / gain / mean,
        (gain**-2 - 1e-3) / variance - 1,
    ):
        assert abs(noise).max() <= 0.4 + 1e-3
        assert noise.std() == pytest.approx(0.2 * 0.88, rel=0.15)  # Truncation narrows a normal.


def test_auto_mask_has_a_threshold_for_each_sample():
    field = np.float32([[1, 3], [100, 300]]).reshape(2, 1, 2, 1) * np.ones(3)
    assert keep_above_average(field)[..., 0].ravel().tolist() == [0, 3, 0, 300]


def test_per_video_intrinsics_follow_the_video_and_the_flip():
    table = {"params": {"corrections": np.float32([[0, 0, 0, 0], [np.log(2), 0, 0.1, 0.1]])}}
    guess, video = np.float32([[100, 100, 50, 30]] * 3), np.array([0, 1, 1])
    result = Intrinsics("per_video", (61, 101)).apply(
        table, guess, None, video, np.array([0, 0, 1], bool)
    )
    np.testing.assert_allclose(
        result, [[100, 100, 50, 30], [200, 100, 60, 40], [200, 100, 40, 40]], 1e-5
    )


def test_the_papers_encoder_starts_from_imagenet():
    path = weights_file("resnet18")
    method, shapes = paper_shapes({"model.encoder.weights": str(path)})
    encoder, published = method.load_pretrained(shapes)["depth"]["encoder"], load_file(path)
    assert jax.tree.structure(encoder) == jax.tree.structure(shapes["depth"]["encoder"])
    kernel = encoder["layer4_1"]["conv2"]["kernel"].transpose(3, 2, 0, 1)
    np.testing.assert_array_equal(kernel, published["layer4.1.conv2.weight"])
