import io

import numpy as np
import pytest

from depth_motion import UserError
from depth_motion.io import depth


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"1 2 3\n4 5 6\n",
        npy(np.ones((4, 4)))[:40],
        npy(np.ones((4, 4)))[:-8],
        npy(np.ones((4, 4)))[:-3],
        npy(np.ones((4, 4))).replace(b"(4, 4), }" + b" " * 30, b"(4, 4" + b"0" * 30 + b"), }"),
        npy(np.array([[{}]])),
        npy(np.array([["near"]])),
        npy(np.zeros((4, 4), [("depth", "f4")])),
    ],
    ids=["empty", "text", "header", "cut", "mid-number", "huge", "pickle", "words", "records"],
)
def test_a_file_that_is_not_plain_numbers_is_named(tmp_path, data):
    (tmp_path / "a.npy").write_bytes(data)
    with pytest.raises(UserError, match=r"Cannot read .*a\.npy"):
        depth.read_any(tmp_path / "a.npy")
