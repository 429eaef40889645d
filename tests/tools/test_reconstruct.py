"""One command from a clip to its scene."""

import json

import cv2
import numpy as np
import pytest

import depth_motion
from depth_motion import UserError, cli
from depth_motion.data.readers import raycast
from depth_motion.io import reconstruction
from depth_motion.io.camera import lens_matrix
from tests.helpers import TINY, configure, film, frames, save, true_step

SIZE = (128, 384)
CAMERA = ",".join(map(str, raycast.street_intrinsics(SIZE)))
# With the demo's loss, the step is one that other tests compile too.
DEMO = depth_motion.settings.flatten(configure("demo", TINY))
SMALL = {
    key: value
    for key, value in DEMO.items()
    if key.startswith(("model.", "loss.")) or key in {*TINY, "train.learning_rate"}
}


def as_folder(folder, pictures):
    for number, picture in enumerate(pictures):
        save(folder / f"{number}.png", picture)
    return folder


def test_the_path_alone_needs_no_network_and_a_cut_starts_a_new_scene(tmp_path, capsys):
    second = [255 - picture for picture in frames(5, 3, SIZE)]
    clip = as_folder(tmp_path / "clip", frames(6, 2, SIZE) + second)
    flags = [f"--input={clip}", f"--output={tmp_path}", f"--intrinsics={CAMERA}"]
    cli.main(["reconstruct", *flags, "--formats=trajectory,colmap"])
    assert capsys.readouterr().out.count("the camera travels") == 2
    facts = json.loads((tmp_path / "clip_depth.json").read_text())
    assert facts["cuts"] == [6]
    assert [shot["focal"] for shot in facts["shots"]] == ["given"] * 2
    path = reconstruction.read_kitti(tmp_path / "clip_trajectory_kitti.txt")[:6, :3, 3]
    true = np.array([true_step(raycast.random_street(2), time, 0)[:3, 3] for time in range(6)])
    np.testing.assert_allclose(path * true[-1, 2] / path[-1, 2], true, atol=0.1)
    for number, names in enumerate([range(6), range(6, 11)]):
        listed = (tmp_path / f"clip_colmap/sparse/{number}/images.txt").read_text().split()
        assert [word for word in listed if word.endswith(".jpg")] == [f"{n}.jpg" for n in names]
    assert len(list((tmp_path / "clip_colmap/images").iterdir())) == 11

    save(tmp_path / "clip_colmap/sparse/0/cameras.txt", "mine")
    with pytest.raises(UserError, match="Will not replace"):
        depth_motion.reconstruct(clip, tmp_path, formats=["colmap"])


def test_a_clip_gets_every_file_and_depth_in_the_unit_of_its_path(tmp_path):
    clip, out = film(tmp_path / "drive.mp4", frames(6, 2, SIZE)), tmp_path / "out"
    facts = depth_motion.reconstruct(clip, out, SMALL, frames=True, intrinsics=CAMERA)
    endings = "depth.json depth.mp4 motion.mp4 points.ply scene.html colmap frames"
    endings += " trajectory_kitti.txt trajectory_tum.txt"
    assert {path.name for path in out.iterdir()} == {f"drive_{x}" for x in endings.split()}
    assert facts["step"] == 4 and set(facts["trajectory_units_per_depth_unit"]) == {1.0}
    street = raycast.random_street(2)
    end = reconstruction.read_kitti(out / "drive_trajectory_kitti.txt")[5, 2, 3]
    metres = true_step(street, 5, 0)[2, 3] / end
    depth = metres * np.load(sorted(out.glob("drive_frames/*_depth.npy"))[3])
    true, motion = raycast.render_truth(street, 3, SIZE)
    static = (true > 0) & ~motion.any(-1)
    # After four steps the network is flat, and errs by 0.4.
    assert np.median(abs(depth[static] / true[static] - 1)) < 0.15

    again = depth_motion.reconstruct(clip, out, SMALL, formats=["trajectory"], intrinsics=CAMERA)
    assert again["files"].keys() == facts["files"].keys()
    alone = reconstruction.read_kitti(out / "drive_trajectory_kitti.txt")
    assert alone[5, 2, 3] == pytest.approx(end)


def test_a_camera_that_only_turns_gets_its_rotation_and_says_that_depth_is_the_priors(tmp_path):
    wide, lens = frames(1, 2, (256, 768))[0], lens_matrix(raycast.street_intrinsics((256, 768)))
    turns = [cv2.Rodrigues(np.array([0, 0.02 * time, 0]))[0] for time in range(5)]
    warps = (lens @ turn @ np.linalg.inv(lens) for turn in turns)
    pictures = [cv2.warpPerspective(wide, own, (768, 256))[64:192, 192:576] for own in warps]
    facts = depth_motion.reconstruct(as_folder(tmp_path / "pan", pictures), tmp_path, SMALL)
    (shot,) = facts["shots"]
    assert (shot["motion"], shot["depth"], facts["step"]) == ("turns", "from the prior alone", 0)
    last = reconstruction.read_kitti(tmp_path / "pan_trajectory_kitti.txt")[-1]
    np.testing.assert_allclose(last[:3], np.c_[turns[-1].T, np.zeros(3)], atol=0.015)


def test_a_clip_that_cannot_be_followed_is_refused_before_any_fitting(tmp_path):
    clip = as_folder(tmp_path / "fog", [np.full((*SIZE, 3), 128, np.uint8)] * 5)
    with pytest.raises(UserError, match="cannot be reconstructed: too little"):
        depth_motion.reconstruct(clip, tmp_path / "out")
    assert not (tmp_path / "out").exists()
