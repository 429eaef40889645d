import ast
import contextlib
import gc
import io

import numpy as np
import pytest

from depth_motion import UserError
from depth_motion.data import builder
from depth_motion.io import arrays, depth


def npy(array, version=None):
    np.lib.format.write_array(file := io.BytesIO(), array, version)
    return file.getvalue()


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_every_layout_of_numbers_reads_as_numpy_reads_it(version):
    rng = np.random.default_rng(0)
    for dtype in ("?", "u1", "<u2", ">u2", "i4", "i8", "f2", "<f4", ">f4", "f8"):
        for shape in ((), (0,), (5,), (3, 4), (2, 3, 11)):
            for order in "CF":
                data = npy(np.array(rng.uniform(0, 3, shape) // 1, dtype, order=order), version)
                ours = arrays.decode_npy(data)
                np.testing.assert_array_equal(ours, np.load(io.BytesIO(data)), strict=True)
                assert ours.flags.writeable


def test_archives_go_both_ways_between_us_and_numpy():
    stored = {"b": np.eye(3), "a": np.arange(4, dtype=np.uint8)}
    np.savez_compressed(theirs := io.BytesIO(), **stored)
    ours = io.BytesIO(arrays.encode_npz(stored, as_they_are=["a"]))
    for read in (arrays.decode_npz(theirs.getvalue()), dict(np.load(ours))):
        assert list(read) == list(stored)
        np.testing.assert_equal(read, stored)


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


@contextlib.contextmanager
def interrupted_by_parsing():
    """As if another thread parsed Python whenever a finaliser let it run, which is rare."""
    before = gc.get_threshold()
    gc.callbacks.append(parse := lambda *_: ast.parse("0"))
    gc.set_threshold(1, 10**6, 10**6)
    try:
        yield
    finally:
        gc.set_threshold(*before)
        gc.callbacks.remove(parse)


def test_prepared_data_reads_beside_other_threads():
    record = builder.encode({"image": np.zeros((8, 8, 3), np.uint8), "depth": np.eye(8)})
    with interrupted_by_parsing():
        frame = builder.decode(record)
    np.testing.assert_array_equal(frame["depth"], np.eye(8))


def test_a_users_depth_reads_beside_other_threads(tmp_path):
    np.save(tmp_path / "a.npy", np.eye(8))
    with interrupted_by_parsing():
        values = depth.read_any(tmp_path / "a.npy")
    np.testing.assert_array_equal(values, np.eye(8))
