"""KITTI raw (Geiger et al. 2013), split by drive as in Eigen et al. 2014."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from depth_motion.data import sources
from depth_motion.data.readers import kitti_rig, lists
from depth_motion.data.sources import Frame, Request, Shot, Source
from depth_motion.errors import UserError, choose
from depth_motion.io import depth as depth_files
from depth_motion.io import files, images

_TEST_DRIVES_BY_DATE = {
    "2011_09_26": (2, 9, 13, 20, 23, 27, 29, 36, 46, 48, 52, 56, 59, 64, 84, 86, 93, 96, 101,
                   106, 117),
    "2011_09_28": (2,),
    "2011_09_29": (71,),
    "2011_09_30": (16, 18, 27),
    "2011_10_03": (27, 47),
}  # fmt: skip
TEST_DRIVES = frozenset(
    f"{date}_drive_{number:04d}_sync"
    for date, numbers in _TEST_DRIVES_BY_DATE.items()
    for number in numbers
)
_LEFT, _RIGHT = "image_02", "image_03"
_STANDSTILL = 0.05  # Metres a frame.


def shots(request: Request, downloads: Path) -> Iterator[Shot]:
    """Both colour cameras for training; the left one for scoring."""
    is_test = request.split == "test"
    drives = [d for d in _find_drives(request.root) if (d.name in TEST_DRIVES) == is_test]
    if "right" in request.fields:
        yield from _pair_shots(drives)
    elif request.truth:
        listed = _test_frames(request, downloads) if is_test and drives else None
        for drive in drives:
            yield _scoring_shot(request, drive, None if listed is None else listed[drive.name])
    elif "depth" in request.fields:
        for drive, camera in itertools.product(drives, (_LEFT, _RIGHT)):
            if (shot := _labelled_shot(request, drive, camera)).files:
                yield shot
    else:
        static_list = request.splits_dir and request.splits_dir / "static_frames.txt"
        static_list = static_list if static_list and static_list.exists() else None
        static = _read_list(static_list) if static_list else defaultdict(set)
        for drive in drives:
            yield from _training_shots(request, drive, static[drive.name], static_list)


def _test_frames(request: Request, downloads: Path) -> dict[str, set[int]]:
    return _read_list(lists.locate("test_files_eigen.txt", request.splits_dir, downloads))


def _pair_shots(drives: list[Path]) -> Iterator[Shot]:
    """Each moment that both cameras saw."""

    def read(number: int, left: Path, right: Path) -> Frame:
        views = {"image": images.read_image(left), "right": images.read_image(right)}
        return views | {"number": number}

    for drive in drives:
        left, right = _images(drive, _LEFT), _images(drive, _RIGHT)
        if pairs := [(n, left[n], right[n]) for n in left if n in right]:
            watched = [path for _, *paths in pairs for path in paths]
            yield Shot(drive.name, watched, [functools.partial(read, *pair) for pair in pairs])


def _labelled_shot(request: Request, drive: Path, camera: str) -> Shot:
    paths = _images(drive, camera)
    truths = _truths(request, request.options["truth"], drive, camera)
    labelled = [(n, paths[n], truths[n]) for n in truths if n in paths]
    watched = [path for _, *both in labelled for path in both]
    readers = [functools.partial(_read_labelled, drive, camera, *frame) for frame in labelled]
    return Shot(drive.name, watched and watched + _small_files(drive), readers)


def _truths(request: Request, kind: str, drive: Path, camera: str) -> dict[int, Path]:
    base = request.truth_root or request.root
    folder = f"{drive.name}/proj_depth/groundtruth/{camera}"
    kinds = {
        "lidar": (".bin", [drive / "velodyne_points/data"]),
        "annotated": (".png", [base / part / folder for part in ("train", "val", "")]),
    }
    suffix, places = choose(kinds, kind, "data.truth")
    return {n: path for place in places for n, path in _numbered(place, (suffix,)).items()}


def _read_labelled(drive: Path, camera: str, number: int, image: Path, truth: Path | None) -> Frame:
    rig = kitti_rig.read_rig(drive.parent, camera)
    frame = _read_frame(image, number, {"intrinsics": rig.intrinsics})
    if not truth:
        return frame
    if truth.suffix == ".bin":
        depth = depth_files.read_lidar_depth(truth, rig.pixel_from_lidar, frame["image"].shape[:2])
    else:
        depth = depth_files.read_kitti_depth(truth)
    return frame | {"depth": depth_files.check(depth, truth)}


def _read_frame(path: Path, number: int, known: Frame) -> Frame:
    frame = {"image": images.read_image(path), "number": number, **known}
    kitti_rig.check_image_size(frame, path)
    return frame


def _training_shots(
    request: Request, drive: Path, static: set[int], static_list: Path | None
) -> Iterator[Shot]:
    has_oxts = (drive / "oxts").exists()
    if "travel" in request.fields and not has_oxts:
        raise UserError(f"Scale from speed needs {drive / 'oxts'}, which is missing.")

    def readers(camera: str, paths: dict[int, Path]) -> Iterator[functools.partial[Frame]]:
        rig = kitti_rig.read_rig(drive.parent, camera)
        period = kitti_rig.frame_period(drive) if "travel" in request.fields else 0.1
        for number, path in paths.items():
            known: Frame = {"intrinsics": rig.intrinsics, "baseline": rig.baseline}
            if has_oxts:
                known["travel"] = kitti_rig.speed(drive, number) * period
            if number not in static and known.get("travel", _STANDSTILL) >= _STANDSTILL:
                yield functools.partial(_read_training_frame, request, path, number, known)

    for camera, other in ((_LEFT, _RIGHT), (_RIGHT, _LEFT)):
        paths = _images(drive, camera)
        watched = [*paths.values(), *_small_files(drive), *filter(None, [static_list])]
        if "mask" in request.fields:
            watched += [sources.mask_path(request, path) for path in paths.values()]
        name, partner = f"{drive.name}/{camera}", f"{drive.name}/{other}"
        if paths:
            yield Shot(name, watched, readers(camera, paths), stereo_partner=partner)


def _read_training_frame(request: Request, path: Path, number: int, known: Frame) -> Frame:
    frame = _read_frame(path, number, known)
    if "mask" in request.fields:
        frame["mask"] = sources.read_mask(sources.mask_path(request, path))
    return frame


def _scoring_shot(request: Request, drive: Path, listed: set[int] | None) -> Shot:
    paths = _images(drive, _LEFT)
    truths = _truths(request, request.truth, drive, _LEFT)
    truths = {n: p for n, p in truths.items() if n in paths and (listed is None or n in listed)}

    def read(number: int) -> Frame:
        frame = _read_labelled(drive, _LEFT, number, paths[number], truths.get(number))
        if (drive / "oxts").exists():
            rig = kitti_rig.read_rig(drive.parent, _LEFT)
            frame["world_from_camera"] = kitti_rig.world_from_camera(drive, number, rig)
        return frame

    numbers = sources.with_snippets(truths, paths)
    watched = [*(paths[n] for n in numbers), *truths.values(), *_small_files(drive)]
    return Shot(drive.name, watched, [functools.partial(read, number) for number in numbers])


def _find_drives(root: Path) -> list[Path]:
    """The root may be a drive, a date, the folder of dates, or one above that."""
    found = [root, *(path for above in ("", "*/", "*/*/") for path in root.glob(f"{above}*_sync"))]
    drives = {p.name: p for p in found if any((p / side).is_dir() for side in (_LEFT, _RIGHT))}
    return [drives[name] for name in sorted(drives)]


def _images(drive: Path, camera: str) -> dict[int, Path]:
    return _numbered(drive / camera / "data", images.SUFFIXES)


def _numbered(folder: Path, suffixes: tuple[str, ...]) -> dict[int, Path]:
    """By frame number. Where a frame is kept in two formats, PNG sorts last and wins."""
    paths = files.list_files(folder, suffixes) if folder.exists() else []
    return {int(path.stem): path for path in paths if path.stem.isdecimal()}


def _small_files(drive: Path) -> list[Path]:
    return sorted([*drive.parent.glob("calib_*.txt"), *files.walk(drive / "oxts", (".txt",))])


def _read_list(path: Path) -> dict[str, set[int]]:
    """Frame numbers by drive, from lines of `date drive number` or of image paths."""
    numbers = defaultdict(set)
    for line in files.read_lines(path):
        words = line.replace("/", " ").split()
        number = words[-1].partition(".")[0]
        if len(words) < 3 or not number.isdecimal():
            raise UserError(f"{path} has a line that names no drive and frame: {line!r}")
        numbers[words[1]].add(int(number))
    return numbers


SOURCE = Source(
    shots,
    help=(
        "Download any synced and rectified drives, with their date's calibration, from "
        "https://www.cvlibs.net/datasets/kitti/raw_data.php and unzip them there, as "
        "2011_09_26/2011_09_26_drive_0001_sync/image_02/data/0000000000.png. "
        "The drives of the Eigen test split are never trained on."
    ),
    truths=("lidar", "annotated", "right_view"),
    options={"truth": "lidar"},
)
