"""Finding, overriding, checking and comparing configs."""

import difflib
import json
import math
import runpy
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from depth_motion.errors import UserError

_PACKAGED = Path(__file__).parent / "configs"
_POSITIVE = (
    "data.height", "data.width", "data.frame_gap", "data.echo", "data.echo_pool",
    "train.batch_size", "train.learning_rate", "eval.batch_size",
)  # fmt: skip


def get_config(name: str | Path) -> ConfigDict:
    """Runs a config file, or the packaged config of that name, such as "kitti"."""
    packaged = {p.stem: p for p in _PACKAGED.glob("*.py") if p.stem not in ("__init__", "base")}
    path = packaged.get(str(name), Path(name))
    if not path.is_file():
        raise UserError(f"No config {name}. Give a file or one of: {', '.join(sorted(packaged))}.")
    try:
        return runpy.run_path(str(path))["get_config"]().lock()
    except Exception as error:  # The file is the user's own code.
        raise UserError(f"get_config() of {path} failed: {error!r}") from error


def override(config: ConfigDict, changes: Mapping[str, Any]) -> ConfigDict:
    """A copy with dotted keys changed. Text is parsed as the type of the value that it replaces."""
    if {"train.num_steps", "train.minutes"} <= changes.keys():
        raise UserError("Give --config.train.num_steps or --config.train.minutes, not both.")
    values = flatten(config)
    result = ConfigDict(config.to_dict())
    for key, value in changes.items():
        if key not in values:
            close = difflib.get_close_matches(key, values, n=1)
            hint = f" Did you mean {close[0]}?" if close else ""
            raise UserError(f"Unknown config key {key}.{hint}")
        value = _parse(key, str(value), values[key]) if isinstance(value, str | Path) else value
        result.update_from_flattened_dict({key: value})
    if "train.num_steps" in changes:
        result.train.minutes = 0.0
    return result.lock()


def check(config: ConfigDict) -> None:
    """Refuses values that no method could use."""
    values = flatten(config)
    length = "train.minutes" if config.train.minutes else "train.num_steps"
    for key, value in values.items():
        if isinstance(value, int | float) and not math.isfinite(value):
            raise UserError(f"config.{key} must be finite; it is {value}.")
        if key in (*_POSITIVE, length) and value <= 0:
            raise UserError(f"config.{key} must be above 0; it is {value}.")
        if isinstance(value, int | float) and value < 0 and key != "loss.camera_pitch":
            raise UserError(f"config.{key} cannot be negative; it is {value}.")
    if config.data.max_zoom < 1:
        raise UserError(f"config.data.max_zoom must be at least 1; it is {config.data.max_zoom}.")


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

    return ConfigDict(restore(values)).lock()


def _parse(key: str, text: str, old: Any) -> Any:
    try:
        if isinstance(old, bool):
            return {"true": True, "1": True, "false": False, "0": False}[text.lower()]
        if isinstance(old, tuple):
            return tuple(int(part) for part in text.strip("()[], ").split(","))
        return type(old)(text)
    except (KeyError, ValueError):
        example = json.dumps(old)
        raise UserError(f"config.{key} takes a value like {example}, not {text!r}.") from None
