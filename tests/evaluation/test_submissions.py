"""The archives for the benchmarks' servers, read back without our own readers."""

import io
import zipfile

import numpy as np
import pytest
from PIL import Image

from depth_motion import UserError, cli
from depth_motion.data.sources import Lens
from depth_motion.evaluation.submission import submit
from tests.helpers import SIZE, configure, predictor_of, save, stereo_pair

LEFT, RIGHT, TRUE = stereo_pair(0)


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {own.filename: archive.read(own) for own in archive.infolist() if not own.is_dir()}


def match(server, root, archive):
    words = [f"--submit={server}", f"--config.data.root={root}", f"--save={archive}"]
    cli.main(["eval", "--config=stereo_baseline:sgbm", *words])
    return members(archive)


@pytest.mark.parametrize(
    ("server", "left", "right", "name"),
    [
        ("kitti2012", "image_0", "image_1", "000007_10.png"),
        ("kitti2015", "image_2", "image_3", "disp_0/000007_10.png"),
    ],
)
def test_kittis_stereo_archives(tmp_path, caplog, server, left, right, name):
    for file in (
        "testing/{}/000007_10.png",
        "testing/{}/000007_11.png",
        "training/{}/000001_10.png",
    ):
        save(tmp_path / file.format(left), LEFT)
        save(tmp_path / file.format(right), RIGHT)
    ((found, content),) = match(server, tmp_path, tmp_path / "out/a.zip").items()
    values = np.asarray(Image.open(io.BytesIO(content)))
    assert (found, values.dtype, values.min() > 0) == (name, np.uint16, True)
    assert np.mean(abs(values / 256 - TRUE) < 1) > 0.9
    assert "will refuse" in caplog.text
    with pytest.raises(SystemExit, match="Will not replace"):
        match(server, tmp_path, tmp_path / "out/a.zip")
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["a.zip"]


def test_middleburys_archive(tmp_path):
    for scene in ("trainingQ/Pipes", "testQ/Hoops", "testH/Hoops"):
        save(tmp_path / f"MiddEval3/{scene}/im0.png", LEFT[:40])
        save(tmp_path / f"MiddEval3/{scene}/im1.png", RIGHT[:40])
    found = match("middlebury", tmp_path, tmp_path / "Ours.zip")
    files = ("disp0Ours.pfm", "timeOurs.txt")
    assert found.keys() == {
        f"{x}/{file}" for x in ("trainingQ/Pipes", "testQ/Hoops") for file in files
    }
    values = np.asarray(Image.open(io.BytesIO(found["testQ/Hoops/disp0Ours.pfm"])))
    assert np.mean(abs(values - TRUE[:40]) < 1) > 0.9
    assert float(found["testQ/Hoops/timeOurs.txt"]) >= 0
    with pytest.raises(SystemExit, match="not for kitti_depth"):
        match("kitti_depth", tmp_path, tmp_path / "b.zip")


def test_kittis_depth_is_in_metres_for_each_lens_or_is_refused(tmp_path):
    folder = tmp_path / "depth_selection/test_depth_prediction_anonymous"
    for number, focal in enumerate((100, 150, 3000)):
        save(folder / f"image/{number:010d}.png", LEFT)
        save(folder / f"intrinsics/{number:010d}.txt", f"{focal} 0 96 0 {focal} 32 0 0 1 \n")

    def model(units, lens):
        def ten(params, batch):
            return {"depth": np.full((1, 4, 4), 10, "f")}

        config = configure("kitti", {"data.root": tmp_path})
        return predictor_of(config, 1, "motion", units, {}, ten, lenses=[lens])

    for unfit in (model("relative", Lens(SIZE, 100)), model("metres", Lens((640, 1920)))):
        with pytest.raises(UserError, match="is relative"):
            submit(unfit, "kitti_depth", tmp_path / "a.zip")
    assert [path.name for path in tmp_path.iterdir()] == ["depth_selection"]
    submit(model("metres", Lens(SIZE, 100)), "kitti_depth", tmp_path / "a.zip")
    found = {
        k: np.asarray(Image.open(io.BytesIO(x))) for k, x in members(tmp_path / "a.zip").items()
    }
    assert {name: (x.shape, *np.unique(x)) for name, x in found.items()} == {
        f"{n:010d}.png": (SIZE, steps) for n, steps in enumerate((2560, 3840, 65534))
    }
