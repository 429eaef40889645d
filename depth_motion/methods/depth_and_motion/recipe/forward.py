"""A training batch as the networks see it.

Each frame of a pair has two neighbours: on side 0 the opposite frame, on side 1 the frame beyond
the pair.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from depth_motion.geometry import cameras, rigid
from depth_motion.geometry.alignment import Pose
from depth_motion.geometry.two_view import Measurement
from depth_motion.geometry.warp import Warp, warp_pixels
from depth_motion.methods.contract import Batch, to_float
from depth_motion.methods.depth_and_motion.common import opposite, twice, unpair
from depth_motion.methods.depth_and_motion.losses import parallax, reprojection
from depth_motion.methods.depth_and_motion.losses.parallax import Parallax
from depth_motion.methods.depth_and_motion.recipe.networks import DepthPrediction, Networks, grey
from depth_motion.ops.resize import Size, average_pool, resize


class Clip(NamedTuple):
    """Frames with their depth and the camera's motion to each neighbour."""

    pyramid: dict[int, Float[Array, "2*n h w 3"]]  # By factor: the frames, then those beyond.
    exists: Bool[Array, "2 n"]
    intrinsics: Float[Array, "n 4"]
    prediction: DepthPrediction
    rotations: Float[Array, "2 n 3 3"]
    translations: Float[Array, "2 n 3"]
    measured: Measurement  # By side and frame, as is the rest.
    parallax: Parallax
    guessed: tuple[Array, Array]  # The network's pose, which stands in where none is measured.
    off_centre: Float[Array, " n"]  # The squared angle by which the principal point has moved.

    @property
    def directions(self) -> Float[Array, "2 n"]:
        """1 towards a later neighbour, -1 towards an earlier one."""
        return jnp.repeat(jnp.array([[1.0, -1.0], [-1.0, 1.0]]), len(self.intrinsics) // 2, 1)

    def size(self, factor: int) -> Size:
        _, height, width, _ = self.pyramid[1].shape
        return height // factor, width // factor

    def camera(self, factor: int) -> Float[Array, "n 4"]:
        return cameras.resize_intrinsics(self.intrinsics, self.size(1), self.size(factor))

    def inverse_depth(self, factor: int) -> Float[Array, "n h w"]:
        return self.prediction.inverse_depth_at(self.size(factor))

    def views(self, factor: int, colour: bool = True) -> reprojection.Views:
        frames = self.pyramid[factor]
        image, outer = jnp.split(frames if colour else grey(frames)[..., None], 2)
        neighbours = jnp.stack([opposite(image), outer])
        return reprojection.Views(image, neighbours, self.exists, self.camera(factor))

    def warp_to_opposite(self, factor: int, residual: Float[Array, "n h w 3"]) -> Warp:
        total = self.translations[0, :, None, None] + resize(residual, self.size(factor))
        depth = 1 / self.inverse_depth(factor)
        return warp_pixels(depth, self.rotations[0], total, self.camera(factor))


def forward(networks: Networks, batch: Batch, num_videos: int = 0) -> Clip:
    """Runs the depth and pose networks on a batch."""
    pyramid = {1: to_float(jnp.concatenate([unpair(batch["pair"]), unpair(batch["outer"])]))}
    for factor in (2, 4, 8):
        pyramid[factor] = average_pool(pyramid[factor // 2], 2)
    maps = [unpair(level) for level in batch["maps"]] if "maps" in batch else None
    prediction = networks.predict_depth(jnp.split(pyramid[1], 2)[0], maps)

    # Motion is predicted forwards in time and inverted. If the network gave both directions, it
    # could get one of them wrong for free, since only the better neighbour counts.
    first, second, before, after = jnp.split(grey(pyramid[2]), 4)
    earlier = jnp.concatenate([first, second, before])
    later = jnp.concatenate([second, after, first])
    forward, bottleneck = networks.camera_motion(earlier, later)
    b = len(first)
    rotations, translations = (
        jnp.stack([jnp.concatenate([f[:b], r[:b]]), jnp.concatenate([r[2 * b :], f[b : 2 * b]])])
        for f, r in zip(forward, rigid.invert(*forward), strict=True)
    )
    labels = (batch["video"], batch["flipped"], num_videos)
    intrinsics = twice(networks.intrinsics(batch["intrinsics"], bottleneck[:b], *labels))
    has_outer = unpair(batch["has_outer"])
    exists = jnp.stack([jnp.ones_like(has_outer), has_outer])
    measured = Measurement._make(unpair(batch[key]).swapaxes(0, 1) for key in Measurement._fields)
    size, guessed = pyramid[1].shape[1:3], (rotations, translations)
    if networks.config.model.intrinsics != "given":
        camera = cameras.resize_intrinsics(intrinsics, size, measured.weight.shape[2:])
        measured = jax.vmap(parallax.refit, (0, None))(measured, camera)
    poses, seen = jax.vmap(
        lambda own, guess: measured_pose(own, prediction, intrinsics, size, guess)
    )(measured, guessed)
    off_centre = jnp.square(
        (intrinsics - twice(batch["intrinsics"]))[:, 2:] / intrinsics[:, :2]
    ).sum(-1)
    if networks.config.loss.weights.get("epipolar"):
        # Other terms hold the pose fixed, and would bend the intrinsics to suit it.
        intrinsics = jax.lax.stop_gradient(intrinsics)
    return Clip(
        pyramid, exists, intrinsics, prediction, *poses, measured, seen, guessed, off_centre
    )


def measured_pose(
    measured: Measurement,
    prediction: DepthPrediction,
    intrinsics: Float[Array, "n 4"],
    size: Size,
    guess: Pose,
) -> tuple[Pose, Parallax]:
    """The measured pose in the unit of the predicted depth, or the `guess` where there is none."""
    grid, known = measured.weight.shape[1:], measured.is_known[:, None]
    seen = parallax.triangulate(measured, cameras.resize_intrinsics(intrinsics, size, grid))
    length = parallax.travel(seen, prediction.inverse_depth_at(grid))[:, None]
    rotation = jnp.where(known[..., None], measured.rotation, guess[0])
    return (rotation, jnp.where(known, length * measured.direction, guess[1])), seen
