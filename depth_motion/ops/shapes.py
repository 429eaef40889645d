"""Holding the arguments of a public function to the shapes that it is annotated with."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import AbstractArray, jaxtyped

from depth_motion.errors import UserError, explaining


def checked[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """The function, taking any kind of array, and refusing one of the wrong shape or type.

    An axis of one name has one length in all arguments. Under `jit`, only tracing pays for this.
    """
    signature = inspect.signature(function)
    arrays = {
        name: own.annotation
        for name, own in signature.parameters.items()
        if inspect.isclass(own.annotation) and issubclass(own.annotation, AbstractArray)
    }

    @functools.wraps(function)
    def wrapper(*arguments: P.args, **options: P.kwargs) -> R:
        call, before = signature.bind(*arguments, **options), list[str]()
        with jaxtyped("context"):
            for name, wanted in arrays.items():
                about = f"{function.__name__} takes `{name}` as {_describe(wanted)}"
                convert: Any = np.asarray if wanted.array_type is np.ndarray else jnp.asarray
                with explaining(about + " ({cause})."):
                    value = call.arguments[name] = convert(call.arguments[name])
                found = f"{value.dtype}{list(value.shape)}"
                if not isinstance(value, wanted):
                    beside = f", beside {', '.join(before)}" if before else ""
                    raise UserError(f"{about}, not {found}{beside}.")
                before.append(f"`{name}` of {found}")
        return function(*call.args, **call.kwargs)

    return wrapper


def _describe(annotation: Any) -> str:
    return f"{annotation.dtype.__name__.lower()}[{', '.join(annotation.dim_str.split())}]"
