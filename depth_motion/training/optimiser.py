"""AdamW, on a schedule that follows the run's progress from 0 to 1 instead of its step."""

import jax.numpy as jnp
import optax
from jaxtyping import Scalar
from ml_collections import ConfigDict

from depth_motion.errors import choose
from depth_motion.methods.contract import Params


def direction(train: ConfigDict) -> optax.GradientTransformation:
    """The update before it is multiplied by minus the learning rate."""

    def is_encoder(params: Params) -> dict[str, bool]:
        return {group: group == "encoder" for group in params}

    return optax.chain(
        optax.clip_by_global_norm(train.max_gradient_norm),
        optax.scale_by_adam(b2=train.adam_b2),
        optax.add_decayed_weights(train.weight_decay),
        optax.masked(optax.scale(train.encoder_rate_factor), is_encoder),
    )


def learning_rate(train: ConfigDict, progress: Scalar) -> Scalar:
    """A linear warm-up into a constant or a cosine."""
    shapes = {"constant": jnp.ones(()), "cosine": (1 + jnp.cos(jnp.pi * progress)) / 2}
    warm_up = 0.01 + progress / train.warm_up if train.warm_up else 1.0
    return train.learning_rate * jnp.minimum(
        warm_up, choose(shapes, train.schedule, "train.schedule")
    )
