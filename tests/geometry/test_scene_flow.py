import cv2
import jax
import numpy as np
import pytest

from depth_motion.geometry.scene_flow import with_flows


def random_motion(seed, size=(4, 6)):
    rng, step = np.random.default_rng(seed), np.eye(4)
    step[:3] = np.column_stack([cv2.Rodrigues(rng.normal(0, 0.1, 3))[0], rng.normal(0, 0.3, 3)])
    arrays = {
        "depth": rng.uniform(4, 9, size),
        "next_from_current": step,
        "object_motion": rng.normal(0, 0.3, (*size, 3)) * (rng.random((*size, 3)) < 0.3),
        "intrinsics": np.array([7, 9, 2.2, 1.7]),
    }
    return {key: np.float32(values) for key, values in arrays.items()}


@pytest.mark.parametrize("function", [with_flows, jax.jit(with_flows)], ids=["numpy", "traced"])
@pytest.mark.parametrize("seed", range(3))
def test_flows_against_one_point_at_a_time(function, seed):
    result = jax.device_get(function(motion := random_motion(seed)))
    fx, fy, cx, cy = motion["intrinsics"]
    for (row, column), depth in np.ndenumerate(motion["depth"]):
        point = depth * np.array([(column - cx) / fx, (row - cy) / fy, 1])
        own = motion["object_motion"][row, column]
        x, y, z = moved = (motion["next_from_current"] @ [*point, 1])[:3] + own
        flow = fx * x / z + cx - column, fy * y / z + cy - row
        assert result["scene_flow"][row, column] == pytest.approx(moved - point, abs=1e-5)
        assert result["optical_flow"][row, column] == pytest.approx(flow, abs=1e-4)
        assert result["moving"][row, column] == own.any()
    assert result["optical_flow"].dtype == result["scene_flow"].dtype == np.float32


def test_a_point_that_passes_the_camera_has_finite_flow():
    motion = random_motion(0) | {"next_from_current": np.eye(4)}
    motion["object_motion"][..., 2] = -motion["depth"]
    assert np.isfinite(with_flows(motion)["optical_flow"]).all()
