"""KITTI 2015's scenes with true optical flow and scene flow (Menze and Geiger 2015)."""

import functools
from pathlib import Path

import numpy as np

from depth_motion.data.sources import Pair, Pairs, Selection, read_mask
from depth_motion.errors import UserError
from depth_motion.io import calibration, disparity, files, flow, images


def pairs(selection: Selection) -> Pairs:
    """Every scene that has true flow."""
    root = selection.root
    folder = root / "training" if (root / "training").is_dir() else root
    if not (names := sorted(own.stem[:-3] for own in folder.glob("flow_occ/[0-9]*_10.png"))):
        raise UserError(
            f"{root} has no training/flow_occ/000000_10.png. Unzip the scene flow data and its "
            "calibration there, from https://www.cvlibs.net/datasets/kitti/eval_scene_flow.php."
        )
    pictures = {own.stem: own for own in files.list_files(folder / "image_2", images.suffixes())}

    def pair(name: str) -> Pair:
        stems = f"{name}_10", f"{name}_11"
        first, second = (pictures.get(own, folder / f"image_2/{own}.png") for own in stems)
        path = folder / f"calib_cam_to_cam/{name}.txt"
        left, right = (calibration.read_matrix(path, f"P_rect_0{n}", (3, 4)) for n in (2, 3))
        intrinsics = calibration.intrinsics_from_matrix(left, path)
        product = intrinsics[0] * calibration.baseline_and_offset(left, right)[0]
        return Pair(
            name, (first, second), functools.partial(_truth, folder, name, product), intrinsics
        )

    return Pairs("kitti2015", "all", [pair(name) for name in selection.among(names)])


def _truth(folder: Path, name: str, focal_times_baseline: float) -> dict[str, np.ndarray]:
    """All maps are in the first frame's pixels, occluded ones included."""
    file = f"{name}_10.png"
    truth = {"flow": flow.read_flow(folder / "flow_occ" / file)}
    if (folder / "disp_occ_1").is_dir():
        for key, kind in (("disparity", "disp_occ_0"), ("next_disparity", "disp_occ_1")):
            truth[key] = disparity.read_16_bits(folder / kind / file, divisor=256)
    if (folder / "obj_map").is_dir():
        truth["moving"] = read_mask(folder / "obj_map" / file)
    return truth | {"focal_times_baseline": np.array(focal_times_baseline)}
