"""What a config's data offers to validate on."""

from typing import NamedTuple

from ml_collections import ConfigDict

from depth_motion.data import datasets, subsets
from depth_motion.data.sources import Shot
from depth_motion.errors import UserError
from depth_motion.tasks.contract import Task


class Unavailable(UserError):
    """There is nothing to validate on. The message is a clause that says why."""


class HeldBack(NamedTuple):
    """The split val."""

    images: int
    caveat: str  # Why its scores may flatter a model, if they do.


def survey(config: ConfigDict, task: Task) -> HeldBack:
    """From the lists of files alone. Raises the reason if there is nothing to validate on."""
    data = config.data
    source, request = datasets.make_request(data, "train")
    if not (source.truths and config.eval.protocol):
        raise Unavailable(f"the dataset {data.name} has no truth")
    protocol = task.protocols.get(config.eval.protocol)
    if not protocol or protocol.score:
        raise Unavailable(
            f"the protocol {config.eval.protocol} scores no split of the training data"
        )
    if not data.validation and "val" not in source.splits(request):
        raise Unavailable(
            f"this {data.name} has no split val. In a new run, --config.data.validation=0.1 keeps "
            "a tenth of the training data back"
        )
    shots = _shots(config, "val", task.fields, protocol.truth)
    if not shots and protocol.otherwise:
        shots = _shots(config, "val", task.fields, task.protocols[protocol.otherwise].truth)
    if not shots:
        raise Unavailable(f"no image of the split val has {protocol.truth} truth")
    if not (trained := _shots(config, "train", task.fields)):
        raise Unavailable(f"{data.name} has too few training scenes to keep one back")
    is_apart = _scenes(shots).isdisjoint(_scenes(trained))
    caveat = "" if is_apart else "The val images share their recordings or folder with training."
    return HeldBack(sum(map(subsets.length, shots)), caveat)


def _shots(config: ConfigDict, split: str, fields: tuple[str, ...], truth: str = "") -> list[Shot]:
    source, request = datasets.make_request(config.data, split, fields, truth)
    listed = source.shots(subsets.without_snippets(request), datasets.downloads(config.data))
    return list(filter(subsets.length, listed))


def _scenes(shots: list[Shot]) -> set[str]:
    return {shot.scene or shot.name for shot in shots}
