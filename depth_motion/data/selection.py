"""Choosing a training set: sampling the candidates, and weighting their similarities."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np
from jaxtyping import Float

from depth_motion.data import datasets, similarity, transforms
from depth_motion.data.sources import Frame
from depth_motion.errors import UserError
from depth_motion.io import images
from depth_motion.threads import in_parallel

# The three measures between the target and a candidate, then the three within the candidate.
Similarities = Float[np.ndarray, "targets candidates 6"]
Errors = Float[np.ndarray, "targets candidates"]
Terms = Literal["both", "cross", "self"]

SAMPLES = 100
EQUAL_WEIGHTS = np.full(6, 1 / 3)
_TRIPLES = np.array([t for t in itertools.product(range(11), repeat=3) if sum(t) == 10]) / 10


def sample(settings: Mapping[str, Any], split: str, seed: int) -> similarity.Greys:
    """Up to SAMPLES of any dataset's images, grey and square. Nothing has to be prepared."""
    source, request = datasets.make_request(settings, split)
    rng, kept = np.random.default_rng(seed), list[Callable[[], Frame]]()
    shots = source.shots(request, datasets.downloads(settings))
    for count, read in enumerate(read for shot in shots for read in shot.readers):
        if count < SAMPLES:  # Reservoir sampling, since a video's length is not known.
            kept.append(read)
        elif (place := rng.integers(count + 1)) < SAMPLES:
            kept[place] = read
    if not kept:
        raise UserError(f"{request.root} has no {split} images. {source.help}")

    def thumbnail(read: Callable[[], Frame]) -> np.ndarray:
        return transforms.resize_image(images.to_grey(read()["image"]), (similarity.SIDE,) * 2)

    return np.stack(list(in_parallel(thumbnail, kept)))


def measure(
    targets: list[similarity.Greys], candidates: Mapping[str, similarity.Greys]
) -> Similarities:
    """Every target against every candidate."""
    for name, own in candidates.items():
        if len(own) < 2:
            raise UserError(f"{name} has one training image; self-similarity needs two.")
    inner = [similarity.within(own) for own in candidates.values()]
    cross = [[similarity.between(target, own) for own in candidates.values()] for target in targets]
    return np.concatenate([cross, [inner] * len(targets)], -1)


def weightings(terms: Terms = "both") -> Float[np.ndarray, "weightings 6"]:
    """In tenths: 66 for either term alone, and 4,356 for both."""
    cross, own = (
        _TRIPLES if terms in ("both", term) else np.zeros((1, 3)) for term in ("cross", "self")
    )
    return np.array([np.r_[a, b] for a in cross for b in own])


def orderings(
    weights: Float[np.ndarray, "weightings 6"], similarities: Similarities, errors: Errors
) -> tuple[Float[np.ndarray, " weightings"], int]:
    """How many pairs of candidates obey "more similar, less error", and how many pairs there are.

    Pairs with equal errors are dropped, and tied scores count as wrong.
    """
    i, j = np.triu_indices(errors.shape[1], 1)
    worse = errors[:, i] - errors[:, j]
    more_similar = (similarities[:, i] - similarities[:, j]) @ weights.T
    return (np.sign(worse)[..., None] * more_similar < -1e-12).sum((0, 1)), int((worse != 0).sum())


def fit(
    similarities: Similarities, errors: Errors, terms: Terms = "both"
) -> Float[np.ndarray, "6"]:
    """The weighting that orders the most pairs; among equals, the nearest to uniform."""
    grid = weightings(terms)
    right, _ = orderings(grid, similarities, errors)
    return grid[np.lexsort((np.square(grid - EQUAL_WEIGHTS).sum(1), -right))[0]]


def leave_one_out(similarities: Similarities, errors: Errors, terms: Terms = "both") -> float:
    """The share of pairs ordered rightly, for each target by weights fitted on the others."""
    counts = []
    for target in np.eye(len(errors), dtype=bool):
        weights = fit(similarities[~target], errors[~target], terms)
        right, pairs = orderings(weights[None], similarities[target], errors[target])
        counts.append((right[0], pairs))
    right, pairs = np.sum(counts, 0)
    return float(right / max(pairs, 1))
