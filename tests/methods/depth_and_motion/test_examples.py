"""What a training example holds beside its frames: flow, poses and the sky."""

import dataclasses

import numpy as np
import pytest

from depth_motion.data import pipeline
from depth_motion.data.prepared import Frames
from depth_motion.data.readers import raycast
from depth_motion.geometry import two_view
from depth_motion.methods.depth_and_motion.examples import Clips, ClipSpec
from depth_motion.methods.depth_and_motion.measurements import Measurements
from depth_motion.methods.depth_and_motion.sky import BLUE, PALE, sky_mask
from tests.helpers import SIZE, frames, true_measurement, true_step

CAMERA = raycast.street_intrinsics(SIZE)
CLIP = [{"image": image, "intrinsics": CAMERA} for image in frames(4)]


def prepared(frames, root):
    return dataclasses.replace(Frames.of(frames), folder=f"{root}/name")


@pytest.fixture
def calls(monkeypatch):
    made, measure = [], two_view.measure
    monkeypatch.setattr(two_view, "measure", lambda *own: made.append(own) or measure(*own))
    return made


def test_each_frame_gets_the_measured_pose_to_each_neighbour_and_no_pair_is_measured_twice(
    calls, tmp_path
):
    clips = Clips(prepared(CLIP, tmp_path), ClipSpec(SIZE, ("intrinsics",), True, flip=False))
    first, middle, _ = (clips(index, np.random.default_rng(0)) for index in range(3))
    assert len(calls) == 3
    assert first["is_known"].tolist() == [[True, False], [True, True]]
    street = raycast.random_street(0)
    steps = np.array(
        [
            [true_step(street, 1, 2), true_step(street, 1, 0)],
            [true_step(street, 2, 1), true_step(street, 2, 3)],
        ]
    )
    np.testing.assert_allclose(middle["rotation"], steps[..., :3, :3], atol=0.005)
    np.testing.assert_allclose(middle["direction"], steps[..., :3, 3] / street.speed, atol=0.1)


def test_kept_flow_is_what_was_measured_and_a_cut_file_is_made_again(calls, tmp_path):
    def flow():
        return Measurements(prepared(CLIP, tmp_path), 0)(0, CLIP[:2], CAMERA, 0)[1].flow

    fresh = flow()
    assert fresh.std() > 0.005
    np.testing.assert_array_equal(flow(), fresh)
    (kept,) = tmp_path.glob("flow*/*/*")
    kept.write_bytes(kept.read_bytes()[:-9])
    np.testing.assert_array_equal(flow(), fresh)
    assert len(calls) == 2


def test_on_a_large_dataset_pairs_get_their_turn_as_examples_are_drawn(tmp_path):
    measure = Measurements(prepared(CLIP * 10_000, tmp_path), ramp=10)

    def share(position):
        own = (measure(record, CLIP[:2], CAMERA, position) for record in range(0, 40_000, 160))
        return np.mean([there.is_known for there, _ in own])

    assert [share(0), share(190_000), share(400_000)] == pytest.approx([0.025, 0.5, 1], abs=0.07)


def test_the_pipeline_tells_each_example_its_position_also_when_it_resumes():
    class Positions:
        takes_position = True

        def __len__(self):
            return 3

        def __call__(self, index, rng, position):
            return {"position": np.array(position)}

    batch = next(pipeline.batches(Positions(), 4, seed=0, start=5, threads=0, share=(1, 2)))
    assert batch["position"].tolist() == [22, 23]


def test_the_sky_is_smooth_and_reaches_the_top():
    street = raycast.random_street(0)
    image, truth = CLIP[0]["image"].copy(), raycast.render_truth(street, 0, (16, 48))[0] == 0
    image[44:60, 20:60] = 150, 190, 240  # A blue car.
    found = sky_mask(image, 4)
    assert truth[found > 0].all()
    assert (found == BLUE).sum() > 0.3 * truth.sum()
    assert (sky_mask(np.full((*SIZE, 3), 220, np.uint8), 4) == PALE).all()


def test_frames_stored_larger_for_their_flow_are_shrunk_whole_and_not_cropped():
    large = (96, 288)
    clip = [
        {"image": x, "intrinsics": raycast.street_intrinsics(large)} for x in frames(2, 0, large)
    ]
    spec = ClipSpec(SIZE, ("intrinsics",), True, flip=False, flow_zoom=1.5)
    example = Clips(Frames.of(clip), spec)(0, np.random.default_rng(0))
    np.testing.assert_allclose(example["intrinsics"], CAMERA, atol=1e-4)
    true = true_measurement(raycast.random_street(0), 0, 1, (16, 48)).flow
    sound = example["weight"][0, 0] > 0.5
    assert np.median(abs(example["flow"][0, 0] - true)[sound]) < 0.1 * np.median(abs(true[sound]))
