import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from depth_motion import UserError
from depth_motion.io import camera_files, colmap

INTRINSICS, SIZE = np.array([300.0, 310.0, 158.0, 121.0]), (240, 320)


def model(frames=5, points=40, seen=90, seed=0):
    """Each observation is 0.5 px off. The last frame and the last point have none."""
    rng = np.random.default_rng(seed)
    poses = np.tile(np.eye(4), (frames, 1, 1))
    poses[:, :3, :3] = Rotation.from_rotvec(rng.normal(0, 0.15, (frames, 3))).as_matrix()
    poses[:, :3, 3] = rng.normal(0, 0.5, (frames, 3))
    places = rng.uniform((-2, -2, 6), (2, 2, 9), (points, 3))
    point, frame = np.divmod(rng.choice((points - 1) * (frames - 1), seen, False), frames - 1)
    rays = np.einsum("nji,nj->ni", poses[frame, :3, :3], places[point] - poses[frame, :3, 3])
    pixel = rays[:, :2] / rays[:, 2:] * INTRINSICS[:2] + INTRINSICS[2:] + (0.3, -0.4)
    return {
        "intrinsics": INTRINSICS,
        "size": SIZE,
        "world_from_camera": poses,
        "names": [f"my clip é{number}.png" for number in range(frames)],
        "points": places,
        "colours": rng.integers(256, size=(points, 3), dtype=np.uint8),
        "errors": np.full(points, 0.5),
        "observations": colmap.Observations(point, frame, pixel),
    }


def lines(path):
    text = path.read_text(encoding="utf-8")
    return [line.split(" ") for line in text.splitlines() if not line.startswith("#")]


def test_every_track_reprojects_with_its_error_under_colmaps_conventions(tmp_path):
    given = model()
    given["points"][3], given["errors"][-1] = np.inf, np.nan
    names = colmap.write_model(tmp_path / "sparse/0", **given)
    ((_, kind, *camera),) = lines(tmp_path / "sparse/0/cameras.txt")
    assert (kind, *map(float, camera)) == ("PINHOLE", 320, 240, 300, 310, 158.5, 121.5)
    assert camera_files.read_camera(str(tmp_path / "sparse/0"), "").intrinsics == tuple(INTRINSICS)

    listed = lines(tmp_path / "sparse/0/images.txt")
    images = {head[0]: (head, row) for head, row in zip(listed[::2], listed[1::2], strict=True)}
    assert [head[9:] for head, _ in images.values()] == [[name] for name in names]
    assert images["5"][1] == [""]
    points, count = lines(tmp_path / "sparse/0/points3D.txt"), 0
    assert [int(row[0]) for row in points] == [1, 2, 3, *range(5, 41)]
    assert points[-1][7:] == ["-1"]
    for number, *row in points:
        assert list(map(int, row[3:6])) == given["colours"][int(number) - 1].tolist()
        for image, index in zip(row[7::2], row[8::2], strict=True):
            head, observed = images[image]
            *pixel, owner = observed[3 * int(index) : 3 * int(index) + 3]
            w, x, y, z, *translation = map(float, head[1:8])
            ray = Rotation.from_quat([x, y, z, w]).apply(np.float64(row[:3])) + translation
            error = np.float64(pixel) - (ray[:2] / ray[2] * (300, 310) + (158.5, 121.5))
            np.testing.assert_allclose(error, (0.3, -0.4), atol=1e-4)
            assert (owner, row[6]) == (number, "0.5")
            count += 1
    assert count == (given["observations"].point != 3).sum() < 90
    assert count == sum(len(observed) // 3 for _, observed in images.values())


def test_names_become_single_distinct_words_and_good_ones_stay():
    names = ["a b.png", "a_b.png", "a\nb.png", "a_b.png", "#é\u00a0%d\udcff.jpg", "", "left/1.png"]
    expected = ["a_b_2.png", "a_b.png", "a_b_3.png", "a_b_4.png", "#é_%d_.jpg", "_", "left/1.png"]
    assert colmap.image_names(names) == expected == colmap.image_names(expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"names": ["a.png"]}, "1 names for 5 poses"),
        ({"world_from_camera": np.full((5, 4, 4), np.nan)}, "a finite pose"),
        ({"points": np.zeros((2, 3))}, "but there are 2"),
    ],
)
def test_a_model_that_does_not_hold_together_is_not_written(tmp_path, change, message):
    with pytest.raises(UserError, match=message):
        colmap.write_model(tmp_path, **model() | change)
    assert not list(tmp_path.iterdir())
