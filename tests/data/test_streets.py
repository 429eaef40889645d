import dataclasses
import hashlib

import cv2
import numpy as np
import pytest

from depth_motion.data.readers import raycast
from depth_motion.geometry.scene_flow import with_flows
from tests.helpers import SIZE, configure


def test_the_quiet_street_keeps_its_layout():
    corners = np.array([box[:2] for box in raycast.random_street(3).boxes]).round(6)
    assert hashlib.sha256(corners.tobytes()).hexdigest()[:8] == "02db6a67"


def test_the_busy_demo_has_its_own_dataset_and_protocol():
    config = configure("demo:busy")
    assert config.data.name == config.eval.protocol == "busy_street"


@pytest.mark.parametrize("seed", range(4))
def test_a_busy_street_shows_traffic_with_against_and_across_the_camera(seed):
    motion = raycast.render_truth(raycast.busy_street(seed), 0, (32, 96))[1]
    x, _, z = motion.reshape(-1, 3).T
    assert min((z > 0.3).sum(), (z < -0.3).sum(), (abs(x) > 0.3).sum()) >= 16


def test_a_shadow_travels_with_its_car_but_stands_still_in_the_truth():
    busy = raycast.busy_street(6)
    street = dataclasses.replace(busy, boxes=(busy.boxes[0], busy.boxes[-3]))  # It keeps pace.
    for time in (0, 30):  # By then the camera has long passed the shadow's first place.
        sunny, dull = (
            raycast.render_image(dataclasses.replace(street, sun=sun), time, SIZE).sum(-1)
            for sun in (street.sun, None)
        )
        shadow = sunny < 0.6 * dull
        assert shadow.sum() > 20
        assert not raycast.render_truth(street, time, SIZE)[1][shadow].any()


def test_the_flow_that_the_truth_implies_carries_one_frame_onto_the_other():
    pair = raycast.render_pair(dataclasses.replace(raycast.busy_street(0), sun=None), SIZE)
    pair["depth"][pair["depth"] == 0] = 1e4

    def error(object_motion):
        flow = with_flows(pair | {"object_motion": object_motion})["optical_flow"]
        places = flow + np.float32(np.indices(SIZE)[::-1]).transpose(1, 2, 0)
        warped = cv2.remap(pair["next_image"], places, None, cv2.INTER_LINEAR)
        return np.median(cv2.absdiff(warped, pair["image"]).max(-1)[pair["moving"]])

    assert error(pair["object_motion"]) < 0.4 * error(0 * pair["object_motion"])
