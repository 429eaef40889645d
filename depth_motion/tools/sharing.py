"""Packing a trained model for others, with a card that says what it is and how it scores."""

import re
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from depth_motion import methods, progress, runtime, settings
from depth_motion.data import datasets
from depth_motion.errors import UserError
from depth_motion.evaluation import report
from depth_motion.evaluation.evaluator import Result, score_split
from depth_motion.inference import loading
from depth_motion.io import checkpoints, files, packed
from depth_motion.io.checkpoints import Record
from depth_motion.methods.contract import Method
from depth_motion.methods.terms import own_weights
from depth_motion.tasks.predictor import Predictor

_OF_SCORING = ("data.", "eval.")


def pack(
    workdir: str | Path,
    output: str | Path,
    overrides: Mapping[str, Any] | None = None,
    score: bool = True,
    step: checkpoints.Step = None,
) -> Path:
    """Writes a folder that opens like the workdir: the weights, the config and a model card.

    The card's scores are measured now, of these weights. Overrides under `data` and `eval` say on
    what; any others are packed with the model. `step` is as for `load`.
    """
    runtime.prepare()
    if files.is_remote(output):
        raise UserError(f"Pack into a local folder, and upload that to {output}.")
    packed.refuse_foreign(folder := files.location(output))
    overrides = overrides or {}
    record, params = packed.read_model(workdir, step)
    predictor = loading.from_checkpoint(record, params, overrides)
    health = checkpoints.read_health(files.location(workdir), record)
    record["health"] = {name: float(value) for name, value in health.items()}
    loading.refuse_unfit(workdir, record, predictor)
    result = _scores(predictor) if score and predictor.config.eval.protocol else None

    lasting = {key: value for key, value in overrides.items() if not key.startswith(_OF_SCORING)}
    config = settings.override(settings.from_json(record["config"]), lasting)
    shared = packed.shareable(record | {"config": config.to_dict()})
    card = model_card(predictor, config, shared, result)
    packed.write(folder, shared | {"scores": result}, params, card)
    return folder


def _scores(predictor: Predictor) -> Result:
    try:
        result, _ = score_split(predictor)
    except UserError as error:
        raise UserError(
            f"Cannot score the model for its card, which --no_scores would skip. {error}"
        ) from error
    print(report.table(result := result | {"by_shot": {}}), flush=True)
    return result


def model_card(
    predictor: Predictor, trained: ConfigDict, shared: Record, result: Result | None
) -> str:
    """Markdown under the hub's front matter. Of the `trained` config, no path is shown."""
    facts = _facts(predictor, trained, shared)
    rows = "\n".join(f"| {name} | {text} |" for name, text in facts.items() if text)
    scores = "This model has not been scored."
    if result:  # Indented, the table stays text whatever it holds.
        scores = "Measured when it was packed.\n\n" + textwrap.indent(report.table(result), "    ")
    return f"""---
library_name: depth_motion
tags: [depth_motion, jax, flax]
---

# {predictor.gives.capitalize()}

Open it with `depth_motion.load("hf://USER/NAME")`, or give that name or this folder as `--workdir`.

## Model and data

| | |
|---|---|
{rows}

`{packed.RECORD}` has every setting.

## Protocol and scores

{scores}
"""


def _facts(predictor: Predictor, trained: ConfigDict, shared: Record) -> dict[str, str]:
    config = settings.from_json(shared["config"])
    data, encoder = config.data, trained.get("model", {}).get("encoder", {})
    source, method = datasets.SOURCES.get(data.name), methods.build_model(config)
    chosen = [*(source.options if source else ()), "scenes", "validation"]
    published = config.get("model", {}).get("encoder", {}).get("weights")
    own = own_weights(method, config) if isinstance(method, Method) else {}
    is_private = trained.init_from and not config.init_from
    return {
        "Method": _code(config.method),
        "Units": predictor.units,
        "Network's input": "{1}x{0}".format(*predictor.size) if "height" in data else "",
        "Encoder": _code(encoder.get("kind")),
        "Pretrained weights": _code(published) or "a local file" * bool(encoder.get("weights")),
        "Started from": "another run, whose data is not listed"
        if is_private
        else _code(config.init_from),
        "Training data": _code(data.name),
        "Data settings": _settings({key: data.get(key) for key in chosen}),
        "Videos or scenes": progress.some(list(map(_code, shared["videos"])), 6),
        "Training": f"{predictor.step:,} steps in batches of {config.train.batch_size}, "
        f"seed {config.seed}"
        + ", a trial too short to learn" * predictor.is_trial
        + ", before the end of its run" * (not shared.get("finished", True)),
        "The author's own loss terms": _settings(own),
        "Needs the author's code, by `--plugin`": _settings(loading.own_code(config)),
    }


def _settings(values: Mapping[str, Any]) -> str:
    return ", ".join(_code(f"{key}={value}") for key, value in values.items() if value)


def _code(text: str | None) -> str:
    """A span that no name can break out of, nor out of its table's cell."""
    return "`{}`".format(re.sub(r"[`|\\\s]+", " ", text)) if text else ""
