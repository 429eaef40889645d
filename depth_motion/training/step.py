"""The training state and one update of it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Scalar
from ml_collections import ConfigDict

from depth_motion.methods.contract import Batch, Loss, Method, Params
from depth_motion.training import optimiser, parallel

_HEALTH_MEMORY = 50  # Steps over which the diagnostics of collapse are averaged.


class State(NamedTuple):
    """Everything that a step changes."""

    params: Params  # The groups that train.
    optimiser: optax.OptState
    step: Scalar
    health: dict[str, Scalar]  # Running means of the diagnostics that have floors.


def initial_state(
    method: Method, config: ConfigDict, num_videos: int, pretrained: bool = True
) -> tuple[State, Params]:
    """The state before the first step, and the frozen parameter groups."""
    # This generator compiles several times faster than the default one.
    key = jax.random.key(config.seed, impl="unsafe_rbg")
    params = jax.jit(method.init, static_argnums=1)(key, num_videos)
    params, frozen = split_frozen(method, method.load_pretrained(params) if pretrained else params)
    return jax.jit(lambda params: fresh_state(method, config, params))(params), frozen


def fresh_state(method: Method, config: ConfigDict, params: Params) -> State:
    """A state at step 0 around the groups that train."""
    health = {name: jnp.zeros(()) for name in method.floors}
    return State(params, optimiser.direction(config.train).init(params), jnp.int32(0), health)


def split_frozen(method: Method, params: Params) -> tuple[Params, Params]:
    """The groups that train, and those that do not."""
    frozen = {group: params[group] for group in method.frozen}
    return {group: value for group, value in params.items() if group not in frozen}, frozen


def train_step(
    method: Method, config: ConfigDict, state: State, batch: Batch, progress: Scalar
) -> tuple[State, dict[str, Scalar], dict[str, Array]]:
    """Runs on each device's share of the batch. Returns the state, scalars and a snapshot."""
    # Keys follow the step and the place in the global batch, so devices and restarts do not matter.
    step_key = jax.random.fold_in(jax.random.key(config.seed), state.step)
    keys = jax.vmap(jax.random.fold_in, (None, 0))(step_key, parallel.example_numbers(batch))

    def total(params: Params) -> tuple[Scalar, Loss]:
        loss = method.loss(params, batch, keys, progress)
        return sum(loss.terms.values(), jnp.zeros(())), loss

    (value, loss), gradients = jax.value_and_grad(total, has_aux=True)(state.params)
    scalars = {"loss": value, **{f"loss/{k}": v for k, v in loss.terms.items()}, **loss.diagnostics}
    gradients, scalars = parallel.mean((gradients, scalars))

    rate = optimiser.learning_rate(config.train, progress)
    updates, moments = optimiser.direction(config.train).update(
        gradients, state.optimiser, state.params
    )
    params = method.constrain(jax.tree.map(lambda p, u: p - rate * u, state.params, updates))
    share = 1 / jnp.minimum(state.step + 1, _HEALTH_MEMORY)
    health = {name: old + share * (scalars[name] - old) for name, old in state.health.items()}

    # A step that is not finite changes nothing but the count, so it cannot reach a checkpoint.
    norm = optax.tree.norm(gradients)
    finite = jnp.isfinite(scalars["loss"] + norm)
    updated = State(params, moments, state.step, health)
    state = jax.tree.map(lambda new, old: jnp.where(finite, new, old), updated, state)
    scalars |= {"gradient_norm": norm, "learning_rate": rate, "skipped": 1.0 - finite}
    return state._replace(step=state.step + 1), scalars, loss.snapshot
