"""What a new run starts from."""

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from ml_collections import ConfigDict

from depth_motion import progress, settings
from depth_motion.compatibility import When, may_change
from depth_motion.data import datasets
from depth_motion.data.prepared import Frames
from depth_motion.errors import UserError
from depth_motion.io import checkpoints, files
from depth_motion.methods.contract import Method, Params
from depth_motion.ops.platforms import only_for

_MOST_DISTORTION = 1.4


def initial_params(method: Method, seed: int, num_videos: int) -> Params:
    """Random, before any pretrained weights."""
    # This generator compiles several times faster than the default one.
    key = jax.random.key(seed, impl="unsafe_rbg")
    return jax.jit(only_for(jax.default_backend(), method.init), static_argnums=1)(key, num_videos)


def starting_params(method: Method, config: ConfigDict, frames: Frames) -> Params:
    """Pretrained and adapted to the data, or taken from `config.init_from`."""
    params = initial_params(method, config.seed, len(frames.videos))
    if not config.init_from:
        return method.adapt(method.load_pretrained(params), frames)
    record, trained = checkpoints.read_model(files.location(config.init_from))
    before, now = settings.flatten(settings.from_json(record["config"])), settings.flatten(config)
    for key in ("method", *now):
        if before.get(key) != now[key] and not may_change(key, When.FINE_TUNING, method.may_change):
            raise UserError(
                f"{config.init_from} was trained with config.{key} = {before.get(key)!r}, not "
                f"{now[key]!r}. Use the same model to fine-tune it."
            )
    # What stays fresh belongs to the other run's videos, or is a layer sized by its images.
    fresh = flatten_dict(params)
    shapes = {path: value.shape for path, value in fresh.items() if path[0] not in method.per_video}
    fitting = {p: x for p, x in flatten_dict(trained).items() if np.shape(x) == shapes.get(p)}
    return unflatten_dict(fresh | fitting)


def fitted_to_devices(config: ConfigDict, record: checkpoints.Record | None = None) -> ConfigDict:
    """Decides the size and the batch. A run keeps both, and passes its size to a fine-tuning."""
    size, count = "cpu" if jax.default_backend() == "cpu" else "gpu", jax.device_count()
    earlier = record
    if config.init_from and not record:
        earlier = checkpoints.latest_record(files.location(config.init_from))
    if earlier:
        before = settings.from_json(earlier["config"])
        size, count = before.size or "cpu", before.num_devices if record else count
    size = size if config.size == "auto" else config.size
    return settings.override(config, {"size": size, "num_devices": config.num_devices or count})


def with_own_recipe(config: ConfigDict, record: checkpoints.Record | None) -> ConfigDict:
    """A run that began under an earlier revision of its recipe keeps its loss and its examples."""
    before = settings.from_json(record["config"]) if record else config
    if before.revision >= config.revision or "loss" not in before:
        return config
    progress.notice("This run began under an earlier recipe, and keeps its loss and data.echo.")
    config = settings.override(config, {"revision": before.revision, "data.echo": before.data.echo})
    with config.unlocked():
        config.loss = before.loss
        for newer in set(config.data) - set(before.data):
            del config.data[newer]
    return config


def fitted_to_data(config: ConfigDict, record: checkpoints.Record | None) -> ConfigDict:
    """Decides what the config leaves to the dataset. A run keeps the split that it began with."""
    if undecided := datasets.undecided(config.data):
        before = settings.from_json(record["config"]).data if record else {}
        kept = {
            f"data.{key}": before[key] for key in undecided if before and config.data[key] == "auto"
        }
        config = settings.override(config, kept)
        decided = datasets.make_request(config.data, "train")[1].options
        config = settings.override(config, {f"data.{key}": decided[key] for key in undecided})
    return _fitted_to_aspect(config, record)


def _fitted_to_aspect(config: ConfigDict, record: checkpoints.Record | None) -> ConfigDict:
    """With `data.follow_aspect`, images that the network would distort get one of their shape."""
    data = config.data
    began_without = record and not record["config"]["data"].get("follow_aspect")
    if not data.get("follow_aspect") or began_without:
        return config
    aspect, area = datasets.usual_aspect(data), data.height * data.width
    if 1 / _MOST_DISTORTION < aspect * data.height / data.width < _MOST_DISTORTION:
        return config
    height, width = (32 * max(round((area * r) ** 0.5 / 32), 1) for r in (1 / aspect, aspect))
    changes = {"data.height": height, "data.width": width, "data.follow_aspect": True}
    return settings.override(config, changes)
