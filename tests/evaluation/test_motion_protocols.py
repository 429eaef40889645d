"""Tracked boxes, flow and masks, on small scenes whose answers are known by hand."""

import itertools
import types

import numpy as np
import pytest

from depth_motion import UserError
from depth_motion.data.readers import kitti_tracks
from depth_motion.data.sources import Selection
from depth_motion.evaluation import evaluator, report
from depth_motion.geometry.scene_flow import with_flows
from depth_motion.io import flow
from depth_motion.tasks.motion import metrics
from depth_motion.tasks.motion.protocols import PROTOCOLS
from tests import helpers
from tests.helpers import SIZE, configure, save

TRAVEL = 0.7303  # Of the camera in `write_kitti`, in metres a frame.
# In the lidar's axes at frame 0, with the columns at which the camera sees them.
ONCOMING, PARKED, ROAD, WALL, FAR = (
    [11, -2, -1],
    [21, 4, -1],
    [11, -2, -1.4],
    [31, 0, 0],
    [61, 9, 0],
)
STEPS = {(11, -2): -0.5, (21, 4): 0.0}  # The boxes' places, and their speeds along the road.
KINDS = {-0.5: "Van", 0.0: "Car"}


def write_raw(root, drive=13):
    folder = helpers.write_kitti(root, drive, count=4)
    scan = np.pad(np.float32([ONCOMING, PARKED, ROAD, WALL, FAR]), ((0, 0), (0, 1)))
    scan.tofile(folder / "velodyne_points/data/0000000000.bin")
    items = ""
    for (x, y), speed in STEPS.items():
        poses = "".join(
            f"<item><tx>{x + 1.9 + n * (speed - TRAVEL)}</tx><ty>{y}</ty><tz>-1.5</tz>"
            "<rx>0</rx><ry>0</ry><rz>0</rz></item>"
            for n in range(4)
        )
        items += f"<item><objectType>{KINDS[speed]}</objectType>"
        items += "<h>1</h><w>1</w><l>4</l><first_frame>0</first_frame>"
        items += f"<poses>{poses}</poses></item>"
    save(folder / "tracklet_labels.xml", f"<boost><tracklets>{items}</tracklets></boost>")
    return folder


def write_tracking(root):
    """The same drive in the tracking benchmark's layout, saved on Windows."""
    raw, folder = write_raw(root / "raw"), root / "tracking/training"
    labels = ["0 -1 DontCare" + " -1" * 14] + [
        f"{n} {track} {KINDS[speed]} 0 0 0 0 0 0 0 1 1 4 {-y} 1.5 "
        f"{x + 0.9 + n * (speed - TRAVEL)} -1.5708"
        for n, (track, ((x, y), speed)) in itertools.product(range(4), enumerate(STEPS.items()))
    ]
    save(folder / "label_02/0003.txt", "\ufeff" + "\r\n".join(labels) + "\r\n\r\n")
    save(
        folder / "calib/0003.txt",
        "P2: 100 0 96 0 0 100 32 0 0 0 1 0\nR_rect 1 0 0 0 1 0 0 0 1\n"
        "Tr_velo_cam 0 -1 0 0 0 0 -1 0 1 0 0 -1\nTr_imu_velo 1 0 0 0 0 1 0 0 0 0 1 0\n",
    )
    oxts = sorted(raw.glob("oxts/data/*"))
    save(folder / "oxts/0003.txt", "\n".join(own.read_text() for own in oxts))
    for kind, source in (("image_02", "image_02"), ("velodyne", "velodyne_points")):
        (folder / kind / "0003").mkdir(parents=True)
        for path in raw.glob(f"{source}/data/*"):
            (folder / kind / "0003" / path.name[4:]).write_bytes(path.read_bytes())
    return folder.parent


def score(protocol, root, depth, field, step=None, **changes):
    """Of a model whose `motion` always gives these."""

    def motion(image, next_image, intrinsics, video):
        arrays = {"depth": depth, "object_motion": field, "intrinsics": np.float32(intrinsics)}
        return with_flows(arrays | {"next_from_current": np.eye(4) if step is None else step})

    changes = {key.replace("__", "."): value for key, value in changes.items()}
    config = configure("kitti", {"eval.protocol": protocol, "data.root": root} | changes)
    about = {"task": "motion", "step": 0, "units": "relative", "takes_intrinsics": True}
    about["videos"] = ()
    model = types.SimpleNamespace(config=config, motion=motion, **about)
    result, rows = evaluator.score_split(model)
    drawn = next(PROTOCOLS[protocol].score(model).images).figures()
    assert {picture.shape[1] for picture in drawn.values()} == {depth.shape[1]}
    assert "error" in drawn
    assert report.picture(rows).any()
    assert protocol in report.table(result)
    return result


@pytest.mark.parametrize("source", ["tracklets", "labels", "tracking"])
def test_boxes_give_the_same_scores_from_each_source(tmp_path, source):
    tracking, changes = write_tracking(tmp_path), {}
    if source == "labels":
        next(tmp_path.rglob("tracklet_labels.xml")).unlink()
        changes = {"data__truth_root": tracking}
    # In units of 10 m. The oncoming car is too far and too slow, and the parked one is marked.
    depth, field = np.ones(SIZE, "f"), np.zeros((*SIZE, 3), "f")
    depth[42, 116], depth[37, 76], depth[32, 96] = 1.2, 1.8, 3
    field[42, 116, 2], field[37, 76, 0], field[32, 96, 0] = -0.04, 0.011, 0.009
    root = tracking if source == "tracking" else tmp_path / "raw"
    result = score("kitti_motion", root, depth, field, **changes)
    assert result["images"] == 1
    assert result["scores"]["object_motion"] == pytest.approx(
        {"iou": 1 / 2, "recall": 1, "velocity_error": 0.2, "abs_rel_moving": 0.2}
        | {"false_on_things": 1, "false_on_static": 1 / 3, "abs_rel": 0.3 / 4},
        abs=1e-3,
    )
    errors = {name: row["abs_rel"] for name, row in result["scores"].items()}
    assert errors == pytest.approx(
        {"object_motion": 0.3 / 4, "static_pixels": 0.1 / 3, "moving_pixels": 0.2}
        | {"class_Car": 0.1, "class_Van": 0.2},
        abs=1e-3,
    )
    assert (
        result["scores"]["class_Van"]["iou"]
        == result["scores"]["class_Car"]["false_on_things"]
        == 1
    )


def test_a_drive_is_chosen_by_its_split_its_number_or_the_root(tmp_path):
    training, _ = write_raw(tmp_path, 5), write_raw(tmp_path, 13)

    def chosen(*arguments):
        _, split, pairs = kitti_tracks.pairs(Selection(*arguments))
        return split, [int(pair.shot.split("_")[4]) for pair in pairs]

    assert chosen(tmp_path) == ("test", [13])
    assert chosen(tmp_path, "train") == chosen(training) == ("train", [5])
    assert chosen(tmp_path, "test", "5") == ("train", [5])
    assert chosen(tmp_path, "test", "0005,*13_sync") == ("all", [5, 13])
    with pytest.raises(UserError, match="names '7'"):
        chosen(tmp_path, "test", "5,7")
    (training / "tracklet_labels.xml").write_text("<boost><tracklets>")
    with pytest.raises(UserError, match=r"Cannot read .*tracklet_labels\.xml"):
        chosen(training)


@pytest.mark.parametrize("protocol", ["kitti_motion", "kitti_flow", "davis"])
def test_a_folder_of_something_else_is_named(tmp_path, protocol):
    with pytest.raises(UserError, match=f"{tmp_path} has no"):
        score(protocol, tmp_path, None, None)


def test_pooling_sums_each_metrics_own_parts_and_wholes():
    first = (
        {"row": {"iou": 1.0, "recall": 0.0, "none": 0.0}},
        {"row": {"iou": 1, "recall": 0, "none": 0}},
    )
    second = {"row": {"iou": 0.0, "recall": 0.5}}, {"row": {"iou": 3, "recall": 2}}
    assert report.average([first, second], pooled=True) == {"row": {"iou": 0.25, "recall": 0.5}}


def test_real_tracklets_and_tracking_labels_agree(samples):
    if not (samples / "kitti_tracking").exists():
        pytest.skip("the samples have no kitti_tracking/")
    both = (
        kitti_tracks.pairs(Selection(samples / "kitti_raw", names="5", truth_root=labels)).pairs
        for labels in (None, samples / "kitti_tracking")
    )
    raw, labelled = (np.vstack([pair.truth()["velocity"] for pair in own[::5]]) for own in both)
    moves = metrics.moves(raw), metrics.moves(labelled)
    assert (moves[0] & moves[1]).sum() > max(0.97 * (moves[0] | moves[1]).sum(), 1000)
    assert abs(raw - labelled)[moves[0] & moves[1]].mean() < 0.002


def test_flow_and_scene_flow_by_hand(tmp_path):
    """A wall at 10 m slides 10 px. A car before it truly goes twice as far, and comes nearer."""
    folder, car = tmp_path / "training", np.zeros(SIZE, bool)
    car[:, :48] = True
    for ending, image in zip(("10", "11"), helpers.frames(2), strict=True):
        save(folder / f"image_2/000007_{ending}.png", image)
    lenses = "P_rect_02: 100 0 96 0 0 100 32 0 0 0 1 0\nP_rect_03: 100 0 96 -50 0 100 32 0 0 0 1 0"
    save(folder / "calib_cam_to_cam/000007.txt", lenses)
    save(folder / "obj_map/000007_10.png", np.uint8(3 * car))
    save(folder / "disp_occ_0/000007_10.png", np.full(SIZE, 5 * 256, np.uint16))
    save(folder / "disp_occ_1/000007_10.png", np.uint16(256 * (5 + 4 * car)))
    true = np.dstack([10.0 + 10 * car, 0 * car])
    true[:, 96:] = np.nan
    (folder / "flow_occ").mkdir()
    flow.write_flow(folder / "flow_occ/000007_10.png", true)
    step = np.eye(4)
    step[0, 3] = 0.1
    result = score("kitti_flow", tmp_path, np.ones(SIZE, "f"), np.zeros((*SIZE, 3), "f"), step)
    assert (result["images"], result["images_in_split"]) == (1, 200)
    assert {name: list(row.values()) for name, row in result["scores"].items()} == {
        "all_pixels": pytest.approx([5, 50, 0, 25, 50], abs=1e-4),
        "background": pytest.approx([0] * 5, abs=1e-4),
        "foreground": pytest.approx([10, 100, 0, 100, 100], abs=1e-4),
    }


def test_each_clip_has_an_equal_say_in_the_overlap_of_masks(tmp_path):
    field = np.zeros((8, 8, 3), "f")
    field[:, :2, 0] = 1e-6
    for clip, (length, columns) in {"long": (5, 2), "short": (2, 4)}.items():
        for number, size in itertools.product(range(length), ("480p", "1080p")):
            mask = np.uint8(np.indices((8, 8))[1] < columns)
            save(tmp_path / f"JPEGImages/{size}/{clip}/{number:05d}.jpg", np.zeros((8, 8, 3), "u1"))
            save(tmp_path / f"Annotations/{size}/{clip}/{number:05d}.png", mask)
    result = score("davis", tmp_path, np.ones((8, 8), "f"), field)
    assert (result["images"], result["scores"]["moving"]["iou"]) == (5, pytest.approx(0.75))
    one = score("davis", tmp_path / "JPEGImages/480p/short", np.ones((8, 8), "f"), field)
    assert one["scores"]["moving"]["iou"] == 0.5
    save(tmp_path / "Annotations/480p/short/00000.png", np.zeros((4, 4), "u1"))
    with pytest.raises(UserError, match=r"00000\.jpg is 8x8, but .* 4x4"):
        score("davis", tmp_path, np.ones((8, 8), "f"), field)
