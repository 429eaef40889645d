"""Write the depth, disparity, right view or 3D version of an image, a video or a folder."""

import argparse
import dataclasses
import math
from pathlib import Path

from depth_motion.cli import arguments
from depth_motion.errors import UserError
from depth_motion.viewing import Viewing

_FORMATS = """what to write, separated by commas; by default the model's own output. Depth: depth,
depth16, points, motion, trajectory. View synthesis: right. 3D, from either: sbs, half_sbs, tb,
half_tb, cross, rgbd, anaglyph, rows, columns, views, quilt, lenticular"""


def add_flags(parser: argparse.ArgumentParser) -> None:
    """Declares this command's flags."""
    model = parser.add_mutually_exclusive_group(required=True).add_argument
    model("--workdir", help="a training run's folder")
    model("--config", help="instead, a baseline such as stereo_baseline:sgbm")
    model("--depth", type=Path, help="instead, a file or folder of depth to make 3D from")
    add = parser.add_argument
    add("--input", type=Path, required=True, help="an image, a video or a folder")
    add("--output", type=Path, required=True, help="the folder to write to")
    add("--formats", default="", help=_FORMATS)
    add("--frames", action="store_true", help="also write each frame of a video")
    add("--sequence", action="store_true", help="take a folder's pictures as one video")
    add("--intrinsics", metavar="FX,FY,CX,CY", help="the camera's, in pixels")
    add("--right", type=Path, help="for a stereo matcher, the right image or folder")
    add("--calibration", help="a stereo rig's file, or FOCAL,BASELINE in pixels and metres")
    controls = parser.add_argument_group("3D controls")
    for field in dataclasses.fields(Viewing):
        controls.add_argument(
            f"--{field.name}",
            type=type(field.default),
            default=field.default,
            choices=field.metadata.get("choices"),
            help=f"{field.metadata['help']} (default: {field.default})",
        )


def run(flags: argparse.Namespace, overrides: dict[str, str]) -> None:
    """Runs the command."""
    viewing = Viewing(**{f.name: getattr(flags, f.name) for f in dataclasses.fields(Viewing)})
    rig_numbers = "," in (flags.calibration or "") and not Path(flags.calibration).exists()
    arguments.require_paths(flags.input, flags.right, flags.depth)
    arguments.require_trained(flags.workdir)
    if not rig_numbers:
        arguments.require_paths(flags.calibration)

    from depth_motion import runtime, settings
    from depth_motion.inference.outputs import Options, predict_files
    from depth_motion.inference.predictor import load
    from depth_motion.io import calibration

    rig, intrinsics = None, None
    if rig_numbers:
        rig = calibration.StereoRig(*_positive_numbers(flags.calibration, "--calibration", 2))
    elif flags.calibration:
        rig = calibration.read_stereo_rig(Path(flags.calibration))
    if flags.intrinsics:
        intrinsics = _positive_numbers(flags.intrinsics, "--intrinsics", 4)
        calibration.check_intrinsics(intrinsics, "--intrinsics")
    formats = flags.formats.replace(",", " ").split()
    options = Options(formats, flags.sequence, flags.right, rig, intrinsics, flags.depth, viewing)

    runtime.prepare()
    source = settings.get_config(flags.config) if flags.config else flags.workdir
    predictor = load(source, overrides) if source else None
    written = predict_files(predictor, flags.input, flags.output, flags.frames, options)
    units = f" ({predictor.units})" if predictor and {"depth", "disparity"} & set(written) else ""
    print(f"Wrote {', '.join(written)}{units} to {flags.output}")


def _positive_numbers(text: str, flag: str, count: int) -> list:
    try:
        numbers = [float(word) for word in text.split(",")]
    except ValueError:
        numbers = []
    if len(numbers) != count or not all(0 < number < math.inf for number in numbers):
        raise UserError(f"{flag} takes {count} positive numbers with commas between, not {text!r}.")
    return numbers
