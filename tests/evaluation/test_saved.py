"""Saved predictions, and what is kept of single images: scores, parts and figures."""

import csv
import functools

import numpy as np
import pytest
from PIL import Image

import depth_motion
from depth_motion import UserError, cli
from depth_motion.evaluation import evaluator
from depth_motion.evaluation.keeping import Options
from depth_motion.io import figures, images
from tests import helpers
from tests.evaluation.test_motion_protocols import write_raw
from tests.helpers import SIZE, configure, predictor_of, save

DRIVE = "2011_09_26_drive_0013_sync"
LISTED = [2, 7, 0, 1]  # The list's order. Frame 7 has not been downloaded.
# Where Eigen's protocol puts the oncoming van, the parked car, the road, a wall and a far point.
PLACES = {(41, 115): 11, (36, 75): 21, (45, 115): 11, (31, 95): 31, (31, 80): 61}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("kitti")
    scans = write_raw(root) / "velodyne_points/data"
    for number in (1, 2):
        np.float32([11 + number, -2, -1, 0]).tofile(scans / f"{number:010d}.bin")
    save(root / "test_files_eigen.txt", "".join(f"2011_09_26/{DRIVE} {n} l\n" for n in LISTED))
    return {"data.root": root, "data.splits_dir": root}


def constant(depths):
    return np.ones((len(depths), 8, 24), "f") * np.float32(depths)[:, None, None]


def score(data, folder, predictions, form="depth", **options):
    if isinstance(predictions, np.ndarray):
        np.save(folder / "theirs.npy", predictions)
        predictions = folder / "theirs.npy"
    return depth_motion.evaluate(folder, data, predictions=predictions, form=form, **options)


def column(folder, name):
    with next(folder.glob("eval/*.csv")).open() as file:
        return {line["image"]: line[name] for line in csv.DictReader(file)}


@pytest.mark.parametrize("layout", ["listed", "found", "channel", "numbered", "named", "tree"])
@pytest.mark.parametrize("form", ["depth", "inverse_depth"])
def test_each_layout_gives_each_frame_its_own_map(data, tmp_path, layout, form):
    numbers = [n for n in LISTED if n != 7 or layout != "found"]
    maps = constant([(11 + n) * (1 + n / 10) / 2 for n in numbers]) ** (
        1 if form == "depth" else -1
    )
    names = {
        "numbered": "{place}",
        "named": DRIVE + "/{number:010d}",
        "tree": f"2011_09_26/{DRIVE}/image_02/data/{{number:010d}}",
    }
    for place, number in enumerate(numbers if layout in names else ()):
        path = tmp_path / "theirs" / f"{names[layout].format(place=place + 8, number=number)}.npy"
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, maps[place])
    given = (
        tmp_path / "theirs" if layout in names else maps[:, None] if layout == "channel" else maps
    )
    assert score(data, tmp_path, given, form, metres=2)["images"] == 3
    errors = column(tmp_path, "unscaled/abs_rel")
    assert [float(errors[f"{DRIVE}/{n:010d}"]) for n in (1, 2)] == pytest.approx([0.1, 0.2], 1e-4)


@pytest.mark.parametrize("target", ["ours.npy", "ours"])
def test_what_a_model_saves_scores_as_the_model_did(data, tmp_path, target):
    def brightness(params, batch):
        return {"depth": 5 + np.float32(batch["image"][:, ::4, ::4, 0])}

    model = predictor_of(configure("kitti", data), 1, "depth", "metres", {}, brightness)
    options = Options(save=tmp_path / target, form="inverse_depth")
    own = evaluator.evaluate_predictor(model, tmp_path / "run", options=options)["scores"]
    again = score(data, tmp_path, tmp_path / target, "inverse_depth", metres=1)["scores"]
    assert again["unscaled"] == pytest.approx(own["unscaled"], rel=1e-5)
    with pytest.raises(UserError, match="Will not replace"):
        evaluator.evaluate_predictor(model, tmp_path / "run", options=options)
    assert not list(tmp_path.glob(".partial*"))


def test_an_array_is_saved_in_the_order_of_the_list(data, tmp_path):
    score(data, tmp_path, constant([2, 9, 4, 8]), "inverse_depth", save=tmp_path / "new.npy")
    assert np.load(tmp_path / "new.npy")[:, 0, 0].tolist() == [2, 4, 8]


@pytest.mark.parametrize(
    ("maps", "options", "message"),
    [
        (constant([1] * 5), {}, "holds 5 predictions.* 3 images .* the 4 in the published list"),
        (np.array([{}] * 4), {}, r"Cannot read .*theirs\.npy.*objects"),
        (np.ones((4, 3)), {}, "images x height x width"),
        (constant([1, 1, np.nan, 1]), {}, f"{DRIVE}/0000000000 .* finite"),
        (constant([1, 1, 1, 1]) * np.arange(24), {}, "runs from 0 to 23"),
        (constant([1] * 4), {"form": ""}, "--form=depth or --form=inverse_depth"),
        (constant([1] * 4), {"metres": -1}, "above 0"),
        (constant([1] * 4), {"figures": "1,9"}, "--figures names '9'"),
    ],
)
def test_bad_predictions_are_named(data, tmp_path, maps, options, message):
    with pytest.raises(UserError, match=message):
        score(data, tmp_path, maps, **options)


def test_an_inverse_depth_of_zero_is_as_far_as_the_cap(data, tmp_path):
    maps = constant([1] * 4)
    maps[:, 1:] = 0
    score(data, tmp_path, maps, "inverse_depth", metres=1)
    assert float(column(tmp_path, "unscaled/rmse")[f"{DRIVE}/0000000001"]) == 80 - 12


def test_boxes_and_masks_divide_the_truth(data, tmp_path):
    maps = np.ones((4, *SIZE), "f")
    for (place, depth), error in zip(PLACES.items(), (0.4, 0.2, 0.1, 0, 0), strict=True):
        maps[2, *place] = depth * (1 + error)
    classes = np.zeros(SIZE, np.uint8)
    classes[45, 115], classes[31, 95], classes[36, 75] = 7, 8, 26
    save(tmp_path / "masks/classes.txt", "\ufeff7 flat ground\r\n8 flat ground\r\n\r\n")
    (tmp_path / "masks" / DRIVE).mkdir()
    for number in range(3):
        mask = Image.fromarray(classes * (number == 0))
        mask.putpalette(np.random.default_rng(0).bytes(768))
        mask.save(tmp_path / f"masks/{DRIVE}/{number:010d}.png")
    run = functools.partial(score, data, tmp_path, maps, metres=1, masks=tmp_path / "masks")
    assert run(boxes=True)["images_of_row"]["class_26"] == 1
    expected = {"class_Van": 0.4, "class_Car": 0.2, "moving_pixels": 0.4, "static_pixels": 0.075}
    for row, error in (expected | {"class_flat ground": 0.05, "class_26": 0.2}).items():
        own = column(tmp_path, f"{row}/abs_rel")[f"{DRIVE}/0000000000"]
        assert float(own) == pytest.approx(error, abs=1e-5), row
    save(tmp_path / f"masks/{DRIVE}/0000000001.png", classes[1:])
    with pytest.raises(UserError, match=r"0000000001\.png differs in size"):
        run()


def test_the_command_draws_the_chosen_frame_at_its_own_size(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("theirs.npy", constant([13, 1, 1, 1]))
    words = ["--predictions=theirs.npy", "--form=depth", "--metres=1", "--figures=2"]
    cli.main(["eval", *words, *helpers.flags(data)])
    drawn = {
        p.stem: images.read_image(p) for p in tmp_path.glob(f"runs/predictions/eval/*/{DRIVE}/*")
    }
    assert drawn.keys() == {f"0000000002_{x}" for x in ("image", "depth", "true_depth", "error")}
    assert (drawn["0000000002_image"] == helpers.frames(3, 13)[2]).all()
    # The one point is right, so it has the truth's colour, and the first colour of the error's key.
    depth, true, error = (drawn[f"0000000002_{x}"] for x in ("depth", "true_depth", "error"))
    assert depth[39, 112].tolist() == true[39, 112].tolist() != true[0, 0].tolist()
    assert error[39, 112].tolist() == error[SIZE[0] + 5, 0].tolist() != error[0, 0].tolist()


def test_a_value_has_the_colour_that_its_key_shows():
    values, image = np.full((4, 257), 3, "f"), np.zeros((4, 257, 3), "u1")
    drawn = figures.depth(4 * values, 9, "m"), figures.disparity(values, 4)
    for picture in (*drawn, figures.error(values, 4, "px", image)):
        assert picture[0, 0] == pytest.approx(picture[10, 192].astype(int), abs=4)
        assert abs(picture[0, 0] - picture[10, 64].astype(int)).max() > 50


def test_files_of_ones_own_keep_their_names_and_names_stay_text(tmp_path):
    root = tmp_path / "=sum"
    for name, depth in (("10", 2000), ("20", 4000)):
        save(root / f"{name}.jpg", np.zeros((8, 8, 3), "u1"))
        save(root / f"{name}.png", np.full((8, 8), depth, np.uint16))
        np.save(save(tmp_path / f"theirs/{name}.npy", ""), np.full((2, 2), 4.0))
    changes = {"data.root": root, "data.depth_unit": "mm", "data.held_out": "20*"}
    config = configure("supervised_folder")
    score(changes, tmp_path, tmp_path / "theirs", config=config, metres=1)
    assert column(tmp_path, "unscaled/abs_rel") == {"'=sum/20": "0.0"}
