"""KITTI raw (Geiger et al. 2013), split by drive as in Eigen et al. 2014."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from depth_motion.data import kitti_rig, lists, sources
from depth_motion.data.sources import Frame, Request, Shot, Source
from depth_motion.errors import UserError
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
    drives = [
        drive for drive in _find_drives(request.root) if (drive.name in TEST_DRIVES) == is_test
    ]
    if not request.truth:
        static_lists = (
            list(request.splits_dir.glob("static_frames.txt")) if request.splits_dir else []
        )
        static = _read_list(static_lists[0]) if static_lists else defaultdict(set)
        for drive in drives:
            yield from _training_shots(request, drive, static[drive.name], static_lists)
    elif is_test and drives:
        listed = _read_list(lists.locate("test_files_eigen.txt", request.splits_dir, downloads))
        yield from (_scoring_shot(request, drive, listed[drive.name]) for drive in drives)
    else:
        yield from (_scoring_shot(request, drive, None) for drive in drives)


def _training_shots(
    request: Request, drive: Path, static: set[int], static_lists: list[Path]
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
        paths = _numbered(drive / camera / "data", images.SUFFIXES)
        watched = [*paths.values(), *_small_files(drive), *static_lists]
        if "mask" in request.fields:
            watched += [sources.mask_path(request, path) for path in paths.values()]
        name, partner = f"{drive.name}/{camera}", f"{drive.name}/{other}"
        if paths:
            yield Shot(name, watched, readers(camera, paths), stereo_partner=partner)


def _read_training_frame(request: Request, path: Path, number: int, known: Frame) -> Frame:
    frame = {"image": images.read_image(path), "number": number, **known}
    kitti_rig.check_image_size(frame, path)
    if "mask" in request.fields:
        frame["mask"] = sources.read_mask(sources.mask_path(request, path))
    return frame


def _scoring_shot(request: Request, drive: Path, listed: set[int] | None) -> Shot:
    paths = _numbered(drive / _LEFT / "data", images.SUFFIXES)
    if request.truth == "lidar":
        truths = _numbered(drive / "velodyne_points/data", (".bin",))
    else:
        folder = Path(drive.name, "proj_depth/groundtruth", _LEFT)
        truths = {}
        for part in ("train", "val", ""):
            truths |= _numbered((request.truth_root or request.root) / part / folder, (".png",))
    truths = {n: p for n, p in truths.items() if n in paths and (listed is None or n in listed)}

    def read(number: int) -> Frame:
        rig = kitti_rig.read_rig(drive.parent, _LEFT)
        image = images.read_image(paths[number])
        frame = {"image": image, "number": number, "intrinsics": rig.intrinsics}
        kitti_rig.check_image_size(frame, paths[number])
        if (drive / "oxts").exists():
            frame["world_from_camera"] = kitti_rig.world_from_camera(drive, number, rig)
        if number in truths and request.truth == "lidar":
            size = image.shape[:2]
            frame["depth"] = depth_files.read_lidar_depth(
                truths[number], rig.pixel_from_lidar, size
            )
        elif number in truths:
            frame["depth"] = depth_files.read_kitti_depth(truths[number])
        return frame

    numbers = sources.with_snippets(truths, paths)
    watched = [*(paths[n] for n in numbers), *truths.values(), *_small_files(drive)]
    return Shot(drive.name, watched, [functools.partial(read, number) for number in numbers])


def _find_drives(root: Path) -> list[Path]:
    """The root may be a drive, a date, the folder of dates, or one above that."""
    found = [root, *(path for above in ("", "*/", "*/*/") for path in root.glob(f"{above}*_sync"))]
    drives = {p.name: p for p in found if any((p / side).is_dir() for side in (_LEFT, _RIGHT))}
    return [drives[name] for name in sorted(drives)]


def _numbered(folder: Path, suffixes: tuple[str, ...]) -> dict[int, Path]:
    """By frame number. Where a frame is kept in two formats, PNG sorts last and wins."""
    paths = files.list_files(folder, suffixes) if folder.exists() else []
    return {int(path.stem): path for path in paths if path.stem.isdecimal()}


def _small_files(drive: Path) -> list[Path]:
    return sorted([*drive.parent.glob("calib_*.txt"), *drive.glob("oxts/**/*.txt")])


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
    truths=("lidar", "annotated"),
)
