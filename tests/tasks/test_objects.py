"""Finding what moves, with a network that knows only the blurred depth of an empty street."""

import dataclasses
import functools
import itertools
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from depth_motion.data.readers import raycast
from depth_motion.data.readers.raycast import Box
from depth_motion.ops.graph_cut import graph_cut
from depth_motion.tasks.motion.objects.persistence import lasting
from depth_motion.tasks.motion.objects.placement import Things
from depth_motion.tasks.motion.objects.segmentation import Outline
from tests.helpers import configure, predictor_of

SIZE, SPEED = (96, 288), 0.7
PARKED = Box((4.0, -1.6, 9.0), (5.9, 0.0, 13.0), (0.2, 0.7, 0.3), is_car=True)
HOUSES = tuple(box for box in raycast.busy_street(0).boxes if not box.is_car)


def car(x, z, velocity, length=4.0, width=1.9):
    return Box((x, -1.7, z), (x + width, 0.0, z + length), (0.8, 0.2, 0.25), velocity, True)


@functools.cache
def motion(thing, driving=True, speed=SPEED):
    street = raycast.Street((*HOUSES, PARKED, *[thing] * bool(thing)), speed, 1.0)
    street = dataclasses.replace(street, sun=(0.9, -1.0, 0.2))
    truth = raycast.render_pair(street, SIZE)
    empty = raycast.render_truth(dataclasses.replace(street, boxes=(*HOUSES, PARKED)), 0, SIZE)[0]
    depth = 1 / cv2.GaussianBlur(1 / np.where(empty > 0, empty, 100), (0, 0), 1.5)
    travel = np.linalg.norm(truth["next_from_current"][:3, 3])

    def predict(params, batch):
        step = np.eye(4, dtype="f")
        step[:3] = np.column_stack([batch["rotation"][0], travel * batch["direction"][0]])
        own = {"depth": depth, "next_from_current": step, "object_motion": np.zeros((1, 1, 3), "f")}
        return {key: x[None] for key, x in own.items()}

    changes = {"data.height": SIZE[0], "data.width": SIZE[1], "loss.driving": driving}
    config = configure("demo", changes)
    model = predictor_of(config, 999, "motion", "relative", {}, predict, takes_flow=True)
    return model.motion(truth["image"], truth["next_image"], truth["intrinsics"].tolist()), truth


@pytest.mark.parametrize("driving", [True, False])
@pytest.mark.parametrize(
    "thing",
    [
        pytest.param(car(-0.5, 8, (0, 0, SPEED)), id="keeps pace"),
        pytest.param(car(1.2, 8, (0, 0, 1.5 * SPEED)), id="overtakes"),
        pytest.param(car(-4.5, 10, (0, 0, -SPEED)), id="oncoming"),
        pytest.param(car(-3, 11, (0.5, 0, 0), length=1.9, width=4), id="crosses"),
    ],
)
def test_a_car_gets_its_outline_one_velocity_and_the_depth_where_it_stands(thing, driving):
    result, truth = motion(thing, driving)
    found, moving = result["moving"], truth["moving"]
    assert (found & moving).sum() / (found | moving).sum() > 0.7  # With its shadow, under that.
    both = found & moving
    velocities = result["object_motion"][both]
    assert len(np.unique(velocities, axis=0)) == 1
    error = np.linalg.norm(velocities[0] - truth["object_motion"][both][0])
    assert error < 0.3 * np.linalg.norm(thing.velocity)
    assert np.median(result["depth"][both] / truth["depth"][both]) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("driving", [True, False])
def test_a_parked_car_and_its_shadow_stay_still(driving):
    assert not motion(None, driving)[0]["object_motion"].any()


def test_a_camera_that_only_sways_sees_what_crosses():
    result, truth = motion(car(-3, 11, (0.3, 0, 0), length=1.9, width=4), False, speed=0.0)
    found, moving = result["moving"], truth["moving"]
    assert (found & moving).sum() / (found | moving).sum() > 0.6


@pytest.mark.parametrize("seed", range(5))
def test_the_graph_cut_is_the_best_of_all_labellings(seed):
    rng = np.random.default_rng(seed)
    gain, across, down = (
        rng.integers(low, 9, shape) / 4 for low, shape in ((-8, (3, 4)), (0, (3, 3)), (0, (2, 4)))
    )
    across, down = across / 2, down / 2

    def worth(mask):
        return gain[mask].sum() - across[np.diff(mask)].sum() - down[np.diff(mask, axis=0)].sum()

    every = (np.reshape(own, (3, 4)) for own in itertools.product([False, True], repeat=12))
    assert worth(graph_cut(gain, across, down)) == max(map(worth, every))


def test_a_clip_keeps_a_thing_that_lasts_and_drops_one_that_flickers():
    scene, flow = SimpleNamespace(sound=np.zeros((20, 60))), np.tile([6.0, 0.0], (4, 4, 1))

    def thing(row, time):
        return Outline(np.s_[row : row + 4, 6 * time : 6 * time + 4], np.ones((4, 4), bool), flow)

    rows = [[0], [0, 10], [0, 10], [0], [], [0], [0]]
    clip = [Things(scene, [thing(row, t) for row in own], None, None) for t, own in enumerate(rows)]
    kept = [[own.window[0].start for own in things.outlines] for things in lasting(clip)]
    assert kept == [[0], [0], [0], [0], [], [0], []]
    assert [len(things.outlines) for things in lasting(clip[1:2])] == [2]  # Nothing says otherwise.
