"""A user's own encoder, as an entry of the table."""

import flax.linen as nn
import jax
import numpy as np
import pytest
from safetensors.numpy import save_file

from depth_motion import UserError, methods
from depth_motion.backbones.encoders import ENCODERS, Encoder, EncoderKind
from depth_motion.backbones.pretrained import Tensors
from depth_motion.methods.contract import batch_of_one
from tests.helpers import tiny

KEY = jax.random.key(0)


def patches(images, encoder):
    return [nn.Conv(encoder.width, (8, 8), strides=8, use_bias=False, name="patches")(images)]


def import_patches(source, expected):
    return {"patches": {"kernel": Tensors(source).take("weight")}}


def test_an_entry_is_built_loaded_and_run_by_a_recipe(monkeypatch, tmp_path):
    monkeypatch.setitem(ENCODERS, "mine", EncoderKind(patches, import_patches))
    path, kernel = tmp_path / "w.safetensors", np.full((8, 8, 3, 2), 1 / 192, np.float32)
    save_file({"weight": kernel}, path)
    config = tiny({"model.encoder.kind": "mine", "model.encoder.weights": str(path)})
    method = methods.METHODS[config.method](config)
    shapes = jax.eval_shape(lambda: method.init(KEY, 1))
    batch = {"pair": np.full_like(batch_of_one(method.blank_example)["pair"], 255)}
    loaded = {"encoder": method.load_pretrained(shapes)["encoder"]}
    (maps,) = jax.jit(method.encode)(loaded, batch)["maps"]
    np.testing.assert_array_equal(maps, np.ones((1, 2, 4, 8, 2)))

    save_file({"weight": kernel[:4]}, path)
    with pytest.raises(UserError, match=r"patches/kernel the shape \(4, 8, 3, 2\)"):
        method.load_pretrained(shapes)
    monkeypatch.setitem(ENCODERS, "mine", EncoderKind(patches))
    with pytest.raises(UserError, match=r"leave config\.model\.encoder\.weights empty"):
        method.load_pretrained(shapes)


@pytest.mark.parametrize(
    ("encode", "message"),
    [
        (lambda images, _: images, "a list of maps"),
        (lambda images, _: [images[..., 0]], r"not \[\(1, 16, 32\)\]"),
        (lambda images, _: [images, images], r"\(4, 8\), not \(16, 32\)"),
    ],
)
def test_maps_that_no_head_could_read_are_refused(monkeypatch, encode, message):
    monkeypatch.setitem(ENCODERS, "mine", EncoderKind(encode))
    with pytest.raises(UserError, match=message):
        Encoder("mine").apply({}, np.zeros((1, 16, 32, 3)))
