"""A packed model: safetensors and a JSON record, in a folder or on the Hugging Face hub.

It may be a stranger's, so nothing that it says is taken as the name of a file or of code.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy

from depth_motion import settings
from depth_motion.errors import UserError, explaining
from depth_motion.io import checkpoints, files, records
from depth_motion.io.camera import Camera
from depth_motion.io.checkpoints import Record
from depth_motion.settings import PACKED_WEIGHTS

RECORD, CARD = "config.json", "README.md"
FORMAT_VERSION = 1

# A bare USER/NAME could be a mistyped folder, and would then fetch a stranger's model.
_ON_HUB = re.compile(r"hf://(?!(?:datasets|spaces|buckets)/)([\w.-]+/[\w.-]+)(?:@([\w./-]+?))?/?")
_OUTSIDE = re.compile(r"(^|,)\s*([/\\~]|\w:[/\\])|://|(^|[/\\])\.\.([/\\]|$)")
_KEPT = ("step", "seconds", "finished", "lenses", "health")


def is_packed(source: str | Path) -> bool:
    """Whether it names a packed model instead of a workdir."""
    if _ON_HUB.fullmatch(str(source)):
        return True
    folder = files.location(source)
    return not (folder / "checkpoints").is_dir() and (folder / PACKED_WEIGHTS).is_file()


def refuse_as_run(source: str | Path) -> None:
    """For what would write checkpoints there, or wait for them."""
    if is_packed(source):
        raise UserError(
            f"{source} is a packed model, not a run. To train on from it, give it as "
            "--config.init_from with a new --workdir."
        )


def results_folder(source: str | Path) -> Path:
    """Where to write about a workdir or a packed model. That is never the hub."""
    if name := _ON_HUB.fullmatch(str(source)):
        return Path("runs", re.sub(r"\W+", "_", "_".join(filter(None, name.groups()))))
    return files.location(source)


def latest_record(source: str | Path) -> Record | None:
    """Of a workdir or a packed model."""
    if is_packed(source):
        return _read_record(source, _fetch(source)[0])
    return checkpoints.latest_record(files.location(source))


def read_model(source: str | Path, step: checkpoints.Step = None) -> tuple[Record, Any]:
    """The record and the parameters of a workdir or a packed model."""
    if not is_packed(source):
        return checkpoints.read_model(files.location(source), step)
    if step is not None:
        raise UserError(f"{source} is a packed model, which has one checkpoint. Leave out --step.")
    record_path, weights_path = _fetch(source)
    record = _read_record(source, record_path)
    with explaining(f"Cannot read the weights of {source} ({{cause}})."):
        if files.checksum(weights_path) != record["files"][PACKED_WEIGHTS]:
            raise UserError(f"The weights of {source} are damaged, or not those of its {RECORD}.")
        tensors = safetensors.numpy.load(weights_path.read_bytes())
        return record, jax.tree.map(tensors.__getitem__, record["parameters"])


def shareable(record: Record) -> Record:
    """What predicting needs of a checkpoint's record, without any path."""
    videos = [Path(name).name if _OUTSIDE.search(name) else name for name in record["videos"]]
    kept = {key: record[key] for key in _KEPT if key in record}
    return kept | {"config": _without_paths(record["config"]), "videos": videos}


def write(folder: Path, record: Record, params: Any, card: str) -> None:
    """Writes the three files. Only those of an earlier packing are replaced, if unchanged."""
    names = jax.tree.map_with_path(
        lambda path, _: jax.tree_util.keystr(path, simple=True, separator="/"), params
    )
    arrays = (np.array(x, order="C") for x in jax.tree.leaves(params))
    tensors = dict(zip(jax.tree.leaves(names), arrays, strict=True))
    with records.publishing(folder / RECORD, "depth_motion") as (staging, facts):
        (staging / PACKED_WEIGHTS).write_bytes(safetensors.numpy.save(tensors))
        (staging / CARD).write_text(card, encoding="utf-8")
        facts |= {"packed_format": FORMAT_VERSION, **record, "parameters": names}


def refuse_foreign(folder: Path) -> None:
    """What `write` would refuse, before any work is done for it."""
    paths = [folder / name for name in (RECORD, PACKED_WEIGHTS, CARD)]
    records.refuse_foreign(paths, paths[:1])


def _fetch(source: str | Path) -> tuple[Path, Path]:
    """The record's file and the weights'. No other file of a repository is downloaded."""
    if not (name := _ON_HUB.fullmatch(str(source))):
        return files.location(source) / RECORD, files.location(source) / PACKED_WEIGHTS
    from huggingface_hub import hf_hub_download

    with explaining(
        f"Cannot get {source} from the Hugging Face hub ({{cause}}). Check the name; a private "
        "model needs `hf auth login`."
    ):
        record = Path(hf_hub_download(name[1], RECORD, revision=name[2]))
        _read_record(source, record)  # Before the gigabytes of some other library's model.
        commit = record.parent.name
        return record, Path(hf_hub_download(name[1], PACKED_WEIGHTS, revision=commit))


def _read_record(source: str | Path, path: Path) -> Record:
    record = files.read_json(path)
    if not isinstance(record, dict) or "packed_format" not in record:
        raise UserError(f"{source} was not written by `depth-motion pack`.")
    if record["packed_format"] != FORMAT_VERSION:
        raise UserError(
            f"{source} has format {record['packed_format']!r}, and this release reads format "
            f"{FORMAT_VERSION}. Upgrade depth_motion."
        )
    with explaining(f"The {RECORD} of {source} is damaged ({{cause}})."):
        own = {key: record[key] for key in ("files", "parameters", "health")}
        safe: Record = shareable(record) | own | {"step": int(record["step"])}
        settings.check(settings.from_json(safe["config"]))
    return safe


def _without_paths(section: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    def cleaned(key: str, value: Any) -> Any:
        if key == "init_from" and _ON_HUB.fullmatch(str(value)):
            return value  # Says where the weights began. Loading never follows it.
        if key in settings.PATHS:
            return ""
        if key == "data.intrinsics":  # Numbers, or else a file.
            return value if _is_camera(value) else ""
        if isinstance(value, Mapping):
            return _without_paths(value, f"{key}.")
        if isinstance(value, list | tuple):
            return [cleaned(key, part) for part in value]
        is_text = isinstance(value, str)
        is_path = is_text and (_OUTSIDE.search(value) or value.endswith(settings.WEIGHTS_SUFFIX))
        return "" if is_path else value

    return {name: cleaned(prefix + name, value) for name, value in section.items()}


def _is_camera(text: Any) -> bool:
    try:
        return bool(Camera.from_text(str(text), RECORD))
    except UserError:
        return False
