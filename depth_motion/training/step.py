"""The training state and one update of it."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Scalar
from ml_collections import ConfigDict

from depth_motion.methods.contract import STATISTICS, Batch, Loss, Method, Params
from depth_motion.training import optimiser, parallel

_HEALTH_MEMORY = 50  # Steps over which the diagnostics of collapse are averaged.
# The gradients, the scalars, the next statistics and a snapshot.
_Outcome = tuple[Params, dict[str, Scalar], Params | None, dict[str, Array]]


class State(NamedTuple):
    """Everything that a step changes."""

    params: Params  # The groups that train.
    optimiser: optax.OptState
    step: Scalar
    health: dict[str, Scalar]  # Running means of the diagnostics that have floors.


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

    compute, parts = partial(_gradients, method, state.params, progress), config.train.accumulate
    gradients, scalars, statistics, snapshot = _accumulated(compute, (batch, keys), parts)
    gradients, scalars = parallel.mean((gradients, scalars))

    rate = optimiser.learning_rate(config.train, progress)
    direction = optimiser.direction(config.train)
    updates, moments = direction.update(gradients, state.optimiser, state.params)
    params = method.constrain(jax.tree.map(lambda p, u: p - rate * u, state.params, updates))
    params |= {STATISTICS: statistics} if statistics else {}
    share = 1 / jnp.minimum(state.step + 1, _HEALTH_MEMORY)
    health = {name: old + share * (scalars[name] - old) for name, old in state.health.items()}

    # A step that is not finite changes nothing but the count, so it cannot reach a checkpoint.
    norm = optax.tree.norm(gradients)
    finite = jnp.isfinite(scalars["loss"] + norm)
    updated = State(params, moments, state.step, health)
    state = jax.tree.map(lambda new, old: jnp.where(finite, new, old), updated, state)
    scalars |= {"gradient_norm": norm, "learning_rate": rate, "skipped": 1.0 - finite}
    return state._replace(step=state.step + 1), scalars, snapshot


def _gradients(
    method: Method, params: Params, progress: Scalar, inputs: tuple[Batch, Array]
) -> _Outcome:
    def total(params: Params) -> tuple[Scalar, Loss]:
        loss = method.loss(params, *inputs, progress)
        return sum(loss.terms.values(), jnp.zeros(())), loss

    (value, loss), gradients = jax.value_and_grad(total, has_aux=True)(params)
    scalars = {"loss": value, **{f"loss/{k}": v for k, v in loss.terms.items()}, **loss.diagnostics}
    return gradients, scalars, loss.statistics, loss.snapshot


def _accumulated(compute: Callable[[Any], _Outcome], inputs: Any, parts: int) -> _Outcome:
    """The mean over equal parts of the inputs, taken one at a time, with the last's snapshot."""
    if parts == 1:
        return compute(inputs)
    split = jax.tree.map(lambda x: x.reshape(parts, -1, *x.shape[1:]), inputs)

    def add(totals: Any, part: Any) -> tuple[Any, None]:
        *values, snapshot = compute(part)
        sums = jax.tree.map(lambda total, value: total + value / parts, list(totals[:-1]), values)
        return (*sums, snapshot), None

    shapes = jax.eval_shape(compute, jax.tree.map(lambda x: x[0], split))
    return jax.lax.scan(add, jax.tree.map(jnp.zeros_like, shapes), split)[0]
