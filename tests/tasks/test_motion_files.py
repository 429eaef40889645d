"""The files about what moves in a clip, from a model that knows the truth."""

import numpy as np
import pytest

from depth_motion.data.readers import raycast
from depth_motion.inference.outputs import predict_files
from depth_motion.io import flow, images
from depth_motion.tasks.contract import Options
from depth_motion.tasks.motion.odometry import Tracked
from depth_motion.tasks.motion.predictor import MotionPredictor
from tests.helpers import SIZE, configure, predictor_of, save

CAR = np.s_[30:50, 60:90]


@pytest.fixture
def written(tmp_path, monkeypatch):
    """A camera stands still. A car at 10 m goes right, and in frame 11 slows to a quarter."""

    def track(self, frames, *_):
        for number, frame in enumerate(frames()):
            field = np.zeros((*SIZE, 3), "f")
            field[*CAR, 0] = 0.1 if number == 11 else 0.4
            result = {"depth": np.full(SIZE, 10, "f"), "object_motion": field}
            result |= {
                "next_from_current": np.eye(4),
                "intrinsics": raycast.street_intrinsics(SIZE),
            }
            yield Tracked(frame, result, np.eye(4))

    monkeypatch.setattr(MotionPredictor, "track", track)
    for number in range(13):
        save(tmp_path / f"clip/{number}.png", np.full((*SIZE, 3), 50, np.uint8))
    model = predictor_of(configure("video"), 999, "motion", "relative", {}, None)
    options = Options(["motion"], frames=True, sequence=True)
    predict_files(model, tmp_path / "clip", tmp_path / "out", options)
    return tmp_path / "out/clip_frames"


def test_each_frame_has_its_mask_and_flows(written):
    car = np.zeros(SIZE, np.uint8)
    car[CAR] = 1
    np.testing.assert_array_equal(images.read_values(written / "0_moving.png"), 255 * car)
    np.testing.assert_allclose(np.load(written / "0_scene_flow.npy"), car[..., None] * [0.4, 0, 0])
    expected = car[..., None] * [0.58 * SIZE[1] * 0.4 / 10, 0]
    np.testing.assert_allclose(flow.read_flow(written / "0_flow.png"), expected, atol=1 / 128)
    assert np.isnan(flow.read_flow(written / "12_flow.png")).all()  # It has no next frame.


def test_the_picture_is_sharp_and_its_scale_steady_though_the_camera_stands_still(written):
    first, slow, last = (images.read_image(written / f"{n}_motion.png").copy() for n in (0, 11, 12))
    assert (first[CAR] == last[40, 70]).all()
    assert slow[40, 70, 0] - 50 == pytest.approx((first[40, 70, 0] - 50) / 2, rel=0.06)
    first[CAR] = 50
    assert (first[20:] == 50).all()
    assert (first[:20] != 50).any()
