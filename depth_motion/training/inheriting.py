"""What `config.init_from` takes of another run: the whole model, or across methods the encoder."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict
from ml_collections import ConfigDict

from depth_motion import progress, settings
from depth_motion.compatibility import When, may_change
from depth_motion.errors import UserError
from depth_motion.methods.contract import Method, Params

Name = tuple[str, ...]
Flat = dict[Name, Any]

_ENCODER = "encoder"
_STACKED = "blocks"  # A transformer's, along the first axis. Methods read to different depths.


def shares_method(before: Mapping[str, Any], config: Mapping[str, Any]) -> bool:
    """Whether two configs name the same method, whichever that is."""
    return before["method"] == config["method"]


def same_model(
    method: Method, config: ConfigDict, before: ConfigDict, trained: Params, fresh: Params
) -> Flat:
    """All but what belongs to the other run's videos, or is a layer sized by its images."""
    earlier = settings.flatten(before)
    for key, value in settings.flatten(config).items():
        if earlier.get(key) != value and not may_change(key, When.FINE_TUNING, method.may_change):
            raise UserError(
                f"{config.init_from} was trained with config.{key} = {earlier.get(key)!r}, not "
                f"{value!r}. Use the same model to fine-tune it."
            )
    shapes = {n: x.shape for n, x in flatten_dict(fresh).items() if n[0] not in method.per_video}
    return {name: x for name, x in flatten_dict(trained).items() if np.shape(x) == shapes.get(name)}


def encoder_alone(config: ConfigDict, before: ConfigDict, trained: Params, fresh: Params) -> Flat:
    """The encoder's parameters under their names here. A stack may have fewer blocks."""
    kinds = [own.get("model", {}).get(_ENCODER, {}).get("kind") for own in (before, config)]
    given, wanted = flatten_dict(trained), flatten_dict(fresh)
    theirs, ours = _encoder_names(given), _encoder_names(wanted)
    start = f"{config.init_from} is of the method {before.method}, so only its encoder could serve."
    if all(kinds) and kinds[0] != kinds[1]:
        raise UserError(f"{start} Set config.model.encoder.kind to {kinds[0]!r}, not {kinds[1]!r}.")
    if kinds[0] != kinds[1] or not theirs.keys() & ours.keys():
        raise UserError(f"{start} It has none in common with {config.method}.")
    taken = {}
    for inner in sorted(theirs.keys() & ours.keys()):
        value, shape = given[theirs[inner]], wanted[ours[inner]].shape
        first = int(_STACKED in inner)
        if np.shape(value)[first:] != shape[first:]:
            raise UserError(
                f"{start} Its {'/'.join(inner)} has the shape {np.shape(value)}, not {shape}. Give "
                "both the same config.model.encoder."
            )
        taken[ours[inner]] = value[: shape[0]] if first else value
    return taken


def filled(fresh: Flat, taken: Flat) -> Flat:
    """`fresh` with what was taken. The blocks beyond a shorter stack stay as they are."""

    def merged(own: Any, value: Any) -> Any:
        is_whole = np.shape(value) == np.shape(own)
        return value if is_whole else np.concatenate([value, own[len(value) :]])

    return fresh | {name: merged(fresh[name], value) for name, value in taken.items()}


def is_encoder_whole(fresh: Flat, taken: Flat) -> bool:
    """Whether published weights would add nothing."""
    names = _encoder_names(fresh).values()
    return all(name in taken and np.shape(taken[name]) == fresh[name].shape for name in names)


def summary(source: str, step: int, fresh: Flat, taken: Flat) -> str:
    """Each group of parameters with how many were loaded, and how many start afresh."""
    loaded = {name: np.size(value) for name, value in taken.items()}
    left = {name: np.size(value) - loaded.get(name, 0) for name, value in fresh.items()}
    return f"Loaded from {source}, step {step}: {_groups(loaded)}.\nStarts afresh: {_groups(left)}."


def _groups(counts: Mapping[Name, int]) -> str:
    totals: dict[str, int] = {}
    for name, count in counts.items():
        group = "/".join(name[:2]) if name[1:2] == (_ENCODER,) else name[0]
        totals[group] = totals.get(group, 0) + count
    listed = [f"{group} ({count:,})" for group, count in sorted(totals.items()) if count]
    return progress.some(listed) or "nothing"


def _encoder_names(names: Collection[Name]) -> dict[Name, Name]:
    """By their names inside the encoder, which is a group or lies within its network's."""
    is_group = any(name[0] == _ENCODER for name in names)
    at = 0 if is_group else 1
    return {name[at + 1 :]: name for name in names if name[at : at + 1] == (_ENCODER,)}
