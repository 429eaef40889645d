"""Crops, pooling and the edge metric."""

import cv2
import numpy as np
import pytest

from depth_motion.evaluation import report
from depth_motion.tasks.depth.metrics import boundary_f1, depth_errors, edge_scores
from depth_motion.tasks.depth.protocols import PROTOCOLS


@pytest.mark.parametrize(
    ("name", "size", "bounds"),
    [
        ("nyu", (480, 640), (45, 470, 41, 600)),
        ("nyu_centre", (240, 320), (6, 233, 8, 311)),
        ("nyu_fcrn", (480, 640), (0, 479, 0, 639)),
        ("kitti_centre", (375, 1242), (136, 363, 154, 1065)),
    ],
)
def test_each_protocols_window(name, size, bounds):
    rows, columns = np.nonzero(PROTOCOLS[name].scored_pixels(np.ones(size)))
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == bounds


def test_pooling_equals_scoring_all_pixels_at_once():
    predicted, true = np.random.default_rng(0).uniform(1, 5, (2, 30))
    parts = [
        ({"row": depth_errors(predicted[s], true[s])}, len(true[s])) for s in (np.s_[:7], np.s_[7:])
    ]
    assert report.average(parts, pooled=True)["row"] == pytest.approx(depth_errors(predicted, true))


def test_the_edge_metric_is_1_for_the_truth_and_falls_with_blur():
    true = np.float32(np.kron([[2, 6], [8, 3]], np.ones((24, 24))))
    scores = [edge_scores(cv2.blur(true, (n, n)), true, true > 0, 10) for n in (1, 5, 11)]
    assert list(scores[0].values()) == pytest.approx([1, 1])
    for name in scores[0]:
        assert scores[0][name] > scores[1][name] > scores[2][name]
    assert scores[1]["strong_edge_similarity"] < scores[1]["edge_similarity"]
    assert edge_scores(true, true, np.eye(48, dtype=bool), 10) == {}


def test_boundary_f1_counts_steps_in_the_right_place_and_direction():
    true, known = np.tile([4.0, 4, 8, 8, 16, 16], (3, 1)), np.ones((3, 6), bool)
    rows = [1, 1, 2, 2, 4, 4], [1, 1, 2, 2, 2, 2], [1, 2, 2, 4, 4, 4], [4, 4, 2, 2, 1, 1], [1] * 6
    scores = [boundary_f1(np.tile(row, (3, 1)), true, known) for row in rows]
    assert scores == pytest.approx([1, 2 / 3, 0, 0, 0])
