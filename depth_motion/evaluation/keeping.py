"""What an evaluation keeps of single images: their scores, figures and predictions."""

import contextlib
import csv
import dataclasses
import io
import math
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from depth_motion import progress
from depth_motion.data.scored_frames import Parts, path_of
from depth_motion.data.sources import is_listed
from depth_motion.errors import UserError
from depth_motion.evaluation import report
from depth_motion.io import arrays, files, images
from depth_motion.io.images import Map
from depth_motion.tasks.protocol import Scored
from depth_motion.tasks.saved import in_order

Forms = Mapping[str, Callable[[Map], Map]]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """The flags of run_eval.py that are no settings of a run. docs/comparing.md shows each."""

    predictions: str | Path = ""  # To score instead of a model.
    metres: float = 0.0  # In a unit of those.
    save: str | Path = ""  # A new .npy file or folder for what is scored.
    form: str = ""  # Of either.
    figures: str = ""  # Frames by name, number or pattern.
    masks: str | Path = ""
    boxes: bool = False

    def __post_init__(self) -> None:
        if self.form and not (self.predictions or self.save):
            raise UserError("--form goes with --predictions or --save.")
        if self.metres and not (self.predictions and 0 < self.metres < math.inf):
            raise UserError("--metres goes with --predictions, and is a number above 0.")
        for path in filter(None, (self.predictions, self.masks)):
            if not Path(path).expanduser().exists():
                raise UserError(f"{path} does not exist.")

    @property
    def parts(self) -> Parts:
        return Parts(Path(self.masks).expanduser() if self.masks else None, self.boxes)

    @property
    def labels(self) -> list[str]:
        """For the files' names, so that other rows do not replace these."""
        return [name for name in ("metres", "masks", "boxes") if getattr(self, name)]

    def check_saving(self, forms: Forms) -> None:
        """Before any work, given the forms that the protocol's predictions have."""
        if self.save and not forms:
            raise UserError("--save is for the protocols of depth. run_predict.py writes the rest.")
        if self.save and self.form not in forms:
            raise UserError(f"Say what to save: --form={' or --form='.join(forms)}.")
        if self.save:
            refuse_existing(Path(self.save).expanduser())


class Keeper(contextlib.ExitStack):
    """Sees every scored image. What has no place of its own goes in the folder `stem`."""

    def __init__(self, stem: Path, options: Options, forms: Forms) -> None:
        super().__init__()
        self._stem, self._options, self._forms = stem, options, forms
        self._lines: dict[str, dict[str, float]] = {}
        self._files: dict[str, Callable[[Path], None]] = {}
        self._unmatched = set(self._wanted)
        if options.save:
            self._staging = self.enter_context(staging(Path(options.save).expanduser()))

    @property
    def _wanted(self) -> list[str]:
        return list(filter(str.strip, self._options.figures.split(",")))

    def add(self, image: Scored) -> None:
        """Figures and predictions are written at once, so that memory stays bounded."""
        own = image.name or image.shot
        name = f"{own}_{len(self._lines)}" if own in self._lines else own
        self._lines[name] = _columns(image)
        self._files |= image.files
        stem = name.rpartition("/")[2]
        known_as = name, stem, stem if stem.isdecimal() else image.shot
        if matched := {x for x in self._wanted if any(is_listed(own, x) for own in known_as)}:
            self._unmatched -= matched
            for title, picture in (image.figures or image.draw)().items():
                path = path_of(self._stem, name, f"_{title.replace(' ', '_')}.png")
                images.write_image(_with_folder(path), picture)
        if self._options.save:
            if image.prediction is None:
                raise UserError("This model's scoring gives no predictions to --save.")
            values = self._forms[self._options.form](image.prediction)
            path = _with_folder(path_of(self._staging, name, ".npy"))
            arrays.write_npy(path, np.asarray(values, np.float32))

    def write_beside(self) -> str:
        """Writes the CSV and the protocol's own files. Returns how to tell of the folder."""
        text, columns = io.StringIO(), {key: 0 for line in self._lines.values() for key in line}
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(["image", *columns])
        for name, line in self._lines.items():
            writer.writerow([report.no_formula(name), *(line.get(key, "") for key in columns)])
        with files.replacing(self._stem.with_suffix(".csv")) as partial:
            partial.write_bytes(text.getvalue().encode(errors="surrogateescape"))
        for name, write in self._files.items():
            write(_with_folder(self._stem / name))
        has_more = self._files or len(self._unmatched) < len(set(self._wanted))
        return f", and more in {self._stem.name}/" if has_more else ""

    def finish(self, order: Sequence[str], units: str) -> None:
        """Gives the predictions their name, and names any figure that could not be drawn."""
        if self._options.save:
            target, names = Path(self._options.save).expanduser(), in_order(self._lines, order)
            refuse_existing(target)
            if target.suffix == ".npy":
                arrays.stack_files(target, [path_of(self._staging, own, ".npy") for own in names])
            else:
                self._staging.rename(target)
            print(f"Wrote {len(names)} maps of {self._options.form} ({units}) to {target}")
        if self._unmatched:
            raise UserError(
                f"--figures names {min(self._unmatched)!r}, but the scored images are "
                f"{progress.some(list(self._lines), 3)}. The CSV lists them."
            )


def refuse_existing(target: Path) -> None:
    """What a user names is never replaced."""
    if target.exists() or target.is_symlink():
        raise UserError(f"Will not replace {target}. Move it, or choose another --save.")


@contextlib.contextmanager
def staging(target: Path) -> Iterator[Path]:
    """An empty folder on the target's disk, of which nothing stays unless it is moved."""
    with tempfile.TemporaryDirectory(prefix=".partial.", dir=_with_folder(target).parent) as own:
        (folder := Path(own, "content")).mkdir()
        yield folder


def _columns(image: Scored) -> dict[str, float]:
    """Without the ratios that nothing in this image stands behind."""
    return {
        f"{row}/{metric}": float(value)
        for row, metrics in image.scores.items()
        for metric, value in metrics.items()
        if report.weight(image.pixels, row, metric)
    }


def _with_folder(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
