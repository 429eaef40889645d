"""MC-CNN, trained on patches and run on whole pairs. docs/stereo.md explains it."""

from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Key, Scalar
from ml_collections import ConfigDict

from depth_motion.backbones.layers import compute_dtype
from depth_motion.errors import UserError, choose
from depth_motion.io import images
from depth_motion.methods.contract import Batch, Loss, Method, Params, batch_of_one
from depth_motion.methods.stereo_matching import common, costs, examples, stereo_method
from depth_motion.methods.stereo_matching.costs import Grey, Volume
from depth_motion.methods.stereo_matching.networks import Decision, Features, Tower
from depth_motion.methods.stereo_matching.refinement import Disparity, Mask
from depth_motion.ops import products, safe
from depth_motion.ops.resize import tent

Scores = Float[Array, " n"]
_Outcome = tuple[Scalar, Scalar, Batch]  # The last is the forward pass.


class Network(nn.Module):
    """The fast network, or with dense layers the accurate one."""

    model: ConfigDict

    def setup(self) -> None:
        model, dtype = self.model, compute_dtype(self.model.dtype)
        is_fast = not model.dense_layers
        self.tower = Tower(model.width, model.dilations, is_fast, model.census_radius, dtype)
        self.decision = Decision(model.dense_width, model.dense_layers, dtype)

    def similarity(self, left: Features, right: Features) -> Float[Array, "*n"]:
        """Of features: a cosine, or the logit of a match."""
        if self.model.dense_layers:
            return self.decision(*self.decision.project(left, right))
        return (left * right).astype(jnp.float32).sum(-1)

    def cost(self, left: Grey, right: Grey, count: int) -> tuple[Volume, float]:
        """The volume, and the highest cost that it can hold. The lowest is 0."""
        own, other = self.tower(jnp.stack([left, right]))
        if not self.model.dense_layers:
            return 1 - costs.correlation(own, other, count), 2.0
        # JAX's loops cannot call a module that is bound to its parameters, only a pure function.
        decision, variables = self.decision.unbind()
        decide: Any = partial(decision.apply, variables)
        logits = costs.compared(decide, *self.decision.project(own, other), count)
        return nn.sigmoid(-logits), 1.0


def build(config: ConfigDict) -> Method:
    network, constants = Network(config.model), common.constants(config.stereo)
    objective = choose(_OBJECTIVES, config.loss.kind, "loss.kind")
    spec = _patch_spec(config)
    blank = examples.blank_patches(spec)

    def init(key: Key[Array, ""], num_videos: int) -> Params:
        batch = batch_of_one(blank)
        return nn.init(objective, network)(key, batch, config.loss)["params"]

    def loss(params: Params, batch: Batch, keys: Key[Array, " n"], progress: Scalar) -> Loss:
        value, right, forward = objective(network.bind({"params": params}), batch, config.loss)
        snapshot = {"patches": batch["patches"][0]}
        return Loss({"matching": value}, {"share_right": right}, snapshot, forward=forward)

    def predict(params: Params, batch: Batch) -> Batch:
        def match(left: Grey, right: Grey, count: int) -> tuple[Disparity, Mask]:
            cost, highest = network.bind({"params": params}).cost(left, right, count)
            return stereo_method.match(cost, highest, left, right, constants)

        return common.predict(match, batch, volumes=4 if constants.exact else 1)

    return Method(
        fields=("right", "disparity"),
        examples=partial(examples.Patches, spec=spec),
        blank_example=blank,
        init=init,
        loss=loss,
        predict=predict,
        draw=_draw,
        **common.SHARED_FIELDS,
    )


def _draw(arrays: dict[str, np.ndarray]) -> dict[str, images.Rgb]:
    """TensorBoard's panel, in which three deviations are black or white."""
    return {"patches": images.as_rgb((np.concatenate(arrays["patches"]) / 6 + 0.5).clip(0, 1))}


def _one_false_match(network: Network, batch: Batch, settings: ConfigDict) -> _Outcome:
    """The published loss, and the share of pixels that prefer their true match."""
    patches = batch["patches"]
    features = network.tower(patches.reshape(-1, *patches.shape[2:]), "VALID")
    left, *rights = jnp.unstack(features.reshape(len(patches), 3, -1), axis=1)
    positive, negative = (network.similarity(left, right) for right in rights)
    value = hinge(positive, negative, settings.margin)
    if network.model.dense_layers:
        value = cross_entropy(positive, negative)
    forward = {"left_features": left, "right_features": jnp.stack(rights, 1)}
    forward["similarity"] = jnp.stack([positive, negative], 1)
    return value, (positive > negative).mean(), forward


def _whole_rows(network: Network, batch: Batch, settings: ConfigDict) -> _Outcome:
    """Every pixel of a strip against its whole row, and the share of the label in the softmax."""
    strips = batch["patches"]
    features = network.tower(strips.reshape(-1, *strips.shape[2:]))
    left, right = jnp.unstack(features.reshape(*strips.shape, -1), axis=1)
    cosines = products.matmul(left, right.mT)
    value = row_softmax(cosines / settings.temperature, batch["column"], batch["known"])
    forward = {"left_features": left, "right_features": right, "similarity": cosines}
    return value, jnp.exp(-value), forward


_OBJECTIVES = {"rows": _whole_rows, "patches": _one_false_match}


def _patch_spec(config: ConfigDict) -> examples.PatchSpec:
    data, side = config.data, 1 + 2 * (sum(config.model.dilations) + config.model.census_radius)
    if len(data.strip) != 2 or min(data.strip) < 1 or len(config.loss.offsets) != 3:
        raise UserError("config.data.strip takes two sizes, and config.loss.offsets three numbers.")
    if min(config.model.dilations, default=0) < 1:
        raise UserError(f"config.model.dilations must be above 0, not {config.model.dilations}.")
    if config.loss.kind == "rows" and config.model.dense_layers:
        raise UserError("Dense layers are too slow for whole rows; set --config.loss.kind=patches.")
    size, offsets = (side, side), config.loss.offsets
    if config.loss.kind == "rows":
        size, offsets = data.strip, ()
    distortions = examples.Distortion(**data.both_views), examples.Distortion(**data.right_view)
    return examples.PatchSpec(size, *distortions, offsets, data.bottom_rows, data.flip_rows)


def hinge(positive: Scores, negative: Scores, margin: float) -> Scalar:
    """Zero where the true match is more similar than the false one by `margin`."""
    return jnp.maximum(margin + negative - positive, 0).mean()


def cross_entropy(positive: Scores, negative: Scores) -> Scalar:
    """Of the logits of true and false matches."""
    both = (optax.sigmoid_binary_cross_entropy(x, y) for x, y in ((positive, 1), (negative, 0)))
    return sum(both, jnp.zeros(())).mean() / 2


def row_softmax(
    logits: Float[Array, "n h w candidates"],
    column: Float[Array, "n h w"],
    known: Bool[Array, "n h w"],
) -> Scalar:
    """Cross-entropy over a whole row of candidates, with the label shared by the nearest two."""
    label = tent(jnp.arange(logits.shape[-1]) - column[..., None])
    error = jax.nn.logsumexp(logits, -1) - (label * logits).sum(-1)
    return safe.masked_mean(error, known).mean()
