"""Choosing between an operation's form for CPUs and its form for accelerators."""

import functools
from collections.abc import Callable
from typing import Any

import jax

_TARGET = jax.make_user_context(None)  # Part of the key of JAX's caches, so no form leaks.


def by_platform[T](*operands: Any, cpu: Callable[..., T], default: Callable[..., T]) -> T:
    """The form of the platform that the program is compiled or exported for."""
    if _TARGET.value is None:
        return jax.lax.platform_dependent(*operands, cpu=cpu, default=default)
    return (cpu if _TARGET.value == "cpu" else default)(*operands)


def only_for[**P, T](platform: str, function: Callable[P, T]) -> Callable[P, T]:
    """Traces just one platform's forms. Tracing and differentiating both takes a second longer."""

    @functools.wraps(function)
    def traced(*args: P.args, **kwargs: P.kwargs) -> T:
        with _TARGET(platform):
            return function(*args, **kwargs)

    return traced
