"""Dividing a picture in two by a minimum cut (Boykov and Jolly 2001), on the host."""

from typing import Any

import numpy as np
from jaxtyping import Bool, Float

_STEPS = 32  # To a unit of cost, since capacities are integers.


def graph_cut(
    gain: Float[np.ndarray, "h w"],
    across: Float[np.ndarray, "h w-1"],
    down: Float[np.ndarray, "h-1 w"],
) -> Bool[np.ndarray, "h w"]:
    """The pixels whose summed `gain`, less the cost of parting from their neighbours, is most."""
    from scipy.sparse import csgraph, csr_array  # Half a second, which single images never need.

    source, sink, pixels = gain.size, gain.size + 1, np.arange(gain.size).reshape(gain.shape)
    edges: list[Any] = [(source, pixels, gain.clip(0)), (pixels, sink, (-gain).clip(0))]
    for a, b, cost in (pixels[:, 1:], pixels[:, :-1], across), (pixels[1:], pixels[:-1], down):
        edges += [(a, b, cost), (b, a, cost)]
    starts, ends, costs = np.hstack([np.reshape(np.broadcast_arrays(*x), (3, -1)) for x in edges])
    places = starts.astype(np.int32), ends.astype(np.int32)
    graph = csr_array((np.rint(_STEPS * costs).astype(np.int32), places), shape=(sink + 1,) * 2)
    graph.eliminate_zeros()
    unused = graph - csgraph.maximum_flow(graph, source, sink).flow
    unused.eliminate_zeros()
    return np.isin(pixels, csgraph.breadth_first_order(unused, source, return_predecessors=False))
