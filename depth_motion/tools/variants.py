"""What a sweep trains, and on which split it compares them. All is settled before the first run."""

import itertools
import re
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from ml_collections import ConfigDict

from depth_motion import methods, progress, settings
from depth_motion.errors import UserError
from depth_motion.io import checkpoints
from depth_motion.tasks import TASKS
from depth_motion.tools.runs import Changes
from depth_motion.training import held_back

_KEPT_BACK = 0.1  # Of the training data, where a dataset has no split val.
_LONGEST_NAME = 200  # Bytes of a folder's name.
_VALUE = re.compile(r'\s*(?:"([^"]*)"\s*|(\([^()]*\))\s*|([^,]*)),')


def varied(variants: Mapping[str, Changes], axes: Sequence[str]) -> dict[str, Changes]:
    """Each variant with every combination of values, from axes such as "KEY=1,2"."""
    values: dict[str, list[str]] = {}
    for axis in axes:
        key, _, listed = axis.removeprefix("config.").partition("=")
        if not (key and listed):
            raise UserError(f"--vary takes KEY=VALUE,VALUE, such as train.epochs=1,2, not {axis}.")
        if key in (*values, "seed"):
            raise UserError(
                f"{key} is varied already, by {'--vary' if key in values else '--seeds'}."
            )
        values[key] = ["".join(parts).strip() for parts in _VALUE.findall(listed + ",")]
    points = [dict(zip(values, own, strict=True)) for own in itertools.product(*values.values())]
    return {
        ",".join(filter(None, [name, *map("=".join, point.items())])): {**changes, **point}
        for name, changes in variants.items()
        for point in points
    }


def workdir(folder: Path, name: str, seed: int) -> Path:
    """Of one run. A name that holds a path stays one folder, and apart from any other."""
    plain = re.sub(r"[/\\]", "-", name).encode()[:_LONGEST_NAME].decode(errors="ignore")
    digest = "" if plain == name else f"-{zlib.crc32(name.encode()):08x}"
    return folder / f"{plain}{digest}_{seed}"


def planned(
    config: ConfigDict, variants: Mapping[str, Changes], folder: Path, split: str | None
) -> dict[str, tuple[ConfigDict, str]]:
    """Each variant's config, and the split to score: by default val, kept back if need be."""
    records = {
        name: checkpoints.latest_record(workdir(folder, name, config.seed)) for name in variants
    }
    begun = {name: record["config"] for name, record in records.items() if record}
    if not split and any("validations" not in own["train"] for own in begun.values()):
        progress.notice("This sweep began under an earlier release, and keeps to its split.")
        split = config.eval.split
    split = split or ("val" if config.eval.split == "test" else config.eval.split)
    shares = {name: own["data"].get("validation", 0.0) for name, own in begun.items()}
    plans = {}
    for name, changes in variants.items():
        own = settings.override(config, {"train.evaluate_at_end": False, **changes})
        settings.check(own)
        methods.build(own)
        own_split = changes.get("eval.split", split)
        if not own.data.validation and "data.validation" not in changes:
            if name in begun or own_split != "val":  # Old and new rows train on the same data.
                share = shares.get(name, next(iter(shares.values()), 0.0))
            else:
                share = _KEPT_BACK if _lacks_split(own) else 0.0
            own = settings.override(own, {"data.validation": share})
        if own_split == "val":
            _require_split(name, own)
        plans[name] = own, own_split
    return plans


def _survey(config: ConfigDict) -> held_back.HeldBack:
    return held_back.survey(config, TASKS[methods.build(config).task])


def _lacks_split(config: ConfigDict) -> bool:
    try:
        _survey(config)
    except held_back.Unavailable:
        return True
    return False


def _require_split(name: str, config: ConfigDict) -> None:
    try:
        if caveat := _survey(config).caveat:
            progress.notice(caveat)
    except held_back.Unavailable as reason:
        raise UserError(
            f"Cannot score {name} on the split val: {reason}. --config.eval.split names another."
        ) from None
