"""Runs a predictor over a split, or reads saved predictions, and averages the scores."""

import collections
import dataclasses
import itertools
import math
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from absl import logging
from ml_collections import ConfigDict

from depth_motion import progress, runtime, settings
from depth_motion.data import datasets, scored_frames
from depth_motion.data.readers import kitti_splits
from depth_motion.data.scored_frames import Parts
from depth_motion.errors import UserError, choose
from depth_motion.evaluation import report
from depth_motion.evaluation.keeping import Keeper, Options
from depth_motion.inference.loading import load
from depth_motion.io import files, images, packed
from depth_motion.tasks import TASKS
from depth_motion.tasks.predictor import Predictor
from depth_motion.tasks.protocol import Pictures, Protocol, Scored, Scoring
from depth_motion.tasks.saved import Saved

Result = dict[str, Any]

_PICTURED = 6


def evaluate(
    workdir: str | Path,
    overrides: Mapping[str, Any] | None = None,
    config: ConfigDict | None = None,
    step: int | str | None = None,
    **options: Any,
) -> Result:
    """Prints a table, writes JSON, CSV and pictures under `workdir/eval`, and returns the JSON.

    With the `config` of a baseline, or with `predictions`, the workdir need not exist. `step` is as
    for `load`, and `options` are the fields of `Options`.
    """
    own, folder = Options(**options), packed.results_folder(workdir)
    if own.predictions:
        saved = _saved(own, config or settings.get_config("kitti"), overrides or {})
        return evaluate_predictor(saved, folder, f"of_{saved.path.resolve().stem}", own)
    predictor = load(config or workdir, overrides, even_if_unfit=True, step=step)
    label = "" if step is None else f"step_{predictor.step}"
    return evaluate_predictor(predictor, folder, label, own)


def evaluate_predictor(
    source: Predictor | Saved, workdir: str | Path, label: str = "", options: Options | None = None
) -> Result:
    """`evaluate`, for a model that is loaded already. A `label` joins the files' names."""
    options, task = options or Options(), TASKS[source.task]
    name, protocol = _protocol(source)
    options.check_saving({} if protocol.score else task.forms)
    scoring = _scoring(source, protocol, options.parts)
    split = scoring.facts.get("split", source.config.eval.split)
    named = name, split, label, scoring.facts.get("sequences", ""), *options.labels
    stem = (
        files.location(workdir) / "eval" / re.sub(r"\W+", "-", "_".join(filter(None, named)))[:99]
    )
    with Keeper(stem, options, task.forms) as keeper:
        result, rows = _gather(source, name, protocol, scoring, keeper.add)
        print(report.table(result), flush=True)
        panels = {} if isinstance(source, Saved) else task.panels(source, rows[0])
        _write(stem, result, rows, panels, keeper)
        keeper.finish(scoring.order, result["units"])
    control = isinstance(source, Saved) and result["scores"].get("constant_control")
    if control and report.lead(result["scores"])[task.metric] > control[task.metric]:
        logging.warning("These predictions are worse than a constant. Check --form and --metres.")
    return result


def score_split(predictor: Predictor) -> tuple[Result, list[Pictures]]:
    """The scores of the split that the predictor's config names, and pictures of a few images."""
    name, protocol = _protocol(predictor)
    return _gather(
        predictor, name, protocol, _scoring(predictor, protocol, Parts()), lambda _: None
    )


def _saved(options: Options, config: ConfigDict, overrides: Mapping[str, Any]) -> Saved:
    """Of the config, only the data and the protocol count."""
    runtime.prepare()
    settings.check(config := settings.override(config, overrides))
    able = {
        name: kind
        for kind, task in reversed(TASKS.items())
        for name, protocol in task.protocols.items()
        if (protocol.score_saved if protocol.score else task.score_saved)
    }
    path, kind = (
        Path(options.predictions).expanduser(),
        choose(able, config.eval.protocol, "eval.protocol"),
    )
    return Saved(path, options.form, options.metres, config, kind)


def _write(
    stem: Path, result: Result, rows: list[Pictures], panels: Pictures, keeper: Keeper
) -> None:
    try:
        stem.parent.mkdir(parents=True, exist_ok=True)
        files.write_json(stem.with_suffix(".json"), result)
        images.write_image(stem.with_suffix(".png"), report.picture(rows))
        for name, panel in panels.items():
            images.write_image(stem.with_name(f"{stem.name}_{name}.png"), panel)
        print(f"Wrote {stem}.json, .csv and .png{keeper.write_beside()}")
    except OSError as error:  # As in a colleague's workdir, or on a read-only disk.
        logging.warning(
            "The scores are not saved, since %s cannot be written: %s", stem.parent, error
        )


def _scoring(source: Predictor | Saved, protocol: Protocol, parts: Parts) -> Scoring:
    task, facts = TASKS[source.task], {}
    if parts != Parts() and (protocol.score or protocol.stored_size):
        raise UserError("--masks and --boxes are for the protocols of depth and of disparity.")
    if own := protocol.score_saved if isinstance(source, Saved) else protocol.score:
        return own(source)
    data, split = source.config.data.to_dict(), source.config.eval.split
    if protocol.stored_size:
        data["height"], data["width"] = protocol.stored_size
    frames = scored_frames.open_split(data, split, task.fields, protocol.truth, parts)
    options = datasets.make_request(data, split)[1].options
    if "resolution" in options:
        facts["resolution"] = options["resolution"]
    if options.get("max_depth") and not options["relative"]:
        facts["cap"] = min(protocol.cap or math.inf, options["max_depth"])
    score: Any = task.score_saved if isinstance(source, Saved) else task.score
    return Scoring(score(source, frames, protocol), facts, order=frames.order)


def _gather(
    source: Predictor | Saved,
    name: str,
    protocol: Protocol,
    scoring: Scoring,
    watch: Callable[[Scored], None],
) -> tuple[Result, list[Pictures]]:
    scored: Iterator[Scored] = progress.counted(scoring.images, "Scoring", "images")
    by_shot, shown, every = collections.defaultdict(list), [], 1
    for count, image in enumerate(scored):
        watch(image)
        by_shot[image.shot].append((image.scores, image.pixels))
        if count % every == 0:  # Thinned as it goes, to stay spread over a split of any length.
            shown.append(image.draw)
        if len(shown) > _PICTURED:
            shown, every = shown[::2], 2 * every
    if not by_shot:
        split = source.config.eval.split
        raise UserError(f"No image of the {split} split has {protocol.truth} truth to score.")
    result = _result(source, name, protocol, by_shot)
    result["images_in_split"] = scoring.size or result["images_in_split"]
    result["protocol"] |= {**protocol.facts, **scoring.facts}
    if isinstance(source, Saved):
        stated = {"path": str(source.path), "form": source.form, "metres": source.metres}
        result["predictions"] = {key: value for key, value in stated.items() if value}
    # The split val of KITTI's lists lies in the training drives, as published.
    if result["protocol"]["split"] != "val" and (
        seen := kitti_splits.overlap(source.videos, by_shot)
    ):
        result["trained_on"] = seen
    return result, [draw() for draw in dict.fromkeys(shown)]


def _result(
    source: Predictor | Saved,
    name: str,
    protocol: Protocol,
    by_shot: Mapping[str, list[report.Weighted]],
) -> Result:
    config, everything = source.config, list(itertools.chain(*by_shot.values()))
    scores = report.average(everything, protocol.pooled)
    scaling = "median per image" + ", except in the row unscaled" * ("unscaled" in scores)
    return {
        "step": source.step,
        "units": source.units,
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
        "images_of_row": dict(collections.Counter(row for own, _ in everything for row in own)),
        "by_shot": {
            shot: {"images": len(own), **report.average(own, protocol.pooled)}
            for shot, own in by_shot.items()
        },
    }


def _protocol(source: Predictor | Saved) -> tuple[str, Protocol]:
    """The one that the config names, as it applies to the files at hand, and its name."""
    config = source.config
    if not config.eval.protocol:
        raise UserError(
            f"The dataset {config.data.name} has no truth. To score on another, set "
            "--config.data.name, --config.data.root and --config.eval.protocol."
        )
    fitting, name = TASKS[source.task].protocols, config.eval.protocol
    protocol = choose(fitting, name, "eval.protocol")
    if protocol.otherwise and not datasets.has_truth(
        config.data, config.eval.split, protocol.truth
    ):
        name, protocol = protocol.otherwise, fitting[protocol.otherwise]
    pooled = protocol.pooled or config.data.name in protocol.pooled_on
    return name, dataclasses.replace(protocol, pooled=pooled)
