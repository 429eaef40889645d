"""Runs a predictor over a split, and averages the scores."""

import collections
import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from depth_motion.data import datasets
from depth_motion.data.clips import guess_stored_intrinsics
from depth_motion.data.pipeline import Example
from depth_motion.data.runs import Run
from depth_motion.data.sources import SNIPPET, Frame
from depth_motion.errors import UserError, choose
from depth_motion.evaluation import report, scoring
from depth_motion.evaluation.protocols import PROTOCOLS, Protocol
from depth_motion.inference.predictor import Predictor, load
from depth_motion.io import files, images

_PICTURED = 6


def evaluate(workdir: str | Path, overrides: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Prints a table, writes JSON and a picture under `workdir/eval`, and returns the JSON."""
    predictor = load(workdir, overrides)
    result, picture = score_split(predictor)
    folder = Path(workdir) / "eval"
    folder.mkdir(exist_ok=True)
    stem = folder / f"{result['protocol']['name']}_{result['protocol']['split']}"
    files.write_json(stem.with_suffix(".json"), result)
    images.write_image(stem.with_suffix(".png"), picture)
    print(f"{report.table(result)}\nWrote {stem}.json and {stem}.png")
    return result


def score_split(predictor: Predictor) -> tuple[dict[str, Any], images.Rgb]:
    """The scores of the split that the predictor's config names, and a picture of a few images."""
    config = predictor.config
    name, split = config.eval.protocol, config.eval.split
    if not name:
        raise UserError(
            f"The dataset {config.data.name} has no truth. To score on another, set "
            "--config.data.name, --config.data.root and --config.eval.protocol."
        )
    protocol = choose(PROTOCOLS, name, "eval.protocol")
    frames = datasets.open_frames(config.data, split, truth=protocol.truth)

    by_shot, shown = _score_images(predictor, frames, protocol)
    everything = list(itertools.chain(*by_shot.values()))
    if not everything:
        raise UserError(f"No image of the {split} split has {protocol.truth} truth to score.")
    result = {
        "step": predictor.step,
        "units": predictor.units,
        "protocol": {
            "name": name, "split": split, "truth": protocol.truth, "crop": protocol.crop_name,
            "cap": protocol.cap, "scaling": "median per image, except in the row unscaled",
        },
        "images": len(everything),
        "images_in_split": (split == "test" and protocol.test_size) or len(everything),
        "scores": _average(everything),
        "by_shot": {shot: {"images": len(s), **_average(s)} for shot, s in by_shot.items()},
    }  # fmt: skip
    return result, report.picture(shown)


def _score_images(
    predictor: Predictor, frames: datasets.Frames, protocol: Protocol
) -> tuple[dict[str, list[scoring.Scores]], list[list[images.Rgb]]]:
    """Each image's scores by shot, and pictures of a few that are spread over the split."""
    in_metres, learned = predictor.units == "metres", predictor.config.model.intrinsics != "given"
    by_shot = collections.defaultdict(list)
    shown: list[list[images.Rgb]] = []
    for run in tqdm(frames.runs, "Scoring", unit=" clips", disable=None):
        for index, snippet, results in _snippets(_predictions(predictor, frames, run), run.start):
            if scores := scoring.score_image(snippet[0], results[0], protocol, in_metres):
                scores["camera"] = scoring.score_camera(snippet, results, learned)
                by_shot[run.shot].append(scores)
                if index * _PICTURED >= len(shown) * len(frames.records):
                    shown.append(report.picture_row(snippet[0], results[0]))
    return by_shot, shown


def _predictions(
    predictor: Predictor, frames: datasets.Frames, run: Run
) -> Iterator[tuple[Frame, Example]]:
    """Each frame of a run with its prediction. The last has no motion, for want of a next frame."""
    batch_size, end = predictor.config.eval.batch_size, run.start + run.length
    for start in range(run.start, end, batch_size):
        chunk = [frames[index] for index in range(start, min(start + batch_size + 1, end))]
        examples = []
        for frame, following in zip(chunk[:batch_size], [*chunk[1:], chunk[-1]], strict=False):
            given = predictor.config.model.intrinsics == "given"
            camera = frame["intrinsics"] if given else guess_stored_intrinsics(frame)
            pair = {"image": frame["image"], "next_image": following["image"]}
            examples.append(pair | {"intrinsics": camera})
        if start == end - 1 and "depth" not in chunk[0]:
            yield chunk[0], {}  # Only its pose is needed.
            return
        results = predictor.run(examples, batch_size)
        if start + len(results) == end:
            results[-1] = {"depth": results[-1]["depth"]}
        yield from zip(chunk, results, strict=False)


def _snippets(
    predictions: Iterator[tuple[Frame, Example]], index: int
) -> Iterator[tuple[int, list[Frame], list[Example]]]:
    """For each frame with true depth: its index, and it with up to SNIPPET - 1 that follow."""
    window = collections.deque(itertools.islice(predictions, SNIPPET))
    while window:
        if "depth" in window[0][0]:
            yield index, [frame for frame, _ in window], [result for _, result in window]
        window.popleft()
        window.extend(itertools.islice(predictions, 1))
        index += 1


def _average(images: list[scoring.Scores]) -> scoring.Scores:
    """Each metric's mean over the images that have it."""
    values: dict[str, dict[str, list[float]]] = {}
    for scores in images:
        for row, metrics in scores.items():
            for metric, value in metrics.items():
                values.setdefault(row, {}).setdefault(metric, []).append(value)
    return {
        row: {m: float(np.mean(v)) for m, v in metrics.items()} for row, metrics in values.items()
    }
