"""The stereo sets in their publishers' layouts, and the patches drawn from them."""

import numpy as np
import pytest
from PIL import Image

from depth_motion import UserError
from depth_motion.data import datasets, transforms
from depth_motion.data.prepared import Frames
from depth_motion.data.sources import is_listed
from depth_motion.io import camera_files, disparity
from depth_motion.methods.stereo_matching import examples
from depth_motion.methods.stereo_matching.examples import Distortion, PatchSpec
from tests.helpers import save, stereo_pair


def pfm(path, values, scale="-1.0"):
    path.parent.mkdir(parents=True, exist_ok=True)
    order = "<" if scale.startswith("-") else ">"
    header = f"Pf\n{values.shape[1]} {values.shape[0]} \n{scale} \n".encode()
    path.write_bytes(header + values[::-1].astype(f"{order}f4").tobytes())


def read_all(name, root, split="train", truth="", **settings):
    fields = ("right", "disparity")
    source, request = datasets.make_request(
        {"name": name, "root": str(root), **settings}, split, fields, truth
    )
    return {shot.name: read() for shot in source.shots(request, root) for read in shot.readers}


def scene_flow(path):
    views = (f"frames_finalpass/{path}/{side}/0006.png" for side in ("left", "right"))
    return f"{{}} {' '.join(views)} disparity/{path}/left/0006.pfm"


# The dataset; a template and its words for the three files; their width; a stored 5.25 or 5.
LAYOUTS = [
    ("middlebury", "venus/{} im2.ppm im6.ppm disp2.pgm", 434, np.uint8(42)),
    ("middlebury", "cones/{}.png im2 im6 disp2", 450, np.uint8(21)),
    ("middlebury", "teddyH/{} im2.ppm im6.ppm disp2.pgm", 900, np.uint8(10)),
    ("middlebury", "Art/{}.png view1 view5 disp1", 463, np.uint8(15)),
    ("middlebury", "Aloe/{}.png Illum1/Exp1/view1 Illum1/Exp1/view5 disp1", 1282, np.uint8(5)),
    ("middlebury", "Cable-perfect/{} im0.png im1.png disp0.pfm", 40, 5.25),
    ("middlebury", "trainingQ/Piano/{} im0.png im1.png disp0GT.pfm", 40, 5.25),
    ("kitti2012", "training/{}/000001_10.png colored_0 colored_1 disp_noc", 40, np.uint16(1344)),
    ("kitti2015", "{}/000001_10.png image_2 image_3 disp_noc_0", 40, np.uint16(1344)),
    ("eth3d", "two_view_training{} /f/im0.png /f/im1.png _gt/f/disp0GT.pfm", 40, 5.25),
    (
        "cityscapes_stereo",
        "{0}/train/ulm/ulm_1_19_{0}.png leftImg8bit rightImg8bit disparity",
        40,
        np.uint16(1345),
    ),
    (
        "sintel",
        "{}/alley_1/frame_0001.png final_left final_right disparities",
        40,
        np.uint8([1, 80, 0]),
    ),
    ("flyingthings3d", scene_flow("TRAIN/A/0000"), 40, 5.25),
    ("monkaa", scene_flow("eating_x2"), 40, 5.25),
    ("driving", scene_flow("35mm_focallength/scene_forwards/fast"), 40, 5.25),
    ("instereo2k", "part1/000040/{}.png left right left_disp", 40, np.uint16(525)),
]


@pytest.mark.parametrize(("name", "paths", "width", "stored"), LAYOUTS, ids=lambda x: str(x)[:16])
def test_each_layout(tmp_path, name, paths, width, stored):
    root = tmp_path / "my [data]"
    template, *words = paths.split()
    left, right, truth = (root / template.format(word) for word in words)
    save(left, np.full((8, width, 3), 10, np.uint8))
    save(right, np.full((8, width, 3), 20, np.uint8))
    values = np.full((8, width, *np.shape(stored)), stored)
    values[0, 9] = np.inf if truth.suffix == ".pfm" else 0
    (pfm if truth.suffix == ".pfm" else save)(truth, values)
    (frame,) = read_all(name, root).values()
    assert (frame["image"].max(), frame["right"].min()) == (10, 20)
    too_coarse = words[-1] == "disp1" or "teddyH" in template  # For quarters of a pixel.
    assert set(frame["disparity"][1:, 6:].ravel()) == {5.0 if too_coarse else 5.25}
    assert np.isnan(frame["disparity"][:, :5]).all()  # These match outside the right view.
    assert np.isnan(frame["disparity"][0, 9]) != (name == "sintel")
    assert not read_all(name, root, "test")
    right.unlink()
    with pytest.raises(UserError, match=f"{right.name} is missing"):
        read_all(name, root)


def test_occlusions_lighting_and_halving(tmp_path):
    picture, mask = np.zeros((8, 40, 3), np.uint8), np.full((8, 40), 255, np.uint8)
    for name in (
        "kit/im0",
        "kit/im1",
        "a-perfect/im0",
        "a-perfect/im1",
        "a-perfect/im1E",
        "a-perfect/im1L",
    ):
        save(tmp_path / f"{name}.png", picture)
    pfm(tmp_path / "kit/disp0GT.pfm", np.full((8, 40), 4.0), scale="0.003922")
    pfm(tmp_path / "a-perfect/disp0.pfm", np.full((8, 40), 4.0))
    pfm(tmp_path / "a-perfect/disp1.pfm", np.tile(np.where(np.arange(40) == 16, 9.0, 4), (8, 1)))
    mask[:, 20] = 128
    Image.fromarray(mask).convert("P").save(tmp_path / "kit/mask0nocc.png")
    for frame in read_all("middlebury", tmp_path).values():
        assert np.flatnonzero(np.isnan(frame["disparity"][0])).tolist() == [0, 1, 2, 3, 20]
    assert (read_all("middlebury", tmp_path, truth="all_pixels")["kit"]["disparity"] == 4).all()
    halved = read_all("middlebury", tmp_path, max_width=20)["a-perfect"]
    assert (np.nanmax(halved["disparity"]), halved["other_rights"][1].shape) == (2, (4, 20, 3))
    frames = datasets.open_frames(
        {"name": "middlebury", "root": str(tmp_path)}, "train", ("right", "disparity")
    )
    assert len(frames[0]["other_rights"]) == len(frames[0]["other_odds"]) == 2


def test_held_out_scenes_take_their_variants_along():
    listing = "33-40, 7,motorcycle,alley*"
    assert all(
        is_listed(x, listing)
        for x in ("000033", "000040", "7", "MotorcycleE", "Motorcycle-imperfect", "alley_2")
    )
    assert not any(is_listed(x, listing) for x in ("000041", "000017", "Motorcycles", "valley"))


def test_the_scoring_pairs_are_never_trained_on(samples):
    def names(name, split):
        source, request = datasets.make_request(
            {"name": name, "root": str(samples / name)}, split, ("disparity",)
        )
        return [shot.name for shot in source.shots(request, samples)]

    assert names("kitti2015", "test") == [f"{n:06d}" for n in range(33, 41)]
    assert max(names("kitti2015", "train")) == "000031"
    assert names("middlebury", "test") == ["Adirondack", "Motorcycle", "Pipes", "Recycle"]
    assert len(names("middlebury", "train")) == 29
    assert [len(names("flyingthings3d", split)) for split in ("train", "test")] == [2, 2]
    pipes = samples / "middlebury/MiddEval3/trainingQ/Pipes"
    assert np.nanmax(disparity.read_pfm(pipes / "disp0GT.pfm")) == pytest.approx(69, abs=2)
    rig = camera_files.read_stereo_rig(str(pipes / "calib.txt"))
    assert (rig.focal, rig.baseline, rig.offset, rig.left.size[1]) == pytest.approx(
        (989.886, 0.236922, 19.331, 735)
    )


def test_patches_and_strips_show_the_same_points_under_distortion():
    left, right, truth = stereo_pair(0, (96, 128), flat=True)
    truth[:30], truth[-30:], truth[:, :50], truth[:, -40:] = [np.nan] * 4
    frames = Frames.of([{"image": left, "right": right, "disparity": truth}])
    both, rng = (
        Distortion(rotation=20, scale=0.8, shear=0.1, brightness=1, contrast=1.3),
        np.random.default_rng(0),
    )
    triplets = examples.Patches(frames, PatchSpec((9, 9), both, Distortion(), (0.0, 4, 10)))
    both = Distortion(horizontal_scale=0.8, shear=0.2)
    strips = examples.Patches(
        frames, PatchSpec((16, 48), both, Distortion(shear=0.3), flip_rows=True)
    )
    for _ in range(10):
        own, true, false = triplets(0, rng)["patches"]
        assert np.abs(own - true).mean() < 0.1 < np.abs(own - false).mean()
        example = strips(0, rng)
        (own, other), known = example["patches"], example["known"]
        seen = np.array(
            [
                np.interp(x, np.arange(48), row)
                for x, row in zip(example["column"], other, strict=True)
            ]
        )
        assert known.sum() > 50
        assert np.abs(own - seen)[known].mean() < 0.15


def test_flipping_a_pair_swaps_the_views():
    left, right, truth = stereo_pair(0, (8, 32), flat=True)
    flipped = transforms.crop_and_resize(
        {"image": left, "right": right}, transforms.Crop((8, 32), flip=True)
    )
    shift = int(truth[0, 0])
    np.testing.assert_array_equal(flipped["image"][:, shift:], flipped["right"][:, :-shift])
