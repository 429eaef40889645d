import cv2
import jax
import numpy as np
import pytest
from safetensors.numpy import save_file

from depth_motion import UserError
from depth_motion.backbones import decoder, encoders
from depth_motion.methods import encoding
from depth_motion.methods.depth_and_motion.recipe.networks import Networks
from tests.backbones import slow_depth_anything as slow
from tests.helpers import frames, tiny

KEY = jax.random.key(0, impl="rbg")  # Which compiles sooner.
IMAGES = frames(1, size=(32, 64))[0][None]
CHOICE = {
    "model.encoder.kind": "depth_anything",
    "model.encoder.width": slow.WIDTH,
    "model.encoder.pixels_per_token": 12.0,  # 3x5 tokens, so the neck has odd sides to halve.
    "model.output_stride": 2,
}


@pytest.fixture(scope="module")
def shapes():
    return jax.eval_shape(encoding.encoder(tiny(CHOICE).model).init, KEY, IMAGES / 255)["params"]


def test_the_untrained_recipe_gives_depth_anythings_depth(shapes, tmp_path):
    weights = slow.random_weights(0)
    save_file(weights, tmp_path / "model.safetensors")
    config = tiny(CHOICE | {"model.encoder.weights": str(tmp_path / "model.safetensors")})
    hooks = encoding.hooks(config.model, "image")

    def untrained(params):
        maps = hooks["encode"](params, {"image": IMAGES})["maps"]
        return Networks(config).init_with_output(KEY, IMAGES / 255, maps, method="predict_depth")

    with jax.default_matmul_precision("highest"):
        prediction, _ = jax.jit(untrained)(hooks["load_pretrained"]({"encoder": shapes}))

    image = (IMAGES[0] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    expected = cv2.resize(slow.inverse_depth(weights, cv2.resize(image, (70, 42))), (64, 32))
    expected = expected.reshape(16, 2, 32, 2).mean((1, 3)) / expected.mean()
    assert expected.std() > 0.3
    # Echoed maps are rounded to bfloat16.
    np.testing.assert_allclose(prediction.inverse_depth[0], (expected + 0.01) / 1.01, rtol=5e-3)


def test_each_image_has_its_own_shift_which_keeps_the_sky_finite():
    prior, features = np.float32([[[0, 2]]] * 3), np.float32([-1e3, 0, 1e3]).reshape(3, 1, 1, 1)
    params = {"Conv_0": {"kernel": np.ones((1, 1, 1, 1)), "bias": np.zeros(1)}}
    shifted = jax.jit(decoder.ShiftedPrior(1).apply)({"params": params}, prior, features)
    np.testing.assert_allclose(np.mean(shifted, (1, 2)), 1, rtol=1e-6)
    little, first, much = np.array(shifted)[:, 0, 0]
    assert 0 < little < first / 100 and much > 0.75


def as_dinov2(weights):
    return {key.removeprefix("backbone."): x for key, x in weights.items() if "backbone" in key}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (as_dinov2, "not Depth Anything's.*weights=depth-anything/Depth-Anything-V2-Small-hf"),
        (lambda w: {k: x for k, x in w.items() if "convs.2" not in k}, "lack neck.convs.2.weight"),
        (lambda w: w | {"head.conv4.bias": np.ones(1)}, "hold head.conv4.bias"),
        (lambda w: w | {"head.conv1.bias": np.ones(64)}, r"output_1/bias the shape \(64,\)"),
    ],
)
def test_other_weights_are_refused(shapes, tmp_path, damage, message):
    save_file(damage(slow.random_weights(0)), tmp_path / "w.safetensors")
    with pytest.raises(UserError, match=message):
        encoders.import_encoder("depth_anything", str(tmp_path / "w.safetensors"), shapes)
