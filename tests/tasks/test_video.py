"""What a clip's neighbouring frames add to a network that is wrong about depth and motion."""

import itertools

import numpy as np
import pytest

from depth_motion.data.readers import raycast
from depth_motion.io.camera import Camera
from depth_motion.io.media import Frame
from tests.helpers import configure, frames, predictor_of, true_step

SIZE = (96, 288)
STREET, CLIP = raycast.random_street(2), frames(6, 2, SIZE)
TRUTH = [raycast.render_truth(STREET, time, SIZE) for time in range(6)]


def tracked(times, network=SIZE, adjusted=True):
    """The network flattens depth, wavers in scale and in tilt, and has travel's length wrong."""
    calls = itertools.count()

    def predict(params, batch):
        rows = (network[0] - SIZE[0]) // 2
        seen = batch["image"][0, rows : rows + SIZE[0]]
        time = next(time for time, own in enumerate(CLIP) if (own == seen).all())
        sign, step = (-1) ** (next(calls) if len(set(times)) == 1 else time), np.eye(4, dtype="f")
        depth = np.where(TRUTH[time][0] > 0, TRUTH[time][0], 100) ** 0.6
        depth *= np.exp(sign * np.linspace(0, 0.2, SIZE[1]))
        step[:3] = np.column_stack(
            [batch["rotation"][0], (0.3 + 0.05 * sign) * batch["direction"][0]]
        )
        depth = np.pad(np.float32(depth), ((rows, rows), (0, 0)), "edge")
        result = {
            "depth": depth,
            "next_from_current": step,
            "object_motion": np.zeros((1, 1, 3), "f"),
        }
        return {key: x[None] for key, x in result.items()} | {"intrinsics": batch["intrinsics"]}

    config = configure("demo", {"data.height": network[0], "data.width": network[1]})
    model = predictor_of(config, 999, "motion", "relative", {}, predict, takes_flow=True)
    clip = [Frame(CLIP[time], number, number, "") for number, time in enumerate(times)]
    camera = Camera(tuple(raycast.street_intrinsics(SIZE)))
    return list(model.track(lambda: clip, camera, shots=None if adjusted else ()))


@pytest.mark.parametrize("adjusted", [True, False])
@pytest.mark.parametrize(("times", "network"), [(range(6), SIZE), (range(5, -1, -1), (160, 288))])
def test_depth_is_corrected_and_the_path_has_the_true_direction_and_one_scale(
    times, network, adjusted
):
    path = tracked(times, network, adjusted)
    depth, motion = TRUTH[times[3]]
    static = (depth > 0) & ~motion.any(-1)
    errors = np.log(path[3].scale * path[3].result["depth"][static] / depth[static])
    of_network = 0.4 * np.log(depth[static])
    spread = [np.median(abs(x - np.median(x))) for x in (errors, of_network)]
    assert spread[0] < 0.4 * spread[1]
    # The depth's own scale also gives the path its length.
    positions = np.array([own.world_from_camera[:3, 3] for own in path]) / np.exp(np.median(errors))
    true = [true_step(STREET, time, times[0])[:3, 3] for time in times]
    np.testing.assert_allclose(positions, true, atol=0.4 * STREET.speed)


def test_a_parked_camera_stays_where_it_is_and_its_depth_does_not_flicker():
    path = tracked([0] * 8)
    np.testing.assert_allclose(path[-1].world_from_camera, np.eye(4), atol=1e-12)
    change = np.log(path[-1].result["depth"] / path[-2].result["depth"])
    assert abs(change).mean() < 0.03  # The network's is 0.2.
