"""A calibration: numbers, or a file of KITTI, Middlebury, Cityscapes, OpenCV, ROS or COLMAP."""

import dataclasses
import math
import re
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from depth_motion.errors import UserError
from depth_motion.io import calibration, files
from depth_motion.io.camera import Camera, StereoRig, check_intrinsics, in_metres

_METRES = {"": 1.0, "m": 1.0, "cm": 0.01, "mm": 0.001}
_MOST_BYTES = 2**24
# How many focal lengths each of COLMAP's models has. Its other terms are in OpenCV's order.
_COLMAP_FOCALS = {
    "SIMPLE_PINHOLE": 1, "PINHOLE": 2, "SIMPLE_RADIAL": 1, "RADIAL": 1, "OPENCV": 2,
    "FULL_OPENCV": 2, "OPENCV_FISHEYE": 2, "SIMPLE_RADIAL_FISHEYE": 1, "RADIAL_FISHEYE": 1,
}  # fmt: skip
Entries = dict[str, Any]


class _Described(NamedTuple):
    """What a file says. Of a rectified pair, it has the left view, the baseline and the offset."""

    camera: Camera
    rectified: Camera | None = None
    baseline: float | None = None
    offset: float = 0.0


def read_camera(text: str, source: str, is_grey: bool = False) -> Camera:
    """From a file's path, or from `Camera`'s text. KITTI has other cameras for grey pictures."""
    path = files.location(text)
    if "," in text and not path.exists():
        return Camera.from_text(text, source)
    return _describe(path, is_grey).camera


def read_stereo_rig(text: str, is_grey: bool = False) -> StereoRig:
    """From FILE, FILE,BASELINE or FOCAL,BASELINE. A baseline may end in m, cm or mm."""
    first, baseline, source = text, None, "--calibration"
    if "," in text and not files.location(text).exists():
        first, _, length = text.rpartition(",")
        number, unit = re.fullmatch(r"(.*?) ?([cm]?m|)", length.strip()).groups()  # type: ignore[union-attr]
        baseline = in_metres(_number(number, text) * _METRES[unit], source, bool(unit))
        if not files.location(first).exists():
            focal = _number(first, text)
            check_intrinsics([focal] * 4, source)
            return StereoRig(focal, baseline)
    described = _describe(path := files.location(first), is_grey)
    left = described.rectified or described.camera
    if not left.is_pinhole:
        raise UserError(
            f"{path} describes a lens with distortion, but a matcher needs rectified pictures. "
            "Give their calibration, such as P1 and P2 of OpenCV's stereoRectify."
        )
    if baseline is None and described.baseline is None:
        raise UserError(
            f"{path} has no baseline. Add it, as in --calibration={path},0.12m; of a ROS pair, "
            "the right camera's file has it."
        )
    baseline = baseline or in_metres(described.baseline or 0, path)
    return StereoRig(left.intrinsics[0], baseline, described.offset, left)


def _number(word: str, text: str) -> float:
    try:
        return float(word)
    except ValueError:
        raise UserError(
            f"--calibration takes a file that exists, or FOCAL,BASELINE. {text!r} is neither."
        ) from None


def _describe(path: Path, is_grey: bool) -> _Described:
    """By what is in the file, whatever its name."""
    path = path / "cameras.txt" if path.is_dir() else path
    with files.reading(path, IndexError, TypeError, cv2.error):
        if files.size(path) > _MOST_BYTES:
            raise UserError(f"{path} is over 16 MiB, so it is no calibration.")
        text = files.read_text(path).strip()
        lines = [line for line in files.read_lines(path) if not line.startswith("#")]
        if not lines:
            raise UserError(f"{path} is empty, so it is no calibration.")
        if '"intrinsic"' in text:
            intrinsics, baseline = calibration.read_cityscapes_camera(path)
            return _Described(Camera(tuple(intrinsics.tolist()), source=str(path)), None, baseline)
        if re.match(r"\d+\s+[A-Z_]+\s", lines[0]):
            return _colmap(path, lines)
        if text.startswith(("%YAML", "<", "{")) or re.search(r"\bdata\s*:", text):
            return _opencv(path, _stored_entries(text))
        entries = calibration.read_entries(path)
        if "cam0" in entries:
            size = tuple(int(entries[key][0]) for key in ("height", "width") if key in entries)
            millimetres, offset = (_finite(entries[key])[0] for key in ("baseline", "doffs"))
            camera = _camera(entries["cam0"], path, size if size[1:] else ())
            return _Described(camera, None, millimetres / 1000, offset)
        if entries.keys() & {"P_rect_00", "P_rect_02", "P0", "P2"}:
            return _kitti(path, entries, is_grey)
        if len(numbers := re.findall(r"[^\s,;]+", " ".join(lines))) == 9:  # A bare matrix.
            return _Described(_camera(numbers, path))
    raise UserError(f"{path} is not a calibration that docs/inputs.md lists.")


def _finite(values: Any) -> Any:
    return calibration.finite(values).ravel().tolist()


def _camera(matrix: Any, path: Path, size: tuple[int, ...] = (), **lens: Any) -> Camera:
    intrinsics = calibration.intrinsics_from_matrix(np.reshape(_finite(matrix), (3, -1)), path)
    return Camera(tuple(intrinsics.tolist()), size, source=str(path), **lens)


def _kitti(path: Path, entries: Entries, is_grey: bool) -> _Described:
    """Cameras 0 and 1 are grey, and 2 and 3 colour."""
    key = "P_rect_0{}".format if entries.keys() & {"P_rect_00", "P_rect_02"} else "P{}".format
    number = 0 if key(2) not in entries or (is_grey and key(0) in entries) else 2
    size = tuple(round(side) for side in _finite(entries.get(f"S_rect_0{number}", ())))[::-1]
    left, right = entries[key(number)], entries.get(key(number + 1))
    return _Described(
        _camera(left, path, size),
        None,
        *calibration.baseline_and_offset(left, right) if right else (),
    )


def _stored_entries(text: str) -> Entries:
    """OpenCV's YAML, XML or JSON, or ROS's YAML, with each matrix as a flat list."""
    if not text.startswith(("%YAML", "<", "{")):
        import yaml

        try:
            entries = yaml.load(text, yaml.BaseLoader)  # Which builds only strings and lists.
        except yaml.YAMLError as error:
            raise ValueError(str(error).partition("\n")[0]) from error
        return {key: x.get("data") if isinstance(x, dict) else x for key, x in entries.items()}

    def value(node: cv2.FileNode) -> Any:
        node = node.getNode("data") if node.isMap() else node
        if node.isSeq():
            return [value(node.at(index)) for index in range(node.size())]
        return node.string() if node.isString() else None if node.empty() else node.real()

    try:
        storage = cv2.FileStorage(text + "\n", cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
    except SystemError as error:  # OpenCV's bindings wrap their parser's complaint in this.
        raise ValueError(str(error.__cause__).strip().rpartition("): ")[2].rstrip("'")) from error
    return {key: value(storage.getNode(key)) for key in storage.root().keys()}  # noqa: SIM118


def _opencv(path: Path, entries: Entries) -> _Described:
    """OpenCV fixes no names, so these are those of its samples and of ROS."""
    named = {key.lower().replace("_", ""): value for key, value in entries.items()}

    def first(names: str) -> Any:
        return next((named[name] for name in names.split() if name in named), None)

    sides = first("imagesize size") or [first("imagewidth width"), first("imageheight height")]
    size = tuple(round(float(side)) for side in sides[::-1]) if all(sides) else ()
    rectified, baseline, offset = None, None, 0.0
    if "p1" in named and "p2" in named:
        rectified = _camera(named["p1"], path, size)
        baseline, offset = calibration.baseline_and_offset(named["p1"], named["p2"])
    elif projection := first("projectionmatrix p"):
        rectified = _camera(projection, path, size)
        baseline = -_finite(projection)[3] / rectified.intrinsics[0] or None
    elif "q" in named:
        q = _finite(named["q"])
        rectified = Camera((q[11], q[11], -q[3], -q[7]), size, source=str(path))
        baseline, offset = (1 / q[14], q[15] / q[14]) if q[14] else (0, 0)
    elif "t" in named:
        baseline = math.hypot(*_finite(named["t"]))
    if not (matrix := first("cameramatrix k mtx cameramatrix1 k1 m1")):
        if not rectified:
            raise KeyError("camera_matrix")
        return _Described(rectified, None, baseline, offset)
    terms = first("distortioncoefficients distcoeffs distcoeff d dist distcoeffs1 d1") or ()
    model = "fisheye" if first("fisheyemodel") else first("distortionmodel")
    is_fisheye = model in ("equidistant", "fisheye")
    camera = _camera(matrix, path, size, distortion=tuple(_finite(terms)), is_fisheye=is_fisheye)
    return _Described(camera, rectified, baseline, offset)


def _colmap(path: Path, lines: list[str]) -> _Described:
    """The first camera of cameras.txt. A rigs.txt beside it may place a second."""
    if len({tuple(line.split()[1:]) for line in lines}) > 2:
        raise UserError(f"{path} has {len(lines)} cameras. Keep only the line of the one to use.")
    cameras = [_colmap_camera(path, line) for line in lines]
    rigs = path.with_name("rigs.txt")
    listed = [line.split() for line in files.read_lines(rigs)] if rigs.exists() else []
    # RIG_ID, NUM_SENSORS, the reference sensor, then the other's type, id, HAS_POSE and pose.
    poses = [words[7:14] for words in listed if words[1:2] == ["2"] and words[6:7] == ["1"]]
    offset = cameras[-1].intrinsics[2] - cameras[0].intrinsics[2]
    baseline = math.hypot(*_finite(poses[0][4:])) if poses else None
    return _Described(cameras[0], None, baseline, offset)


def _colmap_camera(path: Path, line: str) -> Camera:
    _, model, width, height, *words = line.split()
    if model not in _COLMAP_FOCALS:
        raise UserError(f"{path} has the model {model}; we read {', '.join(_COLMAP_FOCALS)}.")
    count, numbers = _COLMAP_FOCALS[model], _finite(words)
    cx, cy, *terms = numbers[count:]
    # COLMAP puts the first pixel's centre at 0.5.
    intrinsics = (numbers[0], numbers[count - 1], cx - 0.5, cy - 0.5)
    camera = Camera(intrinsics, (int(height), int(width)), source=str(path))
    return dataclasses.replace(camera, distortion=tuple(terms), is_fisheye="FISHEYE" in model)
