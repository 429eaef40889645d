import base64
import json
import re

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from depth_motion import UserError
from depth_motion.io import scene_page
from tests.helpers import REPOSITORY

NOTHING = np.zeros((0, 3)), np.zeros((0, 3), np.uint8)


def cloud(count, seed=0):
    points = np.random.default_rng(seed).uniform((-4, -2, 5), (4, 2, 15), (count, 3))
    return points, np.full((count, 3), seed, np.uint8)


def walk(count):
    poses = np.tile(np.eye(4), (count, 1, 1))
    poses[:, 2, 3] = np.linspace(0, 2, count)
    return poses


def written(folder, **changes):
    """The page's text, its data, and each vertex's place and colour."""
    poses = changes.get("world_from_camera", walk(4))
    given = {
        "static": cloud(500),
        "world_from_camera": poses,
        "times": 7 + np.arange(len(poses)) / 10,
        "intrinsics": np.array([50, 50, 49.5, 24.5]),
        "size": (50, 100),
        "title": "clip",
        "caption": "",
    }
    scene_page.write_page(folder / "scene.html", **given | changes)
    text = (folder / "scene.html").read_text(encoding="utf-8")
    scene = json.loads(re.search(r'"application/json">(.*?)</script>', text)[1])
    vertices = np.frombuffer(base64.b64decode(scene["vertices"]), "3<f4,4u1")
    return text, scene, vertices["f0"], vertices["f1"][:, :3]


def test_each_camera_sees_the_pages_points_as_it_saw_the_worlds(tmp_path):
    poses, static, moving = walk(4), cloud(500), [cloud(n, seed=n) for n in (3, 0, 5, 2)]
    poses[:, :3, :3] = Rotation.from_rotvec(np.outer([1, 2, 3, 4], [0.1, 0.2, 0.3])).as_matrix()
    _, scene, places, colours = written(tmp_path, world_from_camera=poses, moving=moving)
    assert (scene["ends"], scene["movingAt"]) == ([500, 503, 503, 508, 510], [0, 1, 2, 3])
    assert scene["times"] == [0, 0.1, 0.2, 0.3]
    assert scene["corners"] == [[-1, -0.5, 1], [1, -0.5, 1], [1, 0.5, 1], [-1, 0.5, 1]]
    points, expected_colours = map(np.concatenate, zip(static, *moving, strict=True))
    np.testing.assert_array_equal(colours, expected_colours)
    for pose, (*axes, centre) in zip(poses, scene["poses"], strict=True):
        seen, expected = (
            (places - centre) @ np.transpose(axes),
            (points - pose[:3, 3]) @ pose[:3, :3],
        )
        np.testing.assert_allclose(seen * expected.std() / seen.std(), expected, atol=1e-3)


def test_the_first_view_is_upright_and_far_points_do_not_spoil_it(tmp_path):
    _, plain, places, _ = written(tmp_path)
    points, colours = cloud(600)
    points[500:] *= 1e6
    points[-1] = np.nan
    world = np.eye(4)
    world[:3, :3] = Rotation.from_rotvec([2, 1, 0]).as_matrix()
    static = points @ world[:3, :3].T, colours
    _, scene, others, _ = written(tmp_path, static=static, world_from_camera=world @ walk(4))
    assert len(others) == 599
    np.testing.assert_allclose(scene["poses"][0][:3], np.eye(3), atol=1e-4)
    np.testing.assert_allclose(others[:500] / scene["radius"], places / plain["radius"], atol=1e-4)
    assert 0.5 < np.percentile(np.linalg.norm(places, axis=1), 90) / plain["radius"] < 1


def test_a_long_clip_is_thinned_out_from_end_to_end(tmp_path, monkeypatch):
    limits = {"STATIC_POINTS": 100, "MOVING_POINTS": 50, "MOVING_TIMES": 5, "CAMERAS": 9}
    for name, limit in limits.items():
        monkeypatch.setattr(scene_page, f"MOST_{name}", limit)
    moving = [cloud(30, seed) for seed in range(81)]
    _, scene, _, colours = written(tmp_path, world_from_camera=walk(81), moving=moving)
    assert scene["ends"] == [100, 110, 120, 130, 140, 150]
    assert scene["frames"] == list(range(0, 81, 10))
    shown = [scene["frames"][key] for key in scene["movingAt"]]
    assert shown == colours[100::10, 0].tolist() == [0, 20, 40, 60, 80]


def test_text_stays_text_and_nothing_is_fetched_even_with_one_frame_and_no_points(tmp_path):
    odd = '</script><img src="x"><!-- & é\udcff\n\\1 SCENE_AS_JSON'
    changes = {"title": odd, "caption": odd, "static": NOTHING, "world_from_camera": walk(1)}
    text, scene, _, _ = written(tmp_path, **changes)
    assert scene["title"] == scene["caption"] == odd and scene["radius"] > 0
    assert text.count("</script") == 2 and "default-src 'none'" in text
    assert not re.search(r"<img|<!--|://|innerHTML", text)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"moving": [NOTHING]}, "4 poses, 4 times and 1 sets"),
        ({"world_from_camera": walk(0)}, "at least one pose"),
        ({"world_from_camera": walk(2) * np.nan}, "a finite pose"),
    ],
)
def test_a_scene_that_does_not_hold_together_is_not_written(tmp_path, change, message):
    with pytest.raises(UserError, match=message):
        written(tmp_path, **change)
    assert not list(tmp_path.iterdir())


def test_the_template_is_installed_with_the_package():
    listed = (REPOSITORY / "MANIFEST.in").read_text().split()
    assert scene_page._TEMPLATE.relative_to(REPOSITORY).as_posix() in listed
