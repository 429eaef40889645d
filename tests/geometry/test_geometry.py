"""Geometry and losses against the ray caster, which shares no code with them."""

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from depth_motion.data import transforms
from depth_motion.data.readers import raycast
from depth_motion.geometry import alignment, cameras, rigid
from depth_motion.geometry.ground import fit_ground
from depth_motion.geometry.warp import warp_pixels
from depth_motion.methods.depth_and_motion.losses import motion_evidence, priors, reprojection
from depth_motion.ops.resize import average_pool
from depth_motion.ops.sampling import sample_bilinear
from tests.helpers import SIZE

INTRINSICS = raycast.street_intrinsics(SIZE)[None]


class Rendered:
    """Frame 1 of a street, with frames 2 and 0 as its neighbours."""

    def __init__(self, seed):
        street = raycast.random_street(seed)
        before, self.image, self.next = (
            np.float32(raycast.render_image(street, time, SIZE)[None] / 255) for time in range(3)
        )
        depth, motion = raycast.render_truth(street, 1, SIZE)
        self.depth, self.motion = np.where(depth > 0, depth, 1e3)[None], motion[None]
        self.moving, self.speed = self.motion.any(-1), street.speed
        poses = [
            np.linalg.inv(street.world_from_camera(t)) @ street.world_from_camera(1) for t in (2, 0)
        ]
        poses = np.float32(poses)[:, None]
        self.rotations, self.translations = poses[..., :3, :3], poses[..., :3, 3]
        neighbours = np.stack([self.next, before])
        self.views = reprojection.Views(
            jnp.asarray(self.image), neighbours, np.ones((2, 1), bool), INTRINSICS
        )

    def error(self, motion):
        translation = self.translations[0][:, None, None] + motion
        warp = warp_pixels(self.depth, self.rotations[0], translation, INTRINSICS)
        difference = abs(sample_bilinear(self.next, warp.x, warp.y) - self.image).mean(-1)
        return np.where(warp.in_view, difference, np.nan)


@pytest.fixture(scope="module", params=[0, 1, 2])
def street(request):
    return Rendered(request.param)


def test_true_depth_and_motion_warp_one_frame_onto_the_other(street):
    error = street.error(street.motion)
    assert np.nanmedian(error) < 0.1 * np.median(abs(street.next - street.image).mean(-1)) + 0.002
    assert np.nanmean(error[street.moving]) < 0.5 * np.nanmean(street.error(0.0)[street.moving])


def test_alignment_finds_the_camera_motion_despite_moving_cars(street):
    start = (np.eye(3, dtype=np.float32)[None], 0.7 * street.translations[0])
    rotation, translation = jax.jit(alignment.align, static_argnums=(5, 6))(
        street.image.mean(-1), street.next.mean(-1), street.depth, INTRINSICS, start, (4, 2, 1), 6
    )
    np.testing.assert_allclose(rotation, street.rotations[0], atol=2e-3)
    np.testing.assert_allclose(translation, street.translations[0], atol=0.1 * street.speed)


def test_ground_fit_finds_the_camera_height(street):
    ground = jax.jit(fit_ground)(1 / street.depth, INTRINSICS)
    assert ground.camera_height[0] == pytest.approx(raycast.CAMERA_HEIGHT, rel=0.1)
    at_infinity = np.where(street.moving, 1e3, street.depth)
    true, sunk = (
        priors.below_ground(1 / d, ground.inverse_depth) for d in (street.depth, at_infinity)
    )
    assert sunk > 10 * true


def test_ground_fit_allows_for_pitch():
    _, y = cameras.pixel_rays(INTRINSICS, SIZE)
    inverse = jnp.broadcast_to(jnp.maximum(y * np.cos(0.1) + np.sin(0.1), 1e-3) / 1.2, (1, *SIZE))
    assert fit_ground(inverse, INTRINSICS, 0.1).camera_height[0] == pytest.approx(1.2, rel=1e-4)


def test_evidence_points_at_moving_cars_even_when_depth_puts_them_at_infinity(street):
    inverse = 1 / np.where(street.moving, 1e3, street.depth)
    ground = fit_ground(1 / street.depth, INTRINSICS).inverse_depth
    speeds = np.float32([[street.speed], [-street.speed]])
    evidence = jax.jit(motion_evidence.compare_hypotheses, static_argnums=6)(
        street.views, inverse, ground, street.rotations, street.translations, speeds, 4, 0.008
    )
    share = average_pool(np.float32(street.moving), 4)
    positive = np.maximum(evidence.strength, 0)
    assert positive[share == 1].mean() > 10 * positive[share == 0].mean()


def test_a_missing_neighbour_is_never_the_best():
    errors = np.float32([[[[0.5]], [[0.5]]], [[[0.0]], [[0.1]]]])
    best = reprojection.min_reprojection(errors, np.array([[True, True], [False, True]]))
    np.testing.assert_allclose(best.ravel(), [0.5, 0.1])


def test_scaling_depth_and_translation_together_changes_no_loss(street):
    @jax.jit
    def losses(scale):
        depth, translations = scale * street.depth, scale * street.translations[:, :, None, None]
        photometric = reprojection.errors(street.views, depth, street.rotations, translations)
        return photometric.mean(), priors.smoothness(depth, street.image)

    np.testing.assert_allclose(losses(0.01), losses(1.0), rtol=1e-4)


def test_flipping_and_warping_commute_with_the_principal_point_off_centre(street):
    intrinsics = np.float32([100, 90, 0.3 * SIZE[1], 25])

    def warped(frame, other, angles, translation):
        rotation = rigid.rotation_from_angles(np.float32([angles]))
        shift = np.float32(translation).reshape(1, 1, 1, 3)
        warp = warp_pixels(frame["depth"][None], rotation, shift, frame["intrinsics"][None])
        return sample_bilinear(other["image"][None], warp.x, warp.y)[0]

    frame = {"image": street.image[0], "depth": street.depth[0], "intrinsics": intrinsics}
    pair = [frame, {"image": street.next[0]}]
    flipped = [transforms.crop_and_resize(x, transforms.Crop(SIZE, flip=True)) for x in pair]
    np.testing.assert_allclose(
        warped(*flipped, [0.01, -0.02, -0.03], [-0.1, 0.05, -0.5]),
        warped(*pair, [0.01, 0.02, 0.03], [0.1, 0.05, -0.5])[:, ::-1],
        atol=1e-4,
    )


@pytest.mark.parametrize("seed", range(5))
def test_resizing_cropping_and_flipping_keep_each_pixels_ray(seed):
    intrinsics = np.float32([[120, 110, 50, 40]])
    x, y = np.broadcast_arrays(*cameras.pixel_rays(intrinsics, (90, 140)))
    frame = {"image": np.dstack([x[0], y[0], x[0]]), "intrinsics": intrinsics[0]}
    view = transforms.random_crop(np.random.default_rng(seed), (90, 140), (32, 64), flip=True)
    result = transforms.crop_and_resize(frame, view)
    x, y = np.broadcast_arrays(*cameras.pixel_rays(result["intrinsics"][None], view.size))
    np.testing.assert_allclose(result["image"][..., 0], -x[0] if view.flip else x[0], atol=1e-3)
    np.testing.assert_allclose(result["image"][..., 1], y[0], atol=1e-3)


def test_resizing_sparse_depth_invents_no_values():
    depth = np.float32(np.random.default_rng(0).choice([0, 10], (40, 60)))
    for size in ((17, 23), (77, 91)):
        frame = {"image": cv2.merge([depth] * 3), "depth": depth}
        assert set(transforms.crop_and_resize(frame, transforms.Crop(size))["depth"].flat) == {
            0,
            10,
        }


def test_inverse_undoes_a_motion():
    rotation, translation = (
        rigid.rotation_from_angles(np.float32([[0.3, -0.2, 0.5]])),
        np.ones((1, 3)),
    )
    there, back = (
        rigid.transform_matrix(*m)
        for m in ((rotation, translation), rigid.invert(rotation, translation))
    )
    np.testing.assert_allclose(np.array(back) @ np.array(there), [np.eye(4)], atol=1e-6)
