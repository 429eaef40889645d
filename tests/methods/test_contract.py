"""Every config and variant, held to the contract."""

import jax
import numpy as np
import pytest

from depth_motion import LOSS_TERMS, functional, methods
from depth_motion.methods.contract import BATCH_AXIS
from tests.helpers import REPOSITORY, configure

KEY = jax.random.key(0)
CONFIGS = sorted(
    p.stem for p in REPOSITORY.glob("configs/[a-z]*.py") if not p.stem.endswith("base")
)
CONFIGS.remove("stereo_baseline")
VARIANTS = [
    ("kitti", {"metres.source": "stereo", "model.dtype": "bfloat16"}),
    (
        "kitti",
        {"model.intrinsics": "learned", "model.encoder.kind": "resnet18", "loss.sparsity": "l1"},
    ),
    ("kitti", {"metres.source": "speed", "model.object_motion": False, "model.output_stride": 1}),
    ("kitti_paper", {"model.depth_input": False, "loss.sparsity": "l1", "model.dtype": "bfloat16"}),
    (
        "kitti_paper",
        {"model.reflect_padding": True, "model.intrinsics": "learned", "loss.levels": 2},
    ),
    ("stereo_kitti", {"model.dtype": "bfloat16"}),
    ("stereo_middlebury_paper:accurate", {"model.dtype": "bfloat16"}),
    ("view_synthesis_kitti", {"model.encoder.kind": "resnet18", "model.dtype": "bfloat16"}),
    (
        "view_synthesis_kitti_paper:reference",
        {"model.shifts": (-16, 15), "model.dtype": "bfloat16"},
    ),
    ("supervised_nyu_paper:fcrn", {"model.dtype": "bfloat16"}),
    ("supervised_nyu_paper:small", {"model.block": "inception", "model.upsampler": "transposed"}),
    ("supervised_nyu_paper:small", {"model.block": "dilated", "model.upsampler": "bilinear"}),
    ("supervised_nyu_paper:small", {"model.adjust_levels": 3, "model.fused_stages": 3}),
]
OUTPUTS = {
    "motion": {"depth", "next_from_current", "object_motion", "intrinsics"},
    "depth": {"depth"},
    "disparity": {"disparity", "valid"},
    "view": {"probabilities", "shifts", "disparity"},
}
FORWARD = {
    "motion": "image other_image depth rotation translation object_motion intrinsics",
    "depth": "image depth true_depth known",
    "disparity": "left_features right_features similarity",
    "view": "image right true_right probabilities shifts disparity",
}


@pytest.mark.parametrize(("name", "changes"), [(name, {}) for name in CONFIGS] + VARIANTS, ids=str)
def test_shapes_agree_from_example_to_prediction(name, changes, monkeypatch):
    def users_term(forward):
        assert forward.keys() >= {"batch", "params", "keys", *FORWARD[method.task].split()}
        if method.task == "motion":  # At the image's size, whatever size the recipe works at.
            assert forward["object_motion"].shape == forward["image"].shape
        if "depth" in forward:
            return functional.smoothness(forward["depth"], forward["image"])
        return forward["progress"]

    monkeypatch.setitem(LOSS_TERMS, "mine", users_term)
    config = configure(name, changes)
    config.loss.weights.mine = 0.5
    method = methods.build(config)

    def run(batch):
        params = method.init(KEY, 1)
        loss = method.loss(params, method.encode(params, batch), jax.random.split(KEY, 1), 0.5)
        image = np.zeros(
            (1, config.data.get("height", 32), config.data.get("width", 64), 3), np.uint8
        )
        inputs = {"image": image, "next_image": image, "intrinsics": batch.get("intrinsics")}
        if method.task == "disparity":
            inputs = {
                "left": image[..., 0],
                "right": image[..., 0],
                "disparities": np.zeros((1, 8)),
            }
        return loss, method.predict(params, inputs)

    batch = jax.tree.map(lambda x: x[None, None], method.blank_example)
    loss, prediction = jax.eval_shape(jax.vmap(run, axis_name=BATCH_AXIS), batch)
    assert {(term.shape, str(term.dtype)) for term in loss.terms.values()} == {((1,), "float32")}
    assert "mine" in loss.terms
    assert method.floors.keys() <= loss.diagnostics.keys()
    assert prediction.keys() >= OUTPUTS[method.task]
    assert {str(x.dtype) for k, x in prediction.items() if k not in ("valid", "shifts")} == {
        "float32"
    }
