"""Semi-global matching (Hirschmüller 2008), with Žbontar and LeCun's penalties."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Int8, Real

from depth_motion.methods.stereo_matching.costs import Grey, Volume
from depth_motion.ops.shift import in_right_view, stack_shifts

_PATHS = 4

# From a step's index: in how many views an edge lies between each pixel and the one before it.
_Edges = Callable[[Array], Int8[Array, "d n"]]


class Penalties(NamedTuple):
    """What a change of disparity between neighbours costs."""

    small: float  # P1, for one pixel.
    large: float  # P2, for more.
    one_edge: float  # Q1 divides both where one view has an edge.
    both_edges: float  # Q2 divides them further where both have.
    downwards: float  # V divides P1 where disparity grows downwards, as it does on a floor.
    edge: float  # T, the step in standardised intensity that makes an edge.
    unseen: float = 0.0  # The cost of a match outside the right image. With 0 it is excluded.


def semi_global(
    cost: Volume, left: Grey, right: Grey, penalties: Penalties, highest: float, exact: bool = True
) -> Real[Array, "h d w"]:
    """The mean over four paths, from costs between 0 and `highest`.

    Unless `exact`, it is a multiple of that in 16-bit integers, which takes a third of the time.
    """
    # No path takes a step from an entry this dear, which is how excluded ones are left out.
    excluded = highest + 2 * penalties.large
    top = jnp.maximum(penalties.small, penalties.large)
    scale = 1 / _PATHS if exact else (2**15 / _PATHS - 4) / (excluded + top)

    def convert(values: ArrayLike) -> Array:
        scaled = scale * jnp.asarray(values, jnp.float32)
        return scaled if exact else (scaled + 0.5).astype(jnp.int16)

    unseen = jnp.where(penalties.unseen > 0, jnp.minimum(penalties.unseen, highest), excluded)
    cost = convert(jnp.where(in_right_view(*cost.shape[1:]), cost.clip(0, highest), unseen))
    divisors = jnp.array([1, penalties.one_edge, penalties.one_edge * penalties.both_edges])
    small, large = convert(penalties.small / divisors), convert(penalties.large / divisors)
    eased = convert(penalties.small / penalties.downwards / divisors)

    down, across = _edges(left, right, cost.shape[1], penalties.edge)
    horizontal = _both_ways(cost.T, across, small, small, large)
    return _both_ways(cost, down, eased, small, large) + horizontal.T


def relax(
    cost: Real[Array, "*batch d n"], growing: ArrayLike, shrinking: ArrayLike, jump: ArrayLike
) -> Real[Array, "*batch d n"]:
    """The cheapest way to each disparity from a neighbour's costs, less the least of those."""
    cost -= cost.min(-2, keepdims=True)
    # Repeating the ends is harmless: staying is never dearer than stepping from oneself.
    from_lower = jnp.concatenate([cost[..., :1, :], cost[..., :-1, :]], -2)
    from_higher = jnp.concatenate([cost[..., 1:, :], cost[..., -1:, :]], -2)
    stepping = jnp.minimum(from_lower + growing, from_higher + shrinking)
    return jnp.minimum(jnp.minimum(cost, jump), stepping)


def _edges(left: Grey, right: Grey, count: int, edge: float) -> tuple[_Edges, _Edges]:
    """For a row and for a column."""

    def steps(image: Grey) -> Int8[Array, "steps n"]:
        return (jnp.abs(jnp.diff(image, axis=0, prepend=image[:1])) > edge).astype(jnp.int8)

    by_row = steps(left)[:, None] + stack_shifts(steps(right), count)
    # A column's candidates are a slice of the mirrored view, which saves transposing a volume.
    own, mirrored = steps(left.T), jnp.pad(steps(right.T)[::-1], ((0, count), (0, 0)))
    return (
        lambda y: by_row[y],
        lambda x: own[x] + lax.dynamic_slice_in_dim(mirrored, len(own) - 1 - x, count),
    )


def _both_ways(
    cost: Real[Array, "steps d n"],
    edges: _Edges,
    growing: Real[Array, "3"],
    shrinking: Real[Array, "3"],
    jump: Real[Array, "3"],
) -> Real[Array, "steps d n"]:
    """The sum of the two paths along the first axis. Penalties are by the number of edges."""

    def step(previous: Array, own: Array, edge: Array, tables: tuple[Array, ...]) -> Array:
        penalties = (jnp.where(edge == 0, t[0], jnp.where(edge == 1, t[1], t[2])) for t in tables)
        return own + relax(previous, *penalties)

    def forwards(previous: Array, at: Array) -> tuple[Array, Array]:
        path = step(previous, cost[at], edges(at), (growing, shrinking, jump))
        return path, path

    def backwards(turn: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        (previous, total), at = state, len(cost) - 1 - turn
        path = step(previous, cost[at], edges(at + 1), (shrinking, growing, jump))
        return path, lax.dynamic_update_index_in_dim(total, total[at] + path, at, 0)

    start = jnp.zeros_like(cost[0])
    _, total = lax.scan(forwards, start, jnp.arange(len(cost)))
    return lax.fori_loop(0, len(cost), backwards, (start, total))[1]
