"""The controls of 2D-to-3D conversion. It imports nothing heavy, because the flags come from it."""

import dataclasses
from typing import Any

from depth_motion.errors import UserError


def _control(default: Any, about: str, *choices: str, within: tuple[float, float] = (0, 0)) -> Any:
    return dataclasses.field(
        default=default, metadata={"help": about, "choices": choices, "within": within}
    )


@dataclasses.dataclass(frozen=True)
class Viewing:
    """Each field is also a flag of run_predict.py."""

    divergence: float = _control(
        2.0, "the range of parallax, in percent of the width", within=(0, 20)
    )
    convergence: float = _control(
        0.5, "what lies on the screen: 0 farthest, 1 nearest", within=(0, 1)
    )
    eyes: str = _control("both", "which eyes to synthesise", "both", "right")
    dilation: int = _control(
        2, "passes that widen the foreground, to protect edges", within=(0, 20)
    )
    renderer: str = _control(
        "dibr",
        "selection takes the right eye from a view-synthesis model's own layer",
        "dibr",
        "selection",
    )
    anaglyph: str = _control(
        "dubois", "how to mix colours", "dubois", "colour", "half_colour", "grey"
    )
    views: int = _control(8, "for the formats views and lenticular", within=(2, 64))
    quilt_columns: int = _control(8, "tiles across a quilt", within=(2, 16))
    quilt_rows: int = _control(6, "tiles down a quilt", within=(1, 16))
    lens_pitch: float = _control(0.0, "of a lenticular panel, in subpixels", within=(0, 1000))
    lens_slant: float = _control(0.0, "of its lenses, in degrees", within=(-80, 80))
    lens_offset: float = _control(0.0, "of its lenses, in subpixels", within=(-1000, 1000))

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, choices = getattr(self, field.name), field.metadata["choices"]
            least, most = field.metadata["within"]
            if not (value in choices if choices else least <= value <= most):
                allowed = ", ".join(choices) or f"{least} to {most}"
                raise UserError(f"{field.name} is {value!r}; it takes {allowed}.")
