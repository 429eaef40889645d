"""Why the published losses find no cars on the rendered street."""

import jax
import numpy as np
from scipy.spatial.transform import Rotation

from depth_motion.data.readers import raycast
from depth_motion.methods.depth_and_motion import common
from depth_motion.methods.depth_and_motion.paper import loss
from tests.helpers import configure

SIZE, SKY = (32, 96), 80.0


def true_outputs(seed):
    """Both directions of a street's first pair."""
    street = raycast.random_street(seed)
    poses = np.array([street.world_from_camera(time) for time in range(3)])
    there = np.linalg.inv(poses[1]) @ poses[0]
    steps = np.array([there, np.linalg.inv(there)])
    depth, (forward, onward) = zip(
        *(raycast.render_truth(street, time, SIZE) for time in (0, 1)), strict=True
    )
    return loss.Outputs(
        np.array([raycast.render_image(street, time, SIZE) / 255 for time in (0, 1)]),
        np.where(depth, depth, SKY),
        Rotation.from_matrix(steps[:, :3, :3]).as_euler("XYZ"),
        steps[:, :3, 3],
        np.array([forward, -onward @ poses[2, :3, :3].T @ poses[0, :3, :3]]),
        np.array([raycast.street_intrinsics(SIZE)] * 2),
    )


def test_the_published_loss_would_rather_put_moving_cars_far_away_than_move_them():
    terms, weights = jax.jit(loss.loss_terms), configure("kitti_paper").loss.weights
    truths = [true_outputs(seed) for seed in range(0, 12, 2)]

    def at_rest(own):
        """Each car where a static one would have its flow."""
        share = own.total_translation[..., 2] / own.translation[:, None, None, 2]
        depth = np.minimum(own.depth / np.maximum(share, 1e-3), SKY)
        return own._replace(depth=depth, residual=0 * own.residual)

    def total(outputs):
        return sum(sum(common.weighted(terms(own), weights).values()) for own in outputs)

    assert total(map(at_rest, truths)) < total(truths)
