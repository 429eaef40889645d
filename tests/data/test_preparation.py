"""Preparing data: at any size, after an interruption, from earlier releases, and through tfds."""

import shutil
import sys
from functools import partial

import numpy as np
import pytest
import tensorflow_datasets as tfds
from tensorflow_datasets.core import shuffle

import depth_motion.data.builder  # noqa: F401
from depth_motion import progress
from depth_motion.data import datasets, features, preparation
from depth_motion.data.readers import raycast
from depth_motion.data.sources import Shot, Source
from tests import helpers
from tests.helpers import REPOSITORY, frames, save


def test_a_dataset_past_tfdss_limit_is_streamed(tmp_path, monkeypatch):
    noise = np.random.default_rng(0).bytes(2**22)
    count, written = 270, []

    def read(number):
        written.append(sum(path.stat().st_size for path in tmp_path.rglob("unfinished/*/[0-9]*")))
        return {"number": number, "image": np.zeros((8, 8, 3), np.uint8)}

    def shots(request, downloads):
        yield Shot("large", [], [partial(read, number) for number in range(count)])

    # Padding stands in for a large picture, which would take long to compress.
    encode = features.images.encode
    monkeypatch.setattr(features.images, "encode", lambda *a, **k: encode(*a, **k) + noise)
    monkeypatch.setitem(datasets.SOURCES, "large", Source(shots, "", on_disk=False, is_video=False))
    try:
        data = datasets.open_frames({"name": "large", "root": "", "cache_dir": tmp_path}, "train")
        stored = sum(path.stat().st_size for path in tmp_path.rglob("*array_record*"))
        assert stored > shuffle.MAX_MEM_BUFFER_SIZE
        assert written[-1] > stored / 2  # It was on the disk before the last frame was read.
        assert (len(data.records), data[count - 1]["image"].shape) == (count, (8, 8, 3))
        assert "tensorflow" not in sys.modules
    finally:
        shutil.rmtree(tmp_path)


@pytest.mark.parametrize("interrupted_at", [6, 11, 16])
def test_an_interrupted_preparation_goes_on_to_the_same_records(
    tmp_path, monkeypatch, interrupted_at
):
    scene, other = frames(8), [255 - frame for frame in frames(4, seed=3)]
    pictures = [*scene[:3], scene[2], *scene[3:], *other, *frames(6, seed=5)]
    reads, failing = [], []

    def read(number):
        reads.append(number)
        if number in failing:
            raise KeyboardInterrupt
        return {"number": number, "image": pictures[number]}

    def shots(request, downloads):
        for name, numbers in (("edited", range(13)), ("plain", range(13, len(pictures)))):
            yield Shot(name, [], [partial(read, number) for number in numbers])

    def prepared(folder):
        data = datasets.open_frames({"name": "film", "root": "", "cache_dir": folder}, "train")
        return data.segments, data.videos, [data.records[i] for i in range(len(data.records))]

    monkeypatch.setitem(datasets.SOURCES, "film", Source(shots, "", on_disk=False, unedited=True))
    expected = prepared(tmp_path / "whole")
    assert [run.length for run in expected[0]] == [8, 4, 6]
    monkeypatch.setattr(preparation, "_LEAST_SHARD_BYTES", 1)
    failing.append(interrupted_at)
    with pytest.raises(KeyboardInterrupt):
        prepared(tmp_path / "broken")
    failing.clear(), reads.clear()
    assert prepared(tmp_path / "broken") == expected
    assert min(reads) == interrupted_at - 1
    assert not list(tmp_path.rglob("unfinished"))


def test_data_prepared_in_format_1_is_used_as_it_is(tmp_path):
    shutil.copytree(REPOSITORY / "tests/fixtures/prepared_1.0.0", tmp_path / "old")
    settings = {"name": "street", "root": "/street", "scenes": 1, "height": 16, "width": 32}
    old, new = (
        datasets.open_frames(settings | {"cache_dir": tmp_path / name}, "test", ("mask",), "exact")
        for name in ("old", "new")
    )
    assert [path.name for path in (tmp_path / "old").glob("*/street*/*")] == ["1.0.0"]
    assert (old.segments, old.videos) == (new.segments, new.videos)
    for index in range(5):
        assert old[index].keys() == new[index].keys()
        for key, value in new[index].items():
            np.testing.assert_allclose(np.float64(old[index][key]), value, 1e-4, 1e-4, err_msg=key)


def test_tfds_and_we_read_the_same_from_a_record():
    street, size = raycast.random_street(0), (8, 32)
    left, right, disparity = helpers.stereo_pair(0, size)
    depth, motion = raycast.render_truth(street, 0, size)
    frame = {
        "image": left, "right": right, "other_rights": [left], "other_odds": np.float32([0.25]),
        "disparity": disparity, "depth": np.float32(depth), "object_motion": np.float32(motion),
        "mask": depth > 9, "world_from_camera": street.world_from_camera(1), "source_size": (3, 4),
        "intrinsics": np.float32([9, 8, 7, 6]), "baseline": -0.5, "travel": 0.75,
    }  # fmt: skip
    record = features.encode(frame | {"number": 7}, "a shot")
    np.testing.assert_equal(features.decode(record), frame)
    theirs = features.named(features.ALL).deserialize_example_np(record)
    theirs["right"], *theirs["other_rights"] = theirs.pop("rights")
    np.testing.assert_equal(theirs, frame | {"number": 7, "shot": b"a shot", "is_target": True})
    bare = features.encode({"image": left, "number": 0, "source_size": size}, "")
    assert features.decode(bare).keys() == {"image", "source_size"}


def test_tfds_alone_gives_kitti(tmp_path):
    manual = tmp_path / "downloads/manual"
    drive, test = (helpers.write_kitti(manual, number).name for number in (1, 13))
    save(tmp_path / "eigen_zhou/train_files.txt", f"2011_09_26/{drive} 2 l")
    save(tmp_path / "eigen_zhou/val_files.txt", f"2011_09_26/{drive} 0 r")
    save(tmp_path / "test_files_eigen.txt", f"2011_09_26/{test}/image_02/data/0000000000.png")
    splits = tfds.data_source(
        "kitti_raw", data_dir=tmp_path, builder_kwargs={"splits_dir": tmp_path}
    )
    assert {name: len(own) for name, own in splits.items()} == {
        "train": 6,
        "validation": 1,
        "test": 1,
    }
    (target,) = [frame for frame in splits["train"] if frame["is_target"]]
    assert (target["number"], target["shot"]) == (2, f"{drive}/image_02".encode())
    assert (target["image"].shape, target["baseline"]) == ((128, 416, 3), 0.5)
    assert target["intrinsics"][:2] == pytest.approx([100 * 416 / 192, 200])
    assert splits["test"][0]["depth"][41, 115] == splits["validation"][0]["depth"][41, 110] == 11
    info = tfds.builder("kitti_raw", data_dir=tmp_path).info
    assert "Geiger" in info.citation
    assert all(feature.doc.desc for feature in info.features.values())


def test_tfds_alone_gives_cityscapes(tmp_path):
    for split in ("train", "val"):
        helpers.write_cityscapes(tmp_path / "city", split)
    options = {"download_config": tfds.download.DownloadConfig(manual_dir=tmp_path / "city")}
    splits = tfds.data_source(
        "cityscapes_sequences/original", data_dir=tmp_path, download_and_prepare_kwargs=options
    )
    assert {name: len(own) for name, own in splits.items()} == {"train": 6, "validation": 1}
    frame = splits["validation"][0]
    assert (frame["image"].shape, set(frame["depth"].ravel())) == ((96, 256, 3), {8})
    assert "Cordts" in splits["train"].dataset_info.citation


def test_with_no_terminal_progress_comes_as_lines(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_SECONDS_A_LINE", 0)
    assert list(progress.counted("ab", "Preparing", "frames", done=999)) == ["a", "b"]
    printed, drawn = capsys.readouterr()
    assert [line.split(" frames")[0] for line in printed.splitlines()] == [
        "Preparing: 1,000",
        "Preparing: 1,001",
    ]
    assert not drawn
