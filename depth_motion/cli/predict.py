"""Write the depth, disparity, right view or 3D version of an image, a video or a folder."""

import argparse
import dataclasses
from pathlib import Path

from depth_motion import settings
from depth_motion.cli import arguments
from depth_motion.viewing import Viewing

_FORMATS = """what to write, separated by commas; by default the model's own output. Depth: depth,
depth16, points, motion, trajectory. View synthesis: right. Stereo: disparity, points. 3D, from the
first two: sbs, half_sbs, tb, half_tb, cross, rgbd, anaglyph, rows, columns, views, quilt,
lenticular"""


def add_flags(parser: argparse.ArgumentParser) -> None:
    model = parser.add_mutually_exclusive_group(required=True).add_argument
    model("--workdir", help=arguments.WORKDIR)
    model("--config", help="instead, a baseline such as stereo_baseline:sgbm")
    model("--depth", type=Path, help="instead, a file or folder of depth to make 3D from")
    add = parser.add_argument
    add("--input", type=Path, required=True, help="an image, a video or a folder")
    add("--output", type=Path, required=True, help="the folder to write to")
    add("--formats", default="", help=_FORMATS)
    add("--frames", action="store_true", help="also write each frame of a video")
    add("--sequence", action="store_true", help="take a folder's pictures as one video")
    add("--intrinsics", default="", help="a calibration file, or FX,FY,CX,CY in pixels")
    add("--right", type=Path, help="for a stereo matcher, the right image, video or folder")
    add("--packing", choices=("sbs", "cross", "tb"), help="instead, how --input holds both views")
    add(
        "--calibration",
        default="",
        help="a stereo rig's file, or FOCAL,BASELINE in pixels and metres",
    )
    arguments.add_step(parser)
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
    viewing = Viewing(**{f.name: getattr(flags, f.name) for f in dataclasses.fields(Viewing)})
    arguments.require_paths(flags.input, flags.right, flags.depth)
    arguments.require_trained(flags.workdir)
    arguments.refuse_stray_step(flags)
    arguments.require_paths(*(x for x in (flags.calibration, flags.intrinsics) if "," not in x))

    from depth_motion import runtime
    from depth_motion.inference.loading import load
    from depth_motion.inference.outputs import predict_files
    from depth_motion.tasks.contract import Options

    formats = flags.formats.replace(",", " ").split()
    given: dict = vars(flags) | {"formats": formats, "viewing": viewing}
    options = Options(**{field.name: given[field.name] for field in dataclasses.fields(Options)})
    runtime.prepare()
    source = settings.get_config(flags.config) if flags.config else flags.workdir
    predictor = load(source, overrides, step=flags.step) if source else None
    written = predict_files(predictor, flags.input, flags.output, options)
    print(f"Wrote {', '.join(written)} to {flags.output}")
