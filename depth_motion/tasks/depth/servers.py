"""A submission to KITTI's server for depth from one image."""

from collections.abc import Iterator
from pathlib import Path

from depth_motion.errors import UserError
from depth_motion.io import calibration, files, images
from depth_motion.io import depth as depth_files
from depth_motion.io.bars import Bars
from depth_motion.io.camera import Camera
from depth_motion.tasks.contract import Server
from depth_motion.tasks.depth.predictor import DepthPredictor

_TEST_SET = "test_depth_prediction_anonymous"


def _kitti(predictor: DepthPredictor, root: Path, folder: Path, name: str) -> Iterator[Path]:
    """The pictures are crops, so each one's intrinsics correct the model's metres."""
    if predictor.units != "metres" or predictor.config.data.get("relative"):
        raise UserError(
            "KITTI's server takes metres, and this model's depth is relative. Train with "
            "--config.metres.source, or on true depth."
        )
    places = root / "depth_selection" / _TEST_SET, root / _TEST_SET, root
    if not (base := next((own for own in places if (own / "intrinsics").is_dir()), None)):
        raise UserError(
            f"{root} has no {_TEST_SET}/ with image/ and intrinsics/. Unzip "
            "data_depth_selection.zip there, or set --config.data.root."
        )
    for path in files.list_files(base / "image", images.suffixes()):
        lens, image = base / f"intrinsics/{path.stem}.txt", images.read_image(path)
        matrix = calibration.read_numbers(lens, 9).reshape(3, 3)
        intrinsics = tuple(calibration.intrinsics_from_matrix(matrix, lens).tolist())
        camera = Camera(intrinsics, source=str(lens))
        if predictor.units_of(image, camera, bars=Bars()) != "metres":
            raise UserError(
                f"KITTI's server takes metres, and this model's depth of {path} is relative: it "
                "learned its metres from a camera whose intrinsics it was not given."
            )
        depth = predictor.depth(image, camera, bars=Bars())
        depth_files.write_dense(folder / f"{path.stem}.png", depth)
        yield path


SERVERS = {"kitti_depth": Server(_kitti, (500,))}
