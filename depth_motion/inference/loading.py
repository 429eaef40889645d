"""Making a predictor of a checkpoint, if it is fit to be one."""

import contextlib
import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from depth_motion import methods, runtime, settings
from depth_motion.backbones.encoders import ENCODERS
from depth_motion.compatibility import When, may_change
from depth_motion.data import datasets
from depth_motion.data.sources import Lens
from depth_motion.errors import UserError, explaining
from depth_motion.io import checkpoints, files, packed
from depth_motion.methods.contract import Method, Params, collapse
from depth_motion.tasks import TASKS
from depth_motion.tasks.predictor import Predictor

_TABLES: dict[str, Mapping[str, Any]] = {"method": methods.METHODS, "model.encoder.kind": ENCODERS}


def load(
    source: str | Path | ConfigDict,
    overrides: Mapping[str, Any] | None = None,
    even_if_unfit: bool = False,
    step: checkpoints.Step = None,
) -> Predictor:
    """Opens a workdir, a packed folder, hf://USER/NAME, or the config of a baseline.

    `overrides` change config values by dotted key. A run that has collapsed, or was stopped before
    it could learn, is refused unless `even_if_unfit`. `step` is another's number, or "best".
    """
    runtime.prepare()
    if isinstance(source, ConfigDict):
        return from_checkpoint({"config": source.to_dict(), "step": 0, "videos": []}, {}, overrides)
    record, params = packed.read_model(source, step)
    damaged = explaining(f"The {packed.RECORD} of {source} is damaged ({{cause}}).")
    with damaged if packed.is_packed(source) else contextlib.nullcontext():
        predictor = from_checkpoint(record, params, overrides)
        if not even_if_unfit:
            refuse_unfit(source, record, predictor)
    return predictor


def refuse_unfit(source: str | Path, record: checkpoints.Record, predictor: Predictor) -> None:
    """Refuses a run that has collapsed, or was stopped before it could learn."""
    if predictor.is_trial and not record.get("finished", True):
        raise UserError(
            f"{source} was stopped at step {predictor.step}, before it could learn. Resume it with "
            "the command that began it."
        )
    model = methods.build_model(predictor.config)
    if floors := not predictor.is_trial and isinstance(model, Method) and model.floors:
        health = checkpoints.read_health(files.location(source), record)
        if problem := collapse(health, {name: floors[name] for name in floors.keys() & health}):
            raise UserError(f"{source} cannot predict. {problem}")


def own_code(config: ConfigDict) -> dict[str, str]:
    """The settings that name a user's own code, without which the model cannot predict."""
    values = settings.flatten(config)

    def is_ours(entry: Any) -> bool:
        module = inspect.getmodule(getattr(entry, "encode", entry))
        return bool(module and module.__name__.startswith("depth_motion."))

    named = {key: values[key] for key in _TABLES if key in values}
    return {key: name for key, name in named.items() if not is_ours(_TABLES[key].get(name))}


def from_checkpoint(
    record: checkpoints.Record, params: Params, overrides: Mapping[str, Any] | None
) -> Predictor:
    """`load`, for a checkpoint that has been read."""
    overrides = overrides or {}
    trained = settings.from_json(record["config"])
    _require_code(trained)
    config = settings.override(trained, overrides)
    rules = dict(methods.build_model(trained).may_change) if overrides else {}
    if trained.data.get("relative") and not config.data.relative:  # It never learned metres.
        rules["data.relative"] = When.NEVER
    for key in overrides:
        if not may_change(key, When.LOADING, rules):
            raise UserError(f"config.{key} is fixed by training and cannot be changed here.")
    settings.check(config)
    _refuse_leak(trained, config, record["step"])
    model = methods.build_model(config)
    if isinstance(model, Method) and not params:
        raise UserError(f"{config.method} has to be trained. Train it, then pass its --workdir.")
    params = jax.device_put(params)
    function = jax.jit(model.predict) if model.traceable else model.predict
    params = jax.jit(model.precompute)(params) if model.precompute else params
    step, videos = record["step"], record["videos"]
    lenses = [Lens(tuple(size), focal) for size, focal in record.get("lenses", ())]
    usual = getattr(datasets.SOURCES.get(trained.data.name), "camera", None)  # For early records.
    origin = repr((record.get("seconds"), config.method, sorted(overrides.items())))
    lenses = lenses or ([usual] if usual else [])
    about = videos, lenses, origin, model.takes_flow
    return TASKS[model.task].predictor(
        config, step, model.task, model.units, params, function, load, *about
    )


def _require_code(trained: ConfigDict) -> None:
    """A stored config never makes us import anything. The user has to name the code."""
    for key, name in own_code(trained).items():
        if name not in _TABLES[key]:
            raise UserError(
                f"This model's config.{key} is {name!r}, which is not part of depth_motion. Name "
                "the module or config that defines it with --plugin=FILE.py; in Python, import it."
            )


def _refuse_leak(trained: ConfigDict, config: ConfigDict, step: int) -> None:
    """Dividing the same data another way would score frames that were trained on."""
    roots = [files.resolved(files.location(own.data.root)) for own in (trained, config)]
    # A packed model has lost its root, but a published dataset is the same wherever it lies.
    source = datasets.SOURCES.get(trained.data.name)
    is_published = source and source.published and trained.data.name == config.data.name
    is_same = roots[0] == roots[1] or (is_published and not trained.data.root)
    if not step or config.eval.split == "train" or not is_same:
        return
    for key in ("validation", "held_out", "kitti_split"):
        matters = key == "held_out" or config.eval.split == "val"
        if matters and trained.data.get(key) != config.data.get(key):
            raise UserError(
                f"This model was trained with config.data.{key} = {trained.data[key]!r}. With "
                "another value, frames that it has trained on would be scored as unseen."
            )
