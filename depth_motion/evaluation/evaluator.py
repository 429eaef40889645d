"""Runs a predictor over a split, and averages the scores."""

import collections
import dataclasses
import itertools
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from absl import logging
from ml_collections import ConfigDict

from depth_motion import progress
from depth_motion.data import datasets
from depth_motion.errors import UserError, choose
from depth_motion.evaluation import report
from depth_motion.inference.loading import load
from depth_motion.io import files, images, packed
from depth_motion.tasks import TASKS
from depth_motion.tasks.predictor import Predictor
from depth_motion.tasks.protocol import Pictures, Protocol, Scoring

Result = dict[str, Any]

_PICTURED = 6


def evaluate(
    workdir: str | Path,
    overrides: Mapping[str, Any] | None = None,
    config: ConfigDict | None = None,
    step: int | str | None = None,
) -> Result:
    """Prints a table, writes JSON and pictures under `workdir/eval`, and returns the JSON.

    With the `config` of a baseline, the workdir need not exist. `step` is as for `load`.
    """
    predictor = load(config or workdir, overrides, even_if_unfit=True, step=step)
    label = "" if step is None else f"step_{predictor.step}"
    return evaluate_predictor(predictor, packed.results_folder(workdir), label)


def evaluate_predictor(predictor: Predictor, workdir: str | Path, label: str = "") -> Result:
    """`evaluate`, for a model that is loaded already. A `label` joins the files' names."""
    result, rows = score_split(predictor)
    print(report.table(result), flush=True)
    facts = result["protocol"]
    named = facts["name"], facts["split"], label, facts.get("sequences", "")
    stem = (
        files.location(workdir) / "eval" / re.sub(r"\W+", "-", "_".join(filter(None, named)))[:99]
    )
    panels = TASKS[predictor.task].panels(predictor, rows[0])
    try:
        stem.parent.mkdir(parents=True, exist_ok=True)
        files.write_json(stem.with_suffix(".json"), result)
        images.write_image(stem.with_suffix(".png"), report.picture(rows))
        for name, panel in panels.items():
            images.write_image(stem.with_name(f"{stem.name}_{name}.png"), panel)
        print(f"Wrote {stem}.json and .png")
    except OSError as error:  # As in a colleague's workdir, or on a read-only disk.
        logging.warning(
            "The scores are not saved, since %s cannot be written: %s", stem.parent, error
        )
    return result


def score_split(predictor: Predictor) -> tuple[Result, list[Pictures]]:
    """The scores of the split that the predictor's config names, and pictures of a few images."""
    (name, protocol), split = _protocol(predictor), predictor.config.eval.split
    scoring = protocol.score(predictor) if protocol.score else _of_prepared(predictor, protocol)
    scored = progress.counted(scoring.images, "Scoring", "images")
    by_shot, shown, every = collections.defaultdict(list), [], 1
    for count, image in enumerate(scored):
        by_shot[image.shot].append((image.scores, image.pixels))
        if count % every == 0:  # Thinned as it goes, to stay spread over a split of any length.
            shown.append(image.draw)
        if len(shown) > _PICTURED:
            shown, every = shown[::2], 2 * every
    if not by_shot:
        raise UserError(f"No image of the {split} split has {protocol.truth} truth to score.")
    result = _result(predictor, name, protocol, by_shot)
    result["protocol"] |= {**protocol.facts, **scoring.facts}
    return result, [draw() for draw in shown]


def _of_prepared(predictor: Predictor, protocol: Protocol) -> Scoring:
    task, facts = TASKS[predictor.task], {}
    data, split = predictor.config.data.to_dict(), predictor.config.eval.split
    if protocol.stored_size:
        data["height"], data["width"] = protocol.stored_size
    frames = datasets.open_frames(data, split, task.fields, protocol.truth)
    options = datasets.make_request(data, split)[1].options
    if "resolution" in options:
        facts["resolution"] = options["resolution"]
    if options.get("max_depth") and not options["relative"]:
        facts["cap"] = min(protocol.cap or math.inf, options["max_depth"])
    return Scoring(task.score(predictor, frames, protocol), facts)


def _result(
    predictor: Predictor,
    name: str,
    protocol: Protocol,
    by_shot: Mapping[str, list[report.Weighted]],
) -> Result:
    config, everything = predictor.config, list(itertools.chain(*by_shot.values()))
    scores = report.average(everything, protocol.pooled)
    scaling = "median per image" + ", except in the row unscaled" * ("unscaled" in scores)
    return {
        "step": predictor.step,
        "units": predictor.units,
        "protocol": {
            "name": name,
            "split": config.eval.split,
            "truth": protocol.truth,
            "crop": protocol.crop_name,
            "cap": protocol.cap,
            "scaling": scaling if "median_scaled" in scores else "none",
            "dataset": config.data.name,
            "average": "pixels" if protocol.pooled else "images",
        },
        "images": len(everything),
        "images_in_split": (config.eval.split == "test" and protocol.test_size) or len(everything),
        "scores": scores,
        "by_shot": {
            shot: {"images": len(own), **report.average(own, protocol.pooled)}
            for shot, own in by_shot.items()
        },
    }


def _protocol(predictor: Predictor) -> tuple[str, Protocol]:
    """The one that the config names, as it applies to the files at hand, and its name."""
    config = predictor.config
    if not config.eval.protocol:
        raise UserError(
            f"The dataset {config.data.name} has no truth. To score on another, set "
            "--config.data.name, --config.data.root and --config.eval.protocol."
        )
    fitting, name = TASKS[predictor.task].protocols, config.eval.protocol
    protocol = choose(fitting, name, "eval.protocol")
    if protocol.otherwise and not datasets.has_truth(
        config.data, config.eval.split, protocol.truth
    ):
        name, protocol = protocol.otherwise, fitting[protocol.otherwise]
    pooled = protocol.pooled or config.data.name in protocol.pooled_on
    return name, dataclasses.replace(protocol, pooled=pooled)
