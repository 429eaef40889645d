"""The protocols that score `motion` on real pairs of frames: tracked boxes, flow and masks."""

import collections
from collections.abc import Callable
from functools import partial

import numpy as np

from depth_motion.data import datasets
from depth_motion.data.pipeline import Example
from depth_motion.data.readers import davis, kitti_boxes, kitti_flow, kitti_tracks
from depth_motion.data.sources import Pair, Pairs, Selection
from depth_motion.errors import UserError
from depth_motion.geometry import cameras
from depth_motion.io import figures, images, pictures
from depth_motion.io.camera import Camera
from depth_motion.io.images import Rgb
from depth_motion.tasks.motion import metrics, path_protocol
from depth_motion.tasks.motion.metrics import Ratios
from depth_motion.tasks.motion.predictor import MotionPredictor
from depth_motion.tasks.motion.scoring import draw_motion
from depth_motion.tasks.protocol import Pictures, Protocol, Scored, Scoring
from depth_motion.threads import FEW, in_parallel

_FARTHEST = 50.0  # Metres, of the lidar points that count.

Draw = Callable[[bool], Pictures]  # Whether at full size, or as a row of small tiles.
# From a pair's image and truth, and the model's result: rows of scores, and how to draw them.
Comparison = Callable[[Rgb, Example, Example], tuple[dict[str, Ratios], Draw]]


def _score(
    read: Callable[[Selection], Pairs],
    compare: Comparison,
    predictor: MotionPredictor,
    by_clip: bool = False,
) -> Scoring:
    config = predictor.config
    selection = datasets.select(config.data, config.eval.split, config.eval.sequences)
    dataset, split, pairs = read(selection)
    lengths = collections.Counter(pair.shot for pair in pairs)

    def score(pair: Pair) -> Scored:
        image, following = images.read_images(*pair.views)
        truth, size = _checked_truth(pair, image, following), image.shape[:2]
        camera = cameras.guess_intrinsics(size) if pair.intrinsics is None else pair.intrinsics
        given = camera.tolist() if predictor.takes_intrinsics else None
        result = predictor.motion(image, following, given, pair.video)
        rows, draw = compare(image, truth | {"intrinsics": camera}, result)
        scores, weights = metrics.as_scores(rows, 1 / lengths[pair.shot] if by_clip else 1)
        name = f"{pair.shot}/{pair.views[0].stem}"
        return Scored(pair.shot, scores, partial(draw, False), weights, name, partial(draw, True))

    facts = {"dataset": dataset, "split": split}
    facts |= {"sequences": selection.names} if selection.names else {}
    return Scoring(in_parallel(score, pairs, FEW), facts)


def _checked_truth(pair: Pair, image: Rgb, following: Rgb) -> Example:
    truth, size = pair.truth(), image.shape[:2]
    maps = {key: truth[key] for key in truth.keys() - {"points", "velocity"} if truth[key].ndim > 1}
    for key, values in (maps | {"next frame": following}).items():
        if values.shape[:2] != size:
            sizes = (f"{width}x{height}" for height, width in (size, values.shape[:2]))
            raise UserError(
                "{} is {}, but its {key} map is {}.".format(pair.views[0], *sizes, key=key)
            )
    if pair.intrinsics is not None:
        Camera(tuple(pair.intrinsics), source="its calibration").check(size, pair.views[0])
    return truth


def against_boxes(image: Rgb, truth: Example, result: Example) -> tuple[dict[str, Ratios], Draw]:
    """Each lidar point in view takes the prediction at its nearest pixel."""
    x, y, depth = truth["points"].T
    places = np.rint(cameras.project(x, y, depth, truth["intrinsics"][None])).reshape(2, -1)[::-1]
    in_view = ((places >= 0) & (places < np.array(image.shape[:2])[:, None])).all(0)
    counts = in_view & (depth < _FARTHEST)
    at, velocity = tuple(places[:, counts].astype(int)), truth["velocity"][counts]
    scale = metrics.depth_scale(result["depth"][at], depth[counts])
    field = scale * result["object_motion"]
    predicted, true = (scale * result["depth"][at], field[at]), (depth[counts], velocity)
    in_box, parts = truth["in_box"][counts], kitti_boxes.parts(velocity, truth["classes"][counts])

    def of_part(part: np.ndarray) -> Ratios:
        own, other = ((depths[part], speeds[part]) for depths, speeds in (predicted, true))
        return metrics.of_points(own, other, in_box[part])

    def draw(in_full: bool) -> Pictures:
        dots = np.zeros_like(field)
        for offset in np.ndindex(5, 3):  # Lidar points are too small to see.
            near = np.add(at, np.subtract(offset, (2, 1))[:, None]).T
            moves = velocity * metrics.moves(velocity)[:, None]
            dots[*near.clip(0, np.subtract(image.shape[:2], 1)).T] = moves
        speed = pictures.full_speed(dots) or pictures.full_speed(field)
        scaled = {"depth": scale * result["depth"], "object_motion": field}
        drawn = _predicted(image, scaled, in_full, speed, "m")
        drawn["true object motion"] = draw_motion(dots, speed, image, in_full)
        if in_full:
            error = np.full(image.shape[:2], np.nan)
            error[at] = np.linalg.norm(field[at] - velocity, axis=-1)
            drawn["error"] = figures.error(error, 1, "m a frame", image)
        return drawn

    rows = {name: of_part(part) for name, part in parts.items() if part.any()}
    return {"object_motion": metrics.of_points(predicted, true, in_box)} | rows, draw


def _flow(image: Rgb, truth: Example, result: Example) -> tuple[dict[str, Ratios], Draw]:
    parts = {"all_pixels": np.ones(image.shape[:2], bool)}
    if "moving" in truth:
        parts |= {"background": ~truth["moving"], "foreground": truth["moving"]}
    errors = metrics.flow_errors(result, truth)

    def draw(in_full: bool) -> Pictures:
        drawn = _predicted(image, result, in_full)
        if in_full:
            return drawn | {"error": figures.error(errors["epe"], 10, "px", image)}
        return drawn | {"flow's error, up to 10 px": pictures.colour_disparity(errors["epe"], 10)}

    return {name: metrics.of_flow(errors, part) for name, part in parts.items()}, draw


def _masks(image: Rgb, truth: Example, result: Example) -> tuple[dict[str, Ratios], Draw]:
    masks = {"moving": result["moving"], "everything_control": np.ones_like(truth["moving"])}

    def draw(in_full: bool) -> Pictures:
        drawn = _predicted(image, result, in_full)
        drawn["true mask"] = image * truth["moving"][..., None]
        wrong = np.uint8(255) * (result["moving"] != truth["moving"])
        return drawn | ({"error": images.as_rgb(wrong)} if in_full else {})

    return {name: metrics.of_mask(mask, truth["moving"]) for name, mask in masks.items()}, draw


def _predicted(
    image: Rgb, result: Example, in_full: bool, speed: float = 0, unit: str = "units"
) -> Pictures:
    depth, nearest = result["depth"], pictures.near_depth(result["depth"])
    return {
        "image": image,
        "depth": figures.depth(depth, nearest, unit) if in_full else pictures.colour_depth(depth),
        "object motion": draw_motion(result["object_motion"], speed, image, in_full),
    }


PROTOCOLS = {
    "kitti_motion": Protocol(
        "tracked_boxes",
        cap=_FARTHEST,
        pooled=True,
        score=partial(_score, kitti_tracks.pairs, against_boxes),
        facts={"scaling": "median per image", "average": "lidar points"},
    ),
    "kitti_flow": Protocol(
        "flow_and_disparity",
        cap=None,
        pooled=True,
        test_size=200,
        score=partial(_score, kitti_flow.pairs, _flow),
        facts={"scaling": "median per image, for d1, d2 and sf", "average": "pixels; epe: images"},
    ),
    "davis": Protocol(
        "masks",
        cap=None,
        pooled=True,
        score=partial(_score, davis.pairs, _masks, by_clip=True),
        facts={"average": "each clip's images, then clips"},
    ),
    "kitti_odometry": path_protocol.PROTOCOL,
}
