"""Depth against the parallax that flow and a measured pose give."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array, Float, Scalar

from depth_motion.geometry import cameras, epipolar, rigid
from depth_motion.geometry.alignment import solve_positive_definite
from depth_motion.geometry.two_view import Measurement
from depth_motion.ops import safe

Maps = Float[Array, "n h w"]

_NOISE = 0.25  # Of flow, in its own pixels. Smaller parallax is compared by its difference.


class Parallax(NamedTuple):
    """In the flow's own pixels."""

    measured: Maps
    sensitivity: Maps  # What an inverse depth of 1 would show, for a translation of length 1.
    off_line: Maps
    weight: Maps


def triangulate(measured: Measurement, intrinsics: Float[Array, "n 4"]) -> Parallax:
    """What lies behind the camera must be moving, and gets no weight."""
    rays = cameras.matched_rays(intrinsics, jnp.asarray(measured.flow))
    found = epipolar.triangulate(*rays, measured.rotation, measured.direction)
    parallax, sensitivity, off_line = (own * intrinsics[:, 0, None, None] for own in found)
    travels = jnp.any(measured.direction, -1)[:, None, None]
    weight = measured.weight * travels * (parallax > -_NOISE / 2)
    return Parallax(stop_gradient(parallax.clip(0)), stop_gradient(sensitivity), off_line, weight)


def refit(measured: Measurement, intrinsics: Float[Array, "n 4"]) -> Measurement:
    """The pose under learned intrinsics, since it was measured under a guess."""
    intrinsics, n = stop_gradient(intrinsics), len(intrinsics)
    own, matches = cameras.matched_rays(intrinsics, jnp.asarray(measured.flow))
    flat = [jnp.broadcast_to(x, measured.weight.shape).reshape(n, -1) for x in (*own, *matches)]
    weights = measured.weight.reshape(n, -1) * jnp.any(measured.direction, -1)[:, None]
    arguments = (flat[0], flat[1]), (flat[2], flat[3]), weights
    tolerance = _NOISE / 4 / intrinsics[:, :1]

    def step(pose: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], None]:
        update = solve_positive_definite(*epipolar.normal_equations(*arguments, *pose, tolerance))
        rotation = rigid.compose_rotations(rigid.rotation_from_angles(update[:, :3]), pose[0])
        direction = pose[1] + update[:, 3:]
        return (rotation, direction / safe.norm(direction)[:, None]), None

    start = jnp.asarray(measured.rotation), jnp.asarray(measured.direction)
    pose: Any = jax.lax.scan(step, start, length=3)[0]
    return measured._replace(rotation=pose[0], direction=pose[1])


def travel(parallax: Parallax, inverse_depth: Maps) -> Float[Array, " n"]:
    """The length of the translation, in the depth's unit, that best explains the parallax."""
    unit = parallax.sensitivity * stop_gradient(inverse_depth)

    def total(values: Maps) -> Float[Array, "n 1 1"]:
        return (parallax.weight * values).sum((1, 2), keepdims=True) + 1e-6

    def step(length: Array, _: None) -> tuple[Array, None]:
        error, slope = (
            _log_ratio(parallax.measured, length * unit),
            1 - _NOISE / (_NOISE + length * unit),
        )
        trust = slope / (jnp.abs(error) + 0.05)  # Reweighting tends to the median.
        return length * jnp.exp(jnp.clip(total(trust * error) / total(trust * slope), -1, 1)), None

    length, _ = jax.lax.scan(step, total(parallax.measured) / total(unit), length=4)
    return length[:, 0, 0]


def parallax_loss(
    parallax: Parallax, inverse_depth: Maps, length: Float[Array, " n"], tolerance: Scalar | float
) -> Scalar:
    """A logarithmic penalty, so that errors far beyond `tolerance` hardly pull."""
    predicted = length[:, None, None] * parallax.sensitivity * inverse_depth
    error = safe.absolute(_log_ratio(parallax.measured, predicted))
    return jnp.mean(parallax.weight * tolerance * jnp.log1p(error / tolerance))


def epipolar_loss(parallax: Parallax) -> Scalar:
    """The matches' distance from their epipolar lines, which only the intrinsics can lessen."""
    return jnp.mean(parallax.weight * jnp.log1p(jnp.square(parallax.off_line / (_NOISE / 4))))


def _log_ratio(measured: Maps, predicted: Maps) -> Maps:
    return jnp.log((measured + _NOISE) / (predicted + _NOISE))
