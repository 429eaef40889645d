"""All that the evaluator, the writer of files and the exporter know of a kind of prediction."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from depth_motion.data.pipeline import Example
from depth_motion.data.prepared import Frames
from depth_motion.io.images import Map
from depth_motion.io.inputs import Item
from depth_motion.io.records import Facts
from depth_motion.io.sinks import Sink
from depth_motion.tasks.predictor import Predictor
from depth_motion.tasks.protocol import Pictures, Protocol, Scored
from depth_motion.tasks.saved import Saved
from depth_motion.viewing import Viewing


@dataclasses.dataclass(frozen=True)
class Options:
    """The flags of run_predict.py beyond its input and output."""

    formats: Sequence[str] = ()  # By default, the model's own.
    frames: bool = False  # Whether each frame of a clip gets its own files too.
    sequence: bool = False  # Whether a folder's pictures are the frames of one clip.
    right: Path | None = None
    calibration: str = ""
    intrinsics: str = ""
    depth: Path | None = None  # A file or folder of depth to use instead of a model.
    viewing: Viewing = dataclasses.field(default_factory=Viewing)
    packing: str | None = None  # For a matcher with no `right`. A video is side by side by default.


class Files(NamedTuple):
    """The endings of the names that one output format takes."""

    pictures: Sequence[str] = ()  # Which for a clip are videos.
    of_frame: Sequence[str] = ()
    of_clip: Sequence[str] = ()
    keeps_sound: bool = False
    needs_clip: bool = False
    has_units: bool = True


class Program(NamedTuple):
    """A function to export. It takes the pictures, then any float32 arrays of these shapes."""

    function: Callable[..., Example]
    pictures: Sequence[str] = ("image",)
    arrays: Mapping[str, tuple[int, ...]] = {}


class Server[P: Predictor](NamedTuple):
    """A benchmark that keeps its truth to itself."""

    # From a model, the test set's root, an empty folder and the method's name. Yields once for
    # each input that it has written.
    write: Callable[[P, Path, Path, str], Iterator[object]]
    sizes: Sequence[int]  # The numbers of inputs with which it takes a submission.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Task[P: Predictor]:
    """How a kind of prediction is prepared, scored, written and exported."""

    predictor: type[P]  # Adds the processing around the network.
    takes_pairs: bool = False  # Two views at their own size, instead of one picture.

    protocols: Mapping[str, Protocol]
    fields: tuple[str, ...] = ()  # What scoring needs with each frame, beside the truth.
    score: Callable[[P, Frames, Protocol], Iterator[Scored]]
    metric: str  # The error by which models are compared.
    control: str = "constant_control"  # The row that one value everywhere scores.
    # The same model, such that scoring it during training spends little beyond the leading row.
    for_validation: Callable[[P], Predictor] = lambda predictor: predictor
    # Further pictures, by name, from those of the first scored image.
    panels: Callable[[P, Pictures], Pictures] = lambda predictor, row: {}
    # The forms in which predictions are saved. Each converts to itself, and also back.
    forms: Mapping[str, Callable[[Map], Map]] = dataclasses.field(default_factory=dict)
    score_saved: Callable[[Saved, Frames, Protocol], Iterator[Scored]] | None = None
    servers: Mapping[str, Server[P]] = dataclasses.field(default_factory=dict)

    formats: Mapping[str, Files]  # The first is the default, and names the JSON file.
    # Refuses what cannot be done, or else gives the formats for an input. Empty is the default.
    plan: Callable[[P, Item, Options], Sequence[str]] = lambda predictor, item, own: own.formats
    write: Callable[[P, Item, Sink, Sequence[str], Options], Facts]

    programs: Callable[[P], dict[str, Program]]
