"""Scoring whole paths on KITTI's odometry sequences: a model's, or those that are saved."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from depth_motion.data import datasets
from depth_motion.data.readers import kitti_odometry
from depth_motion.data.readers.kitti_odometry import Sequence
from depth_motion.data.sources import SNIPPET
from depth_motion.errors import UserError
from depth_motion.io import figures, images, reconstruction
from depth_motion.io.camera import Camera
from depth_motion.io.inputs import Item
from depth_motion.io.media import Media
from depth_motion.io.reconstruction import Poses
from depth_motion.tasks.motion import metrics, paths
from depth_motion.tasks.motion.metrics import Ratio, Ratios
from depth_motion.tasks.motion.predictor import MotionPredictor
from depth_motion.tasks.protocol import Pictures, Protocol, Scored, Scoring
from depth_motion.tasks.saved import Saved

_Path = tuple[Poses, list[int]]  # With the number of each pose's frame.


def _score[S: (MotionPredictor, Saved)](
    path_of: Callable[[S, Sequence, int], _Path], source: S
) -> Scoring:
    config = source.config
    selection = datasets.select(config.data, config.eval.split, config.eval.sequences)
    split, sequences = kitti_odometry.select(selection)
    truths = {own: kitti_odometry.read_path(own.truth) for own in sequences}

    def scored() -> Iterator[Scored]:
        for sequence, true in truths.items():
            predicted, numbers = path_of(source, sequence, len(true))
            yield from _frames(
                sequence, predicted, true[numbers], numbers, source.units == "metres"
            )

    facts = {"dataset": "kitti_odometry", "split": split}
    facts |= {"sequences": selection.names} if selection.names else {}
    # Sequences 09 and 10 have 1,591 and 1,201 frames.
    size = 2792 if split == "test" and not selection.names else sum(map(len, truths.values()))
    return Scoring(scored(), facts, size)


def _tracked(predictor: MotionPredictor, sequence: Sequence, length: int) -> _Path:
    """The path that a prediction writes for the folder of frames."""
    pictures, folder = sequence.pictures(), sequence.folder / kitti_odometry.LEFT
    numbers = list(pictures)
    if len(numbers) < SNIPPET or numbers[-1] >= length or np.ptp(numbers) >= len(numbers):
        raise UserError(
            f"{folder} should hold at least {SNIPPET} frames with no gap, each with a line in "
            f"{sequence.truth}. It has {len(numbers)}, and that file has {length}."
        )
    lens = tuple(sequence.lens()[0].tolist()) if predictor.takes_intrinsics else None
    camera = Camera(lens, source="its calibration") if lens else None
    item = Item(Media(folder, list(pictures.values())), sequence.number, camera=camera)
    tracked = predictor.track(item.frames, item.pinhole, str(folder), item.bars())
    path = [own.world_from_camera for own in tracked]
    if item.faults:
        raise UserError(f"A path needs every frame, but one was {next(iter(item.faults.values()))}")
    return np.array(path, float), numbers


def _read(saved: Saved, sequence: Sequence, length: int) -> _Path:
    """A line for each true pose, or for each of the frames that are here."""
    is_folder = saved.path.is_dir()
    if saved.form or not (is_folder or saved.config.eval.sequences.isdecimal()):
        raise UserError(
            "Saved paths take no --form. They are a folder with 09.txt and 10.txt, or one file "
            "whose sequence --config.eval.sequences names."
        )
    predicted = kitti_odometry.read_path(
        file := saved.path / sequence.truth.name if is_folder else saved.path
    )
    predicted[:, :3, 3] *= saved.metres or 1
    numbers = list(range(length) if len(predicted) == length else sequence.pictures())
    if len(predicted) != len(numbers) or numbers[-1] >= length or np.ptp(numbers) >= len(numbers):
        raise UserError(f"{file} has {len(predicted)} poses, but {sequence.truth} has {length}.")
    return predicted, numbers


def _frames(
    sequence: Sequence, predicted: Poses, true: Poses, numbers: list[int], in_metres: bool
) -> Iterator[Scored]:
    """A frame has the scores of the snippet and of the stretches that start at it."""
    straight = np.tile(np.eye(4), (len(true), 1, 1))
    straight[:, 2, 3] = np.arange(len(true))
    rows = {"aligned": _errors(predicted, true, scales=True)}
    rows |= {"unscaled": _errors(predicted, true, scales=False)} if in_metres else {}
    rows["straight_control"] = _errors(straight, true, scales=True)

    @functools.cache
    def draw() -> Pictures:
        own, other = predicted[:, :3, 3], paths.from_first(true)[:, :3, 3]
        both = {"truth": other, "prediction, aligned": paths.fit_similarity(own, other)(own)}
        return {"from above": figures.from_above(both, f"Sequence {sequence.number}")}

    def plot(path: Path) -> None:
        images.write_image(path, draw()["from above"])

    write = functools.partial(reconstruction.write_kitti, world_from_camera=predicted)
    files: dict = {f"{sequence.number}.txt": write, f"{sequence.number}.png": plot}
    for index, number in enumerate(numbers):
        scores, weights = metrics.as_scores({name: row[index] for name, row in rows.items()})
        name = f"{sequence.name}/{number:06d}"
        yield Scored(sequence.name, scores, draw, weights, name, files={} if index else files)


def _errors(predicted: Poses, true: Poses, scales: bool) -> list[Ratios]:
    """For each frame. The published ATE always fits a scale, so it comes only with `scales`."""
    fit = paths.fit_similarity(predicted[:, :3, 3], true[:, :3, 3], scales)
    distances = np.linalg.norm(fit(predicted[:, :3, 3]) - true[:, :3, 3], axis=-1)
    scaled = predicted.copy()
    scaled[:, :3, 3] *= fit.scale
    rows: list[Ratios] = [{} for _ in true]
    snippets = [np.s_[start : start + SNIPPET] for start in range(len(true) - SNIPPET + 1)] * scales
    errors = [paths.as_published(paths.snippet_error(predicted[s], true[s])) for s in snippets]
    for row, error in zip(rows, errors, strict=False):
        row["ate_5_frames"] = Ratio(error, 1)
    if errors:
        rows[0]["ate_std"] = Ratio(float(np.std(errors)) * len(errors), len(errors))
    for start in range(0, len(true), paths.DRIFT_STRIDE):
        drifts = paths.drift(scaled, true, start)
        for name, total in zip(("t_err", "r_err"), drifts.sum(0), strict=True):
            rows[start][name] = Ratio(total, len(drifts))
    return [row | {"rmse": Ratio(x, 1)} for row, x in zip(rows, distances, strict=True)]


PROTOCOL = Protocol(
    "poses",
    cap=None,
    pooled=True,
    score=functools.partial(_score, _tracked),
    score_saved=functools.partial(_score, _read),
    facts={
        "scaling": "ATE per snippet; the rest per sequence, except in a row unscaled",
        "average": "snippets, stretches or frames",
    },
)
