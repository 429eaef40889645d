"""A frame as a tfds record. What is unknown is stored as NaN, or as an empty array.

tfds reads these records by the features alone. We fill and read their protocol buffers directly,
because tfds's own code takes longer for a frame's small features than for its picture.
"""

import io
import math
import zlib
from collections.abc import Collection

import numpy as np
import tensorflow_datasets as tfds
from tensorflow_datasets.proto import tf_example_pb2

from depth_motion.data.sources import Frame
from depth_motion.io import images


def _numbers(shape: tuple[int, ...], doc: str) -> tfds.features.Tensor:
    return tfds.features.Tensor(shape=shape, dtype=np.float32, doc=f"{doc} NaN if unknown.")


def _map(shape: tuple[int | None, ...], dtype: type, doc: str) -> tfds.features.Tensor:
    return tfds.features.Tensor(shape=shape, dtype=dtype, encoding="zlib", doc=doc)


_PICTURE = (None, None, 3)
_NUMBERS = {
    "intrinsics": _numbers((4,), "fx, fy, cx, cy in the image's pixels, centred on integers."),
    "baseline": _numbers((), "The other stereo camera's x, in metres."),
    "travel": _numbers((), "Metres that the camera covers in one frame."),
}
_MAPS = {
    "depth": _map((None, None), np.float32, "True depth in metres, 0 where unknown; or empty."),
    "world_from_camera": _map((None, None), np.float64, "The true 4x4 pose in metres, or empty."),
    "object_motion": _map(_PICTURE, np.float32, "True motion in metres a frame, or empty."),
    "disparity": _map((None, None), np.float32, "In pixels, NaN where unknown; or empty."),
    "mask": _map((None, None), np.bool_, "What may move, or empty."),
}
_FEATURES = {
    "image": tfds.features.Image(shape=_PICTURE, doc="RGB, resized."),
    "shot": tfds.features.Text(doc="The recording and the camera."),
    "number": tfds.features.Scalar(np.int64, doc="The frame's place in its shot."),
    "is_target": tfds.features.Scalar(
        np.bool_, doc="False for a frame that is stored only as the neighbour of a listed one."
    ),
    "source_size": tfds.features.Tensor(
        shape=(2,), dtype=np.int32, doc="The height and width before resizing."
    ),
    "rights": tfds.features.Sequence(
        tfds.features.Image(shape=_PICTURE), doc="The right view, then the same under other light."
    ),
    "other_odds": tfds.features.Sequence(np.float32, doc="How often to train on each other light."),
    **_NUMBERS,
    **_MAPS,
}
OF_DRIVING = ("image", "shot", "number", "is_target", "source_size", *_NUMBERS)
OF_DRIVING += ("depth", "world_from_camera")
ALL = tuple(_FEATURES)


def named(names: Collection[str]) -> tfds.features.FeaturesDict:
    """Those features, as tfds describes them."""
    return tfds.features.FeaturesDict({name: _FEATURES[name] for name in names})


def encode(frame: Frame, shot: str, names: Collection[str] = ALL) -> bytes:
    """The record that holds those features of a frame."""
    stored = (example := tf_example_pb2.Example()).features.feature
    rights = [frame["right"], *frame.get("other_rights", ())] if "right" in frame else []
    # A matcher would learn the artefacts of JPEG, and two views would not share them.
    image, *rights = (images.encode(x, lossless=bool(rights)) for x in (frame["image"], *rights))
    stored["image"].bytes_list.value.append(image)
    stored["shot"].bytes_list.value.append(shot.encode(errors="replace"))
    stored["number"].int64_list.value.append(frame["number"])
    stored["is_target"].int64_list.value.append(int(frame.get("is_target", True)))
    stored["source_size"].int64_list.value.extend(frame["source_size"])
    if "rights" in names:
        stored["rights"].bytes_list.value.extend(rights)
        stored["other_odds"].float_list.value.extend(frame.get("other_odds", ()))
    for key, feature in _NUMBERS.items():
        values = frame.get(key, np.full(feature.shape, np.nan))
        stored[key].float_list.value.extend(np.ravel(values).tolist())
    for key in filter(names.__contains__, _MAPS):
        feature = _MAPS[key]
        values = np.asarray(frame.get(key, np.zeros([n or 0 for n in feature.shape])))
        packed = zlib.compress(values.astype(feature.np_dtype).tobytes(), level=1)
        stored[f"{key}/value"].bytes_list.value.append(packed)
        stored[f"{key}/shape"].int64_list.value.extend(values.shape)
    return example.SerializeToString(deterministic=True)


def decode(record: bytes) -> Frame:
    """The inverse of `encode`, for what training and scoring use."""
    stored = tf_example_pb2.Example.FromString(record).features.feature
    frame = _pictures(*stored["image"].bytes_list.value, *stored["rights"].bytes_list.value)
    frame["source_size"] = np.array(stored["source_size"].int64_list.value)
    if odds := stored["other_odds"].float_list.value[:]:
        frame["other_odds"] = np.array(odds, np.float32)
    for key, feature in _NUMBERS.items():
        if not math.isnan((values := stored[key].float_list.value)[0]):
            frame[key] = np.array(values[:], np.float32).reshape(feature.shape)
    for key, feature in _MAPS.items():
        if all(shape := stored[f"{key}/shape"].int64_list.value[:]):
            values = bytearray(zlib.decompress(stored[f"{key}/value"].bytes_list.value[0]))
            frame[key] = np.frombuffer(values, feature.np_dtype).reshape(shape)
    return frame


def decode_format_1(record: bytes) -> Frame:
    """Prepared data 1.0.0 has an image, a row of numbers, and an .npz file of all the rest."""
    stored = tf_example_pb2.Example.FromString(record).features.feature
    row = np.array(stored["numbers"].float_list.value, np.float32)
    numbers = {"source_size": row[:2], "intrinsics": row[2:6], "baseline": row[6], "travel": row[7]}
    frame = {key: value for key, value in numbers.items() if not np.isnan(value).any()}
    if arrays := stored["arrays"].bytes_list.value[0]:
        frame |= np.load(io.BytesIO(arrays), allow_pickle=False)
    rights = [frame.pop(key) for key in list(frame) if key.startswith("right")]
    return frame | _pictures(*stored["image"].bytes_list.value, *rights)


def _pictures(*encoded: bytes) -> Frame:
    image, *rights = map(images.decode, encoded)
    return {"image": image} | ({"right": rights[0], "other_rights": rights[1:]} if rights else {})
