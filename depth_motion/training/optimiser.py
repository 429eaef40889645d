"""AdamW or SGD, on a schedule that follows the run's progress from 0 to 1 instead of its step."""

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

    decay = optax.add_decayed_weights(train.weight_decay)
    kinds = {
        "adamw": (optax.scale_by_adam(b2=train.adam_b2), decay),
        "sgd": (decay, optax.trace(train.momentum)),
    }
    limit = train.max_gradient_norm
    return optax.chain(
        optax.clip_by_global_norm(limit) if limit else optax.identity(),
        *choose(kinds, train.optimiser, "train.optimiser"),
        optax.masked(optax.scale(train.encoder_rate_factor), is_encoder),
    )


def learning_rate(train: ConfigDict, progress: Scalar) -> Scalar:
    """A linear warm-up into the schedule's shape."""
    shapes = {
        "constant": jnp.ones(()),
        "cosine": (1 + jnp.cos(jnp.pi * progress)) / 2,
        "polynomial": (1 - progress) ** 0.9,
        "steps": 0.1 ** jnp.sum(progress >= jnp.array(train.tenfold_drops)),
    }
    warm_up = 0.01 + progress / train.warm_up if train.warm_up else 1.0
    shape = choose(shapes, train.schedule, "train.schedule")
    return train.learning_rate * jnp.minimum(warm_up, shape)
