"""The controls of 2D-to-3D conversion. It imports nothing heavy, because the flags come from it."""

import dataclasses
from typing import Any

from depth_motion.errors import UserError


def _number(default: float, least: float, most: float, about: str) -> Any:
    return dataclasses.field(default=default, metadata={"help": about, "within": (least, most)})


def _word(choices: str, about: str) -> Any:
    """The first choice is the default."""
    words = choices.split()
    return dataclasses.field(default=words[0], metadata={"help": about, "choices": words})


@dataclasses.dataclass(frozen=True)
class Viewing:
    """Each field is also a flag of run_predict.py."""

    divergence: float = _number(2.0, 0, 20, "the range of parallax, in percent of the width")
    convergence: float = _number(0.5, 0, 1, "what lies on the screen: 0 farthest, 1 nearest")
    eyes: str = _word("both right", "which eyes to synthesise")
    dilation: int = _number(2, 0, 20, "passes that widen the foreground, to protect edges")
    renderer: str = _word("dibr selection", "selection is a view-synthesis model's own layer")
    white: str = _word("unstated near far", "what white means in a picture given as --depth")
    anaglyph: str = _word("dubois colour half_colour grey", "how to mix colours")
    views: int = _number(8, 2, 64, "for the formats views and lenticular")
    quilt_columns: int = _number(8, 2, 16, "tiles across a quilt")
    quilt_rows: int = _number(6, 1, 16, "tiles down a quilt")
    lens_pitch: float = _number(0.0, 0, 1000, "of a lenticular panel, in subpixels")
    lens_slant: float = _number(0.0, -80, 80, "of its lenses, in degrees")
    lens_offset: float = _number(0.0, -1000, 1000, "of its lenses, in subpixels")

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, choices = getattr(self, field.name), field.metadata.get("choices", ())
            least, most = field.metadata.get("within", (0, 0))
            if not (value in choices if choices else least <= value <= most):
                allowed = ", ".join(choices) or f"{least} to {most}"
                raise UserError(f"{field.name} is {value!r}; it takes {allowed}.")
