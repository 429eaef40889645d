import jax
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from depth_motion import UserError
from depth_motion.backbones import dinov2, encoders, pretrained
from depth_motion.backbones.layers import standardise_imagenet
from depth_motion.backbones.resnet import ARCHITECTURES, ResNet
from depth_motion.methods import batch_norm
from depth_motion.methods.view_synthesis.deep3d import Trunk
from tests.helpers import FIXTURES

KEY = jax.random.key(0)
PUBLISHED = {"resnet18": "timm/resnet18.tv_in1k", "dinov2": "facebook/dinov2-small"}
# 70x112 needs no resizing at 14 pixels a token, and has odd sides in ResNet's later stages.
PATTERN = np.float32(0.5 + 0.5 * np.sin(np.arange(70 * 112 * 3) ** 1.1)).reshape(1, 70, 112, 3)


def weights_file(kind):
    try:
        return pretrained.locate(PUBLISHED.get(kind, f"timm/{kind}.tv_in1k"))
    except UserError:
        pytest.skip("the Hugging Face hub cannot be reached")


def encoder_and_shapes(kind, **options):
    encoder = encoders.Encoder(kind, pixels_per_token=14, **options)
    return encoder, jax.eval_shape(encoder.init, KEY, PATTERN)["params"]


@pytest.mark.parametrize("kind", PUBLISHED)
def test_imported_encoders_give_the_publishers_activations(kind):
    encoder, shapes = encoder_and_shapes(kind, layers=(12,))
    params = encoders.import_encoder(kind, str(weights_file(kind)), shapes)
    with jax.default_matmul_precision("highest"):
        actual = jax.jit(encoder.apply)({"params": params}, PATTERN)[-1][0, ..., :32]
    expected = np.load(FIXTURES / "publisher_activations.npz")[kind]
    np.testing.assert_allclose(actual, expected, atol=1e-3 * abs(expected).max())


def test_attention_and_its_gradient_equal_the_librarys():
    def library(qkv):
        return jax.nn.dot_product_attention(*jax.numpy.unstack(qkv, axis=2)).reshape(2, 7, 12)

    rng = np.random.default_rng(0)
    qkv, cotangent = (np.float32(rng.normal(size=size)) for size in ((2, 7, 3, 3, 4), (2, 7, 12)))
    qkv[1, :, 0] *= 100  # Scores whose exponentials overflow.
    with jax.default_matmul_precision("highest"):
        ours, our_gradient = jax.vjp(lambda x: dinov2.attend(x, np.float32), qkv)
        expected, gradient = jax.vjp(library, qkv)
        np.testing.assert_allclose(ours, expected, atol=1e-4)
        np.testing.assert_allclose(our_gradient(cotangent), gradient(cotangent), atol=1e-3)


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
def test_dinov2_in_bfloat16_is_near_float32(monkeypatch, backend):
    exact, shapes = encoder_and_shapes("dinov2", layers=(3,))
    variables = {"params": encoders.import_encoder("dinov2", str(weights_file("dinov2")), shapes)}
    (expected,) = jax.jit(exact.apply)(variables, PATTERN)
    if backend == "gpu":
        monkeypatch.setattr(jax.lax, "platform_dependent", lambda *x, cpu, default: default(*x))
    (actual,) = jax.jit(exact.clone(dtype=jax.numpy.bfloat16).apply)(variables, PATTERN)
    assert actual.dtype == jax.numpy.bfloat16
    assert 0 < abs(actual - expected).mean() < 0.03 * abs(expected).mean()


def test_resnet_50_with_batch_norm_and_vgg_give_the_publishers_activations():
    published = np.load(FIXTURES / "publisher_activations.npz")
    image = standardise_imagenet(PATTERN)
    resnet = ResNet(blocks=ARCHITECTURES[50][0], norm=batch_norm.layer("float32"), bottleneck=True)
    shapes = jax.eval_shape(resnet.init, KEY, image)["params"]
    params, statistics = pretrained.import_batch_norm_resnet(str(weights_file("resnet50")), shapes)
    actual = {
        "resnet50": jax.jit(resnet.apply)({"params": params, "batch_stats": statistics}, image)[-1]
    }
    vgg, image = Trunk((2, 2, 3, 3, 2)), image[:, :64, :96]
    params = pretrained.import_vgg(
        str(weights_file("vgg16")), jax.eval_shape(vgg.init, KEY, image)["params"]
    )
    actual["vgg16"] = jax.jit(vgg.apply)({"params": params}, image)[-1][-1]
    for name, maps in actual.items():
        np.testing.assert_allclose(
            maps[0, ..., :32], published[name], atol=1e-3 * published[name].max()
        )


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda w: w.pop("layer2.0.bn1.bias"), "lack layer2.0.bn1.bias"),
        (lambda w: w.update({"layer1.2.conv1.weight": np.ones(1)}), "hold layer1.2.conv1.weight"),
        (lambda w: w.update({"conv1.weight": np.ones((64, 1, 7, 7))}), "conv1/kernel the shape"),
    ],
)
def test_weights_that_would_half_load_are_refused(tmp_path, damage, message):
    weights = load_file(weights_file("resnet18"))
    damage(weights)
    save_file(weights, tmp_path / "w.safetensors")
    with pytest.raises(UserError, match=message):
        encoders.import_encoder(
            "resnet18", str(tmp_path / "w.safetensors"), encoder_and_shapes("resnet18")[1]
        )


def test_unreadable_weights_are_named(tmp_path, monkeypatch):
    (tmp_path / "bad.safetensors").write_text("not weights")
    for name in ("bad.safetensors", "absent.safetensors"):
        with pytest.raises(UserError, match=name):
            pretrained.Tensors(str(tmp_path / name))

    def offline(*arguments):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(UserError, match=r"pass --config\.model\.encoder\.weights"):
        pretrained.Tensors("facebook/dinov2-small")
