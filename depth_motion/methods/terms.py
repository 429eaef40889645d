"""A user's own loss terms, which `config.loss.weights` adds to any method that learns."""

import dataclasses
import difflib
from collections.abc import Callable, Mapping
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Key, Scalar
from ml_collections import ConfigDict

from depth_motion.errors import UserError
from depth_motion.methods.contract import Batch, Loss, Method, Params

# A term maps the forward pass to a mean over its examples. docs/extending.md lists what it sees.
LOSS_TERMS: dict[str, Callable[[dict[str, Any]], Scalar]] = {}


def own_weights(method: Method, config: ConfigDict) -> dict[str, float]:
    """The weights in the config that are not of the method's terms."""
    weights = config.get("loss", {}).get("weights", {})
    return {name: weight for name, weight in weights.items() if name not in method.terms}


def with_own_terms(method: Method, config: ConfigDict) -> Method:
    """The method with those terms in its loss. A weight that has no term is refused."""
    weights = own_weights(method, config)
    _check(method, weights)
    terms = {name: LOSS_TERMS[name] for name, weight in weights.items() if weight}

    def loss(params: Params, batch: Batch, keys: Key[Array, " n"], progress: Scalar) -> Loss:
        result = method.loss(params, batch, keys, progress)
        given = {"params": params, "batch": batch, "keys": keys, "progress": progress}
        forward = given | dict(result.forward or {})
        added = {name: weights[name] * _scalar(name, term(forward)) for name, term in terms.items()}
        if taken := added.keys() & result.terms.keys():
            raise _name_taken(min(taken))
        return result._replace(terms=result.terms | added, forward=None)

    return dataclasses.replace(method, loss=loss)


def _check(method: Method, weights: Mapping[str, float]) -> None:
    if taken := LOSS_TERMS.keys() & method.terms:
        raise _name_taken(min(taken))
    for name in sorted(weights.keys() - LOSS_TERMS.keys()):
        close = difflib.get_close_matches(name, [*method.terms, *LOSS_TERMS], n=1)
        hint = f" Did you mean {close[0]}?" if close else ""
        raise UserError(
            f"config.loss.weights.{name} has no term.{hint} Enter your own in "
            "depth_motion.LOSS_TERMS, in the config or in a file that --plugin names."
        )


def _name_taken(name: str) -> UserError:
    return UserError(f"This method has a term named {name}. Give yours another name.")


def _scalar(name: str, value: Any) -> Scalar:
    if value is None or jnp.ndim(value):
        found = "None" if value is None else f"an array of {list(jnp.shape(value))}"
        raise UserError(f"The loss term {name} must give one number, such as a mean, not {found}.")
    return jnp.asarray(value, jnp.float32)
