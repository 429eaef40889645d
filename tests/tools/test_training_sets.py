import json

import cv2
import numpy as np
import pytest

from depth_motion import cli
from depth_motion.tools import similarity, training_sets
from tests.helpers import frames, save, stereo_pair

GREYS = np.array([frame[..., 1] for seed in (0, 1) for frame in frames(2, seed, (256, 256))])


def slow_ssim(a, b):
    def mean(x):
        return cv2.GaussianBlur(x, (11, 11), 1.5)[5:-5, 5:-5]

    a, b = a.astype(float), b.astype(float)
    m, n = mean(a), mean(b)
    covariance, variances = mean(a * b) - m * n, mean(a * a + b * b) - m * m - n * n
    return np.mean(
        (2 * m * n + 2.55**2)
        * (2 * covariance + 7.65**2)
        / ((m * m + n * n + 2.55**2) * (variances + 7.65**2))
    )


def test_the_three_measures():
    exact = similarity.pairwise(GREYS, GREYS, stride=1)
    for i, j in np.ndindex(4, 4):
        a, b = GREYS[i].ravel().astype(float), GREYS[j].ravel().astype(float)
        histograms = (np.histogram(x, 256, (0, 256))[0] for x in (a, b))
        expected = [
            np.corrcoef(*histograms)[0, 1],
            a @ b / np.sqrt((a @ a) * (b @ b)),
            slow_ssim(GREYS[i], GREYS[j]),
        ]
        np.testing.assert_allclose(exact[:, i, j], np.clip(expected, 0, 1), atol=1e-4)
    np.testing.assert_allclose(similarity.within(GREYS), (exact.sum((1, 2)) - 4) / 12, atol=5e-3)


def test_black_images_and_flat_histograms_match_only_themselves():
    black, ramp = np.zeros((256, 256), np.uint8), np.tile(np.arange(256, dtype=np.uint8), (256, 1))
    odd = np.array([black, ramp, *GREYS[:2]])
    histogram, cosine, _ = similarity.pairwise(odd, odd)
    assert (histogram[1].tolist(), cosine[0].tolist()) == ([0, 1, 0, 0], [1, 0, 0, 0])
    assert similarity.other_measures(odd[2:3], odd[2:3]) == pytest.approx(
        {"bhattacharyya": 0, "chi_square": 0, "euclidean": 0, "manhattan": 0, "shape": 1}, abs=1e-6
    )


def test_the_fit_finds_the_weights_behind_the_errors():
    assert [len(training_sets.weightings(terms)) for terms in ("both", "cross", "self")] == [
        4356,
        66,
        66,
    ]
    similarities = np.random.default_rng(0).random((8, 8, 6))
    weights = np.array([0.7, 0.1, 0.2, 0.0, 0.0, 1.0])
    errors = 2 - similarities @ weights
    np.testing.assert_allclose(training_sets.fit(similarities, errors), weights)
    assert training_sets.orderings(weights[None], similarities, errors) == ([8 * 28], 8 * 28)
    assert (
        training_sets.leave_one_out(similarities, errors)
        > 0.95
        > training_sets.leave_one_out(similarities, errors, "cross")
    )


def test_tied_scores_fail_and_equal_errors_are_dropped():
    right, pairs = training_sets.orderings(
        np.ones((1, 6)), np.ones((1, 3, 6)), np.array([[1.0, 1.0, 2.0]])
    )
    assert (right[0], pairs) == (0, 2)


def test_the_command_ranks_like_images_first(tmp_path):
    for number in range(3):
        save(tmp_path / f"mine/{number}.png", frames(1, number)[0])
        save(tmp_path / f"streets/{number}.png", frames(1, 10 + number)[0])
        save(tmp_path / f"noise/image_2/{number:06d}_10.png", stereo_pair(number, (64, 192))[0])
    words = [
        f"kitti2015={tmp_path}/noise",
        "--config.seed",
        "1",
        f"{tmp_path}/streets",
        "--all_measures",
    ]
    cli.main(["select", f"--input={tmp_path}/mine", f"--output={tmp_path}", *words])
    best, worst = json.loads((tmp_path / "ranking.json").read_text())["ranking"]
    assert best["dataset"].endswith("streets")
    assert 2 >= best["score"] > worst["score"] >= 0
