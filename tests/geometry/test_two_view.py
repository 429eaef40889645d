"""Flow and the camera's motion, measured on rendered streets."""

import dataclasses

import cv2
import jax
import numpy as np
import pytest

from depth_motion.data import transforms
from depth_motion.data.readers import raycast
from depth_motion.geometry import cameras, epipolar, two_view
from depth_motion.methods.depth_and_motion.losses import parallax
from tests.helpers import frames, true_measurement, true_step

SIZE, GRID = (96, 288), (48, 144)
CAMERA, HALF = raycast.street_intrinsics(SIZE), raycast.street_intrinsics(GRID)[None]


def batched(measured):
    return jax.tree.map(lambda x: x[None], measured)


def degrees(rotation, other):
    return np.degrees(cv2.norm(cv2.Rodrigues(np.float64(rotation.T @ other))[0]))


def inverse_depth(measured, camera=HALF):
    rays = cameras.matched_rays(camera, measured.flow[None])
    found = epipolar.triangulate(*rays, measured.rotation[None], measured.direction[None])
    return (found.parallax / found.sensitivity)[0], found.off_line[0]


@pytest.mark.parametrize("seed", range(3))
def test_travel_is_measured_both_ways_despite_moving_cars(seed):
    street = raycast.random_street(seed)
    both = two_view.measure(*frames(2, seed, SIZE), CAMERA)
    for measured, (time, other) in zip(both, ((0, 1), (1, 0)), strict=True):
        step = true_step(street, time, other)
        length = np.linalg.norm(step[:3, 3])
        assert measured.direction @ step[:3, 3] / length > np.cos(np.radians(4))
        assert degrees(measured.rotation, step[:3, :3]) < 0.2
        depth, motion = raycast.render_truth(street, time, GRID)
        sound = (measured.weight > 0.5) & ~motion.any(-1) & (depth > 0)
        assert sound.mean() > 0.1
        assert np.median(abs(inverse_depth(measured)[0] * depth / length - 1)[sound]) < 0.1


@pytest.mark.parametrize("zoom", [1, 1.25])
@pytest.mark.parametrize("angle", [0, 0.02])
def test_a_camera_that_stands_or_turns_does_not_travel_whatever_passes_by(angle, zoom):
    (image,), rotation = frames(1, 0, SIZE), cv2.Rodrigues(np.array([0.0, angle, 0]))[0]
    fx, fy, cx, cy = CAMERA
    matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
    other = cv2.warpPerspective(image, matrix @ rotation @ np.linalg.inv(matrix), SIZE[::-1])
    other[30:80, 104:204] = image[30:80, 100:200]
    measured, _ = two_view.measure(image, other, CAMERA * np.float32([zoom, zoom, 1, 1]))
    assert measured.is_known
    assert not measured.direction.any()
    assert degrees(measured.rotation, rotation) <= np.degrees(angle) * (0.05 if zoom == 1 else 0.2)


@pytest.mark.parametrize("size", [SIZE, (3, 200)])
def test_nothing_is_known_of_blank_frames(size):
    blank = np.full((*size, 3), 90, np.uint8)
    measured, _ = two_view.measure(blank, blank, CAMERA)
    assert not (measured.is_known or measured.weight.any())


def test_exact_flow_triangulates_to_the_depth_also_after_a_crop_and_a_flip():
    street = raycast.random_street(1)
    measured, depth = true_measurement(street, 0, 1, GRID), raycast.render_truth(street, 0, GRID)[0]
    frame = {"image": np.zeros((*GRID, 3), np.uint8), "depth": depth, "intrinsics": HALF[0]}
    crop = transforms.Crop((40, 100), (6, 30, 40, 100), flip=True)
    frame = transforms.crop_and_resize(frame, crop)
    measured = transforms.crop_flow(measured, crop, GRID, crop.size)
    inverse, off_line = inverse_depth(measured, frame["intrinsics"][None])
    length, known = np.linalg.norm(true_step(street, 0, 1)[:3, 3]), frame["depth"] > 0
    np.testing.assert_allclose((inverse * frame["depth"])[known], length, rtol=0.01)
    assert abs(off_line).max() < 1e-5


def test_travel_is_in_the_depths_unit_and_the_loss_is_least_for_the_true_depth():
    street = raycast.random_street(1)
    depth = raycast.render_truth(street, 0, GRID)[0]
    true = 7 / np.where(depth > 0, depth, 1e4)[None]
    seen = parallax.triangulate(batched(true_measurement(street, 0, 1, GRID)), HALF)

    @jax.jit
    def fitted(inverse):
        length = parallax.travel(seen, inverse)
        return length[0], parallax.parallax_loss(seen, inverse, length, 0.1)

    length = np.linalg.norm(true_step(street, 0, 1)[:3, 3]) / 7
    assert fitted(true) == pytest.approx((length, 0), abs=1e-4)
    partly_wrong = true * np.where(np.arange(GRID[1]) < 20, 3, 1)
    assert fitted(partly_wrong)[0] == pytest.approx(length, rel=0.03)
    assert fitted(true**0.5)[1] > fitted(true**0.8)[1] > 0.01


def test_the_refitted_pose_leaves_least_error_under_the_true_focal_length():
    street = dataclasses.replace(raycast.random_street(1), phase=0.0)
    true = batched(true_measurement(street, 0, 3, GRID))
    turn = np.float32(cv2.Rodrigues(np.array([0.001, -0.002, 0.001]))[0])
    rough = true._replace(rotation=turn @ true.rotation)

    @jax.jit
    def error(zoom):
        camera = HALF * jax.numpy.array([zoom, zoom, 1, 1])
        return parallax.epipolar_loss(parallax.triangulate(parallax.refit(rough, camera), camera))

    assert 10 * error(1.0) < min(error(0.8), error(1.25))
    assert error(1.0) < parallax.epipolar_loss(parallax.triangulate(rough, HALF)) / 100
