"""What a new run starts from."""

import jax
from flax.traverse_util import flatten_dict, unflatten_dict
from ml_collections import ConfigDict

from depth_motion import progress, settings
from depth_motion.data import datasets
from depth_motion.data.prepared import Frames
from depth_motion.io import checkpoints, packed
from depth_motion.methods.contract import Method, Params
from depth_motion.ops.platforms import only_for
from depth_motion.training import cluster, inheriting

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
    record, trained = packed.read_model(config.init_from)
    before, fresh = settings.from_json(record["config"]), flatten_dict(params)
    if is_same := inheriting.shares_method(before, config):
        taken = inheriting.same_model(method, config, before, trained, params)
    else:
        taken = inheriting.encoder_alone(config, before, trained, params)
    lines = inheriting.summary(config.init_from, record["step"], fresh, taken)
    if not (is_same or inheriting.is_encoder_whole(fresh, taken)):
        fresh = flatten_dict(method.load_pretrained(params))
        if weights := config.model.encoder.weights:
            lines += f" The rest of the encoder is {weights}."
    if cluster.leads():
        print(lines, flush=True)
    params = unflatten_dict(inheriting.filled(fresh, taken))
    return params if is_same else method.adapt(params, frames)


def fitted_to_devices(config: ConfigDict, record: checkpoints.Record | None = None) -> ConfigDict:
    """Decides the size and the batch. A run keeps both, and passes its size to a fine-tuning."""
    size, count = "cpu" if jax.default_backend() == "cpu" else "gpu", jax.device_count()
    earlier = record
    if config.init_from and not record:
        earlier = packed.latest_record(config.init_from)
        if earlier and not inheriting.shares_method(earlier["config"], config):
            earlier = None  # An encoder serves either size.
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
