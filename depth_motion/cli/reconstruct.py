"""Find the depth, the camera's path and what moves in one clip, with no model or calibration."""

import argparse
from pathlib import Path

from depth_motion.cli import arguments

_FORMATS = """what to write, separated by commas; by default all of depth, depth16, points, motion,
trajectory, colmap and scene. Trajectory and colmap alone need no fitting"""


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--input", type=Path, required=True, help="a video, or a folder of its frames")
    add("--output", type=Path, required=True, help="the folder to write to")
    add("--formats", default="", help=_FORMATS)
    add("--frames", action="store_true", help="also write each frame's files")
    add("--intrinsics", default="", help="if known: a calibration file, or FX,FY,CX,CY in pixels")


def run(flags: argparse.Namespace, overrides: dict[str, str]) -> None:
    arguments.require_paths(flags.input, None if "," in flags.intrinsics else flags.intrinsics)

    from depth_motion.tools.reconstruct import reconstruct

    options = {"frames": flags.frames, "intrinsics": flags.intrinsics}
    formats = flags.formats.replace(",", " ").split()
    facts = reconstruct(flags.input, flags.output, overrides, formats=formats, **options)
    print(f"Wrote {len(facts['files'])} files to {flags.output}")
