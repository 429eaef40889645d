"""Each stage of the stereo method against a slow, obvious version."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from depth_motion.methods.stereo_matching import (
    aggregation,
    baselines,
    costs,
    mc_cnn,
    refinement,
    sgm,
    stereo_method,
    tiling,
)
from depth_motion.tasks.disparity.scoring import disparity_errors
from tests.helpers import stereo_pair

H, D, W = 9, 5, 13
SEEDS = pytest.mark.parametrize("seed", range(2))
INSIDE = np.broadcast_to(np.arange(W) >= np.arange(D)[:, None], (H, D, W))


def noise(seed, *shapes):
    rng = np.random.default_rng(seed)
    return [rng.random(shape, np.float32) for shape in shapes]


def volume(function, shape=(H, D, W)):
    """Infinite where the match is outside the right image."""
    result = np.full(shape, np.inf)
    for y, d, x in np.ndindex(shape):
        if x >= d:
            result[y, d, x] = function(y, d, x)
    return result


def assert_same_inside(actual, expected, **tolerance):
    inside = np.isfinite(expected)
    np.testing.assert_allclose(
        np.asarray(actual)[inside], expected[inside], **{"atol": 1e-4} | tolerance
    )


@pytest.mark.parametrize(("width", "count"), [(13, 5), (70, 37), (64, 64)])
def test_correlation_and_any_comparison(width, count):
    left, right = noise(0, (3, width, 4), (3, width, 4))
    expected = volume(lambda y, d, x: left[y, x] @ right[y, x - d], (3, count, width))
    assert_same_inside(jax.jit(costs.correlation, static_argnums=2)(left, right, count), expected)
    assert_same_inside(costs.compared(lambda a, b: (a * b).sum(-1), left, right, count), expected)


@pytest.mark.parametrize(
    ("cost", "slow"),
    [
        (costs.squared_difference, lambda a, b: np.mean((a - b) ** 2)),
        (costs.normalised_correlation, lambda a, b: 1 - np.corrcoef(a, b)[0, 1]),
        (costs.census, lambda a, b: np.sum((a < a[40]) != (b < b[40]))),
    ],
)
def test_window_costs(cost, slow):
    left, right = noise(0, (11, 20), (11, 20))
    actual = np.asarray(jax.jit(cost, static_argnums=2)(left, right, D))
    for y, d, x in np.ndindex(3, D, 8):
        own, other = left[y : y + 9, x + 4 : x + 13], right[y : y + 9, x + 4 - d : x + 13 - d]
        assert actual[y + 4, d, x + 8] == pytest.approx(slow(own.ravel(), other.ravel()), abs=1e-3)


@SEEDS
def test_cross_aggregation(seed):
    cost, left, right = noise(seed, (H, D, W), (H, W), (H, W))

    def arm(image, y, x, dy, dx):
        pixels = []
        for k in range(1, 4):
            v, u = y + k * dy, x + k * dx
            if not (0 <= v < H and 0 <= u < W) or (k > 1 and abs(image[v, u] - image[y, x]) >= 0.4):
                break
            pixels.append((v, u))
        return pixels

    def support(image, y, x):
        column = [(y, x), *arm(image, y, x, 1, 0), *arm(image, y, x, -1, 0)]
        return {q for p in column for q in (p, *arm(image, *p, 0, 1), *arm(image, *p, 0, -1))}

    def once(values):
        def mean(y, d, x):
            both = support(left, y, x) & {(v, u + d) for v, u in support(right, y, x - d)}
            return np.mean([values[v, d, u] for v, u in both])

        return volume(mean)

    actual = jax.jit(aggregation.aggregate, static_argnums=(3, 4, 5))(cost, left, right, 4, 0.4, 2)
    assert_same_inside(actual, once(once(cost)))


def slow_sgm(cost, left, right, p):
    cost, total = np.where(INSIDE, cost, p.unseen or np.inf), 0
    for dy, dx in ((0, 1), (0, -1), (1, 0), (-1, 0)):
        path = cost.astype(float)
        for y in range(H)[:: dy or 1]:
            for x in range(W)[:: dx or 1]:
                if not (0 <= y - dy < H and 0 <= x - dx < W):
                    continue
                before = np.r_[np.inf, path[y - dy, :, x - dx], np.inf]
                for d in range(D):
                    steps = [left[y, x] - left[y - dy, x - dx]]
                    steps += [right[y, max(x - d, 0)] - right[y - dy, max(x - d - dx, 0)]]
                    edges = np.sum(np.abs(steps) > p.edge)
                    divisor = (1, p.one_edge, p.one_edge * p.both_edges)[edges]
                    options = [
                        before[d + 1],
                        before[d] + p.small / divisor / (p.downwards if dy == 1 else 1),
                        before[d + 2] + p.small / divisor / (p.downwards if dy == -1 else 1),
                        before.min() + p.large / divisor,
                    ]
                    path[y, d, x] = cost[y, d, x] - before.min() + min(options)
        total += path / 4
    return total


@pytest.mark.parametrize("unseen", [0.0, 0.3])
def test_semi_global_matching_in_floats_and_in_16_bits(unseen):
    cost, left, right = noise(0, (H, D, W), (H, W), (H, W))
    penalties = sgm.Penalties(0.3, 1.1, 2, 1.5, 1.7, 0.3, unseen)
    run = jax.jit(sgm.semi_global, static_argnums=(3, 4, 5))
    expected = slow_sgm(cost, left, right, penalties)
    exact, quick = (np.asarray(run(cost, left, right, penalties, 1.0, e), float) for e in (1, 0))
    assert_same_inside(exact, expected)
    assert_same_inside(quick * exact.sum() / quick.sum(), expected, atol=3e-3)
    np.testing.assert_array_equal(exact.argmin(1), expected.argmin(1))


def test_winners():
    (cost,) = noise(0, (H, D, W))
    from_right = [
        [min(range(min(D, W - x)), key=lambda d: row[d, x + d]) for x in range(W)] for row in cost
    ]
    np.testing.assert_array_equal(
        refinement.winners(jnp.asarray(cost)), (cost.argmin(1), from_right)
    )


@SEEDS
def test_left_right_check_and_interpolation(seed):
    rng = np.random.default_rng(seed)
    count, columns = 8, np.arange(24)
    left = np.minimum(rng.integers(count, size=(H, 24)), columns)
    right = np.minimum(rng.choice([0, 7], (H, 24)), 23 - columns)
    correct, mismatched = np.zeros((2, H, 24), bool)
    for y, x in np.ndindex(H, 24):
        passing = [d for d in range(min(count, x + 1)) if abs(d - right[y, x - d]) <= 1]
        correct[y, x] = left[y, x] in passing
        mismatched[y, x] = bool(passing) and not correct[y, x]
    assert (~correct & ~mismatched).any()
    np.testing.assert_array_equal(
        refinement.left_right_check(left, right, count), (correct, mismatched)
    )

    filled = left.copy()
    for y, x in np.argwhere(~correct & ~mismatched):
        order = [*range(x, -1, -1), *range(x, 24)]
        filled[y, x] = next((left[y, u] for u in order if correct[y, u]), left[y, x])
    expected = filled.copy()
    for y, x in np.argwhere(mismatched):
        found = []
        for dy, dx in refinement.RAYS:
            v, u = y, x
            while 0 <= v < H and 0 <= u < 24 and mismatched[v, u]:
                v, u = v + dy, u + dx
            found += [filled[v, u]] if 0 <= v < H and 0 <= u < 24 else []
        expected[y, x] = sorted(found)[len(found) // 2] if found else left[y, x]
    assert len(refinement.RAYS) == 16
    np.testing.assert_array_equal(
        jax.jit(refinement.interpolate)(left, correct, mismatched), expected
    )


@SEEDS
def test_subpixel_median_and_bilateral(seed):
    cost, values = noise(seed, (H, D, W), (H, W))
    whole = np.minimum((D * values).astype(int), np.arange(W))
    fitted, median, blurred = np.float32([whole] * 3)
    for y, x in np.ndindex(H, W):
        if 0 < (d := whole[y, x]) < min(D - 1, x):
            low, middle, high = cost[y, d - 1 : d + 2, x]
            if (curvature := high - 2 * middle + low) > 0:
                fitted[y, x] -= np.clip((high - low) / (2 * curvature), -1, 1)
        window = np.sort(whole[max(y - 2, 0) : y + 3, max(x - 2, 0) : x + 3], None)
        median[y, x] = window[len(window) // 2]
        near = [
            (values[v, u], math.exp(-((v - y) ** 2 + (u - x) ** 2) / (2 * 0.9**2)))
            for v, u in np.ndindex(H, W)
            if max(abs(v - y), abs(u - x)) <= 3 and abs(values[v, u] - values[y, x]) < 0.3
        ]
        blurred[y, x] = np.average([v for v, _ in near], weights=[w for _, w in near])
    np.testing.assert_allclose(jax.jit(refinement.subpixel)(whole, cost), fitted, atol=1e-4)
    np.testing.assert_array_equal(jax.jit(refinement.median_filter)(np.float32(whole)), median)
    np.testing.assert_allclose(refinement.bilateral_filter(values, 0.9, 0.3), blurred, atol=1e-5)


def test_belief_propagation():
    left, right = (20 * x for x in noise(0, (5, 7), (5, 7)))
    data = 0.07 * np.minimum(
        volume(lambda y, d, x: abs(left[y, x] - right[y, x - d]), (5, 4, 7)), 15
    )
    coarse = np.array(
        [[data[y : y + 2, :, x : x + 2].sum((0, 2)) for x in range(0, 7, 2)] for y in (0, 2, 4)]
    )
    smoothness = np.minimum(np.abs(np.arange(4) - np.arange(4)[:, None]), 1.7)
    steps = ((1, 0), (-1, 0), (0, 1), (0, -1))

    def iterate(costs, arriving):
        for _ in range(3):
            sent = {key: np.zeros(4) for key in arriving}
            for y, x, (dy, dx) in arriving:
                others = sum(arriving[y, x, step] for step in steps if step != (-dy, -dx))
                if (y + dy, x + dx, (dy, dx)) in sent:
                    sent[y + dy, x + dx, (dy, dx)] = (costs[y, x] + others + smoothness).min(1)
            arriving = sent
        return arriving

    first = iterate(coarse, {(y, x, s): np.zeros(4) for y, x in np.ndindex(3, 4) for s in steps})
    start = {(y, x, s): first[y // 2, x // 2, s] for y, x in np.ndindex(5, 7) for s in steps}
    last = iterate(data.swapaxes(1, 2), start)
    actual = np.asarray(baselines.belief_propagation(left, right, 4, levels=2, iterations=3))
    for y, x in np.ndindex(5, 7):
        expected = data[y, :, x] + sum(last[y, x, step] for step in steps)
        np.testing.assert_allclose(
            actual[y, :, x] - actual[y, 0, x], expected - expected[0], atol=1e-4
        )


def test_tiles_agree_with_the_whole_pair_and_the_exact_method_finds_the_truth():
    left, right, truth = stereo_pair(0, (150, 64))
    left, right = (jnp.float32(view[..., 0]) / 64 for view in (left, right))
    constants = dataclasses.replace(
        stereo_method.PRESETS["census"],
        blur_sigma=0.6,
        arm_length=2,
        aggregations_before=1,
        aggregations_after=1,
    )

    def match(left, right, count=12):
        return stereo_method.match(
            costs.census(left, right, count), costs.CENSUS_BITS, left, right, constants
        )

    whole, valid = jax.jit(match)(left, right)
    tiled, _ = jax.jit(lambda *pair: tiling.in_tiles(match, *pair, 12, max_volume=1))(left, right)
    assert np.mean(np.abs(whole - tiled) < 0.01) > 0.999
    assert np.mean(np.abs(whole - truth)[:, 12:] < 1) > 0.95
    assert np.mean(valid[:, 12:]) > 0.9 > np.mean(valid[:, :2])


def test_the_losses_and_the_metrics_by_hand():
    assert mc_cnn.hinge(jnp.array([0.9, 0.5]), jnp.array([0.1, 0.6]), 0.2) == pytest.approx(0.15)
    assert mc_cnn.cross_entropy(jnp.zeros(2), jnp.zeros(2)) == pytest.approx(np.log(2))
    logits, column = jnp.log(jnp.array([[[[0.5, 0.25, 0.25]]]])), jnp.full((1, 1, 1), 0.5)
    assert mc_cnn.row_softmax(logits, column, column > 0) == pytest.approx(1.5 * np.log(2))
    assert mc_cnn.row_softmax(logits, column, column < 0) == 0
    scores = disparity_errors(np.array([11.5, 104, 14, np.nan]), np.array([10, 100, 10, 10]))
    assert scores == pytest.approx(
        {"over_1px": 100, "over_2px": 75, "over_3px": 75, "d1": 50, "mean_px": 9.5 / 3}
    )
