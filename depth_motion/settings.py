"""Finding, overriding, checking and comparing configs."""

import copy
import difflib
import json
import math
import re
import runpy
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from absl import flags
from ml_collections import ConfigDict
from ml_collections.config_flags.tuple_parser import TupleParser

from depth_motion.errors import UserError, explaining, one_of
from depth_motion.sizes import SIZES

DATA_FOLDERS = ("splits_dir", "truth_root", "masks_root")  # Beside `data.root`.
INPUT_PATHS = (
    "init_from",
    "data.poses",
    "eval.depth_workdir",
    *(f"data.{k}" for k in ("root", *DATA_FOLDERS)),
)
PATHS = (*INPUT_PATHS, "data.cache_dir")
WEIGHTS_SUFFIX = ".safetensors"  # Weights without it are a name on the hub.
PACKED_WEIGHTS = "model" + WEIGHTS_SUFFIX

_WEIGHT = re.compile(r"loss\.weights\.(\w+)")
_PACKAGED = Path(__file__).parent / "configs"
_LENGTHS = ("train.num_steps", "train.minutes", "train.epochs")
_ANGLES = ("pitch", "roll", "yaw")  # Only these may be negative.
_POSITIVE = (
    "data.height", "data.width", "data.frame_gap", "data.echo", "data.echo_pool",
    "train.batch_size", "train.learning_rate", "eval.batch_size", "train.accumulate",
)  # fmt: skip
# Settings that older workdirs lack, with the values that they were in effect trained with.
_ADDED_SINCE_FORMAT_1 = {
    "init_from": "", "train.optimiser": "adamw", "train.momentum": 0.9, "train.tenfold_drops": (),
    "train.accumulate": 1, "train.profile_steps": 0, "size": "", "num_devices": 1,
    "train.epochs": 0.0, "train.min_steps": 0, "train.assisted_steps": 0, "data.kitti_split": "all",
    "data.resolution": "quarter", "data.validation": 0.0, "data.intrinsics": "",
    "data.max_depth": 500.0, "data.needs_parallax": False, "revision": 1,
    "train.keep_checkpoints": 2, "train.validations": 0, "train.validation_images": 200,
}  # fmt: skip
_ADDED_FOR_VIDEO = {
    "data.poses": "",
    "data.held_out": "",
    "data.min_shift": 0.0,
    "data.follow_aspect": False,
    "eval.sequences": "",
}


def get_sweep(name: str) -> dict[str, dict[str, Any]]:
    """The named sets of overrides that a config file's `get_sweep` lists, or one without any."""
    return _run_config_file(name.partition(":")[0], "get_sweep", lambda: {"default": {}})


def get_config(name: str | Path) -> ConfigDict:
    """Runs a config file, or the packaged config of that name. NAME:VARIANT picks a variant."""
    return _locked(_run_config_file(name, "get_config"))


def _locked(config: ConfigDict) -> ConfigDict:
    """No key can be added but the weight of a loss term, which the method checks."""
    with config.unlocked():
        if "loss" not in config:
            config.loss = ConfigDict()
        if "weights" not in config.loss:
            config.loss.weights = ConfigDict()
    config.lock().loss.weights.unlock()
    return config


def _run_config_file(name: str | Path, function: str, default: Any = None) -> Any:
    """Calls a function of a config file with the variant, if the name has one."""
    packaged = {p.stem: p for p in _PACKAGED.glob("[a-z]*.py") if not p.stem.endswith("base")}
    file, *variant = [str(name)] if Path(name).is_file() else str(name).rsplit(":", 1)
    path = packaged.get(file, Path(file))
    if not path.is_file():
        raise UserError(f"No config {file}. Give a file or one of: {', '.join(sorted(packaged))}.")
    with explaining(f"{function}({', '.join(map(repr, variant))}) of {path} failed: {{cause}}"):
        return runpy.run_path(str(path)).get(function, default)(*variant)


def default_workdir(name: str) -> Path:
    """runs/CONFIG, or runs/CONFIG_VARIANT."""
    return Path("runs", Path(name).name.replace(".py", "").replace(":", "_"))


def override(config: ConfigDict, changes: Mapping[str, Any]) -> ConfigDict:
    """A copy with dotted keys changed. Text is parsed as the type of the value that it replaces."""
    lengths = [key for key in _LENGTHS if key in changes]
    if lengths[1:]:
        raise UserError(f"Give --config.{lengths[0]} or --config.{lengths[1]}, not both.")
    values = flatten(config)
    result = _locked(copy.deepcopy(config))  # A copy keeps settings that follow others.
    for key, value in changes.items():
        if key not in values and (term := _WEIGHT.fullmatch(key)):
            result.loss.weights[term[1]] = values[key] = 0.0
        if key not in values:
            close = difflib.get_close_matches(key, values, n=1)
            hint = f" Did you mean {close[0]}?" if close else ""
            raise UserError(f"Unknown config key {key}.{hint}")
        value = _parse(key, str(value), values[key]) if isinstance(value, str | Path) else value
        result.update_from_flattened_dict({key: value})
    if {"data.height", "data.width"} & changes.keys() and "data.follow_aspect" in values:
        result.data.follow_aspect = result.data.follow_aspect and "data.follow_aspect" in changes
    if lengths:
        result.update_from_flattened_dict({key: 0 for key in _LENGTHS if key not in lengths})
    if lengths and "train.min_steps" not in changes:
        result.train.min_steps = 0
    return result


def check(config: ConfigDict) -> None:
    """Refuses values that no method could use."""
    values = flatten(config)
    if not any(values[key] for key in _LENGTHS):
        raise UserError(f"One of config.{', config.'.join(_LENGTHS)} must be above 0.")
    if config.size:
        one_of(SIZES, config.size, "size")
    for key, value in values.items():
        if isinstance(value, int | float) and not math.isfinite(value):
            raise UserError(f"config.{key} must be finite; it is {value}.")
        if key in _POSITIVE and value <= 0:
            raise UserError(f"config.{key} must be above 0; it is {value}.")
        if isinstance(value, int | float) and value < 0 and not key.endswith(_ANGLES):
            raise UserError(f"config.{key} cannot be negative; it is {value}.")
    for key in ("data.max_zoom", "data.flow_zoom"):
        if values.get(key, 1) < 1:
            raise UserError(f"config.{key} must be at least 1; it is {values[key]}.")


def flatten(config: ConfigDict) -> dict[str, Any]:
    """Values by dotted key."""

    def walk(section: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for key, value in section.items():
            if isinstance(value, dict):
                yield from walk(value, f"{prefix}{key}.")
            else:
                yield prefix + key, value

    return dict(walk(config.to_dict(), ""))


def from_json(values: Mapping[str, Any]) -> ConfigDict:
    """The inverse of storing `config.to_dict()` as JSON, which turns tuples into lists."""

    def restore(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: restore(inner) for key, inner in value.items()}
        return tuple(value) if isinstance(value, list) else value

    config = ConfigDict(restore(values))
    added = _ADDED_SINCE_FORMAT_1 | (_ADDED_FOR_VIDEO if "frame_gap" in config.data else {})
    for key, value in added.items():
        *section, name = key.split(".")
        owner = config[section[0]] if section else config
        if name not in owner:
            owner[name] = value
    return config.lock()


def _parse(key: str, text: str, old: Any) -> Any:
    try:
        if old is None:  # Stands for a number or a truth value that is taken from elsewhere.
            value = json.loads(text.lower())
            return {bool: value, int: value, float: value}[type(value)]
        if isinstance(old, tuple):
            parts = TupleParser().parse(text) if text.strip() else ()
            return tuple(_parse(key, str(part), old[0] if old else None) for part in parts)
        return flags.BooleanParser().parse(text) if isinstance(old, bool) else type(old)(text)
    except (KeyError, ValueError, UserError):
        example = "1" if old is None else json.dumps(old)
        raise UserError(f"config.{key} takes a value like {example}, not {text!r}.") from None
