"""KITTI raw (Geiger et al. 2013). `kitti_splits` says which frames are used for what."""

import functools
import itertools
from collections.abc import Iterator
from pathlib import Path

from absl import logging

from depth_motion.data import sources
from depth_motion.data.readers import kitti_rig, kitti_splits
from depth_motion.data.readers.kitti_splits import LEFT, RIGHT, Listed
from depth_motion.data.sources import Frame, Lens, Request, Shot, Source
from depth_motion.errors import UserError, choose
from depth_motion.io import depth as depth_files
from depth_motion.io import files, images
from depth_motion.io.camera import Camera

_STANDSTILL = 0.05  # Metres a frame.


def shots(request: Request, downloads: Path) -> Iterator[Shot]:
    """Both colour cameras for training and validation; the left one for other scoring."""
    found = find_drives(request.root)
    held_out = kitti_splits.held_out(request, [drive.name for drive in found])
    drives = [d for d in found if kitti_splits.includes(request, d.name) and d.name not in held_out]
    is_pairs = "right" in request.fields
    # Right views are scored on every frame of the test drives.
    needs_list = drives and not (is_pairs and request.split == "test")
    listed = kitti_splits.listed(request, downloads) if needs_list else None
    if is_pairs:
        yield from _pair_shots(drives, listed)
    elif request.truth:
        cameras = (LEFT, RIGHT) if request.split == "val" else (LEFT,)
        for drive, camera in itertools.product(drives, cameras):
            yield _scoring_shot(request, drive, camera, listed)
    elif "depth" in request.fields:
        for drive, camera in itertools.product(drives, (LEFT, RIGHT)):
            if (shot := _labelled_shot(request, drive, camera, listed)).files:
                yield shot
    else:
        yield from _video_shots(request, drives, listed, downloads)


def _pair_shots(drives: list[Path], listed: Listed | None) -> Iterator[Shot]:
    """Each moment that both cameras saw."""

    def read(number: int, left: Path, right: Path) -> Frame:
        views = {"image": images.read_image(left), "right": images.read_image(right)}
        return views | {"number": number} | ({} if listed is None else {"is_target": True})

    for drive in drives:
        left, right = _listed_images(drive, LEFT, listed), _images(drive, RIGHT)
        if pairs := [(n, left[n], right[n]) for n in left if n in right]:
            watched = [path for _, *paths in pairs for path in paths]
            readers = [functools.partial(read, *pair) for pair in pairs]
            yield Shot(drive.name, watched, readers, pictures=left)


def _labelled_shot(request: Request, drive: Path, camera: str, listed: Listed | None) -> Shot:
    paths = _listed_images(drive, camera, listed)
    truths = _truths(request, request.options["truth"], drive, camera)
    labelled = [(n, paths[n], truths[n]) for n in truths if n in paths]
    watched = [path for _, *both in labelled for path in both]
    known = {} if listed is None else {"is_target": True}
    read = functools.partial(_read_labelled, request, drive, camera, known)
    readers = [functools.partial(read, *frame) for frame in labelled]
    return Shot(drive.name, watched and watched + _small_files(drive), readers)


def _truths(request: Request, kind: str, drive: Path, camera: str) -> dict[int, Path]:
    base = request.truth_root or request.root
    folder = f"{drive.name}/proj_depth/groundtruth/{camera}"
    kinds = {
        "lidar": (".bin", [drive / "velodyne_points/data"]),
        "annotated": (".png", [base / part / folder for part in ("train", "val", "")]),
    }
    suffix, places = choose(kinds, kind, "data.truth")
    return {n: path for place in places for n, path in numbered(place, (suffix,)).items()}


def _read_labelled(
    request: Request,
    drive: Path,
    camera: str,
    known: Frame,
    number: int,
    image: Path,
    truth: Path | None,
) -> Frame:
    rig = kitti_rig.read_rig(drive.parent, camera)
    frame = _read_frame(image, number, known | {"intrinsics": rig.intrinsics})
    if not truth:
        return frame
    if truth.suffix == ".bin":
        size, as_eigen = frame["image"].shape[:2], bool(request.truth)
        depth = depth_files.read_lidar_depth(truth, rig.pixel_from_lidar, size, as_eigen)
    else:
        depth = depth_files.read_kitti_depth(truth)
    return frame | {"depth": depth_files.check(depth, truth)}


def _read_frame(path: Path, number: int, known: Frame) -> Frame:
    frame = {"image": images.read_image(path), "number": number, **known}
    Camera(tuple(known["intrinsics"]), source="its calibration").check(frame["image"].shape, path)
    return frame


def _video_shots(
    request: Request, drives: list[Path], listed: Listed | None, downloads: Path
) -> Iterator[Shot]:
    """The listed frames with their neighbours, or with no list the frames that move."""
    static_list = request.splits_dir and request.splits_dir / "static_frames.txt"
    static_lists = [static_list] if listed is None and static_list and static_list.exists() else []
    static = kitti_splits.read_list(*static_lists) if static_lists else {}
    lists = static_lists if listed is None else [kitti_splits.list_path(request, downloads)]
    for drive in drives:
        if "travel" in request.fields and not (drive / "oxts").exists():
            raise UserError(f"Scale from speed needs {drive / 'oxts'}, which is missing.")
        small_files = _small_files(drive)
        for camera, other in ((LEFT, RIGHT), (RIGHT, LEFT)):
            paths = _images(drive, camera)
            watched = [*paths.values(), *small_files, *lists]
            if "mask" in request.fields:
                watched += [sources.mask_path(request, path) for path in paths.values()]
            if listed is None:
                still, targets = static.get((drive.name, LEFT), ()), None
                used = {n: path for n, path in paths.items() if n not in still}
            else:
                targets = listed[drive.name, camera]
                either = targets | listed[drive.name, other]  # Each is the other's stereo partner.
                used = {n: path for n, path in paths.items() if either & {n - 1, n, n + 1}}
            name, partner = f"{drive.name}/{camera}", f"{drive.name}/{other}"
            if paths:
                readers = _video_readers(request, drive, camera, used, targets)
                yield Shot(name, watched, readers, stereo_partner=partner, scene=drive.name)


def _video_readers(
    request: Request, drive: Path, camera: str, paths: dict[int, Path], targets: set[int] | None
) -> Iterator[functools.partial[Frame]]:
    rig, has_oxts = kitti_rig.read_rig(drive.parent, camera), (drive / "oxts").exists()
    period = kitti_rig.frame_period(drive) if "travel" in request.fields else 0.1
    for number, path in paths.items():
        known: Frame = {"intrinsics": rig.intrinsics, "baseline": rig.baseline}
        if has_oxts:
            known["travel"] = kitti_rig.speed(drive, number) * period
        if targets is not None:
            known["is_target"] = number in targets
        elif known.get("travel", _STANDSTILL) < _STANDSTILL:
            continue
        yield functools.partial(read_training_frame, request, path, number, known)


def read_training_frame(request: Request, path: Path, number: int, known: Frame) -> Frame:
    """The picture, with what is `known` of it and any mask."""
    frame = _read_frame(path, number, known)
    if "mask" in request.fields:
        frame["mask"] = sources.read_mask(sources.mask_path(request, path))
    return frame


def _scoring_shot(request: Request, drive: Path, camera: str, listed: Listed | None) -> Shot:
    paths, scored = _images(drive, camera), _listed_images(drive, camera, listed)
    truths = _truths(request, request.truth, drive, camera)
    truths = {n: path for n, path in truths.items() if n in scored}

    def read(number: int) -> Frame:
        known = {"is_target": number in truths} | _pose(drive, camera, number)
        labelled = number, paths[number], truths.get(number)
        return _read_labelled(request, drive, camera, known, *labelled)

    numbers = sources.with_snippets(request, truths, paths)
    watched = [*(paths[n] for n in numbers), *truths.values(), *_small_files(drive)]
    readers = [functools.partial(read, number) for number in numbers]
    name = _scoring_name(drive.name, camera)
    return Shot(name, watched, readers, scene=drive.name, pictures={n: paths[n] for n in numbers})


def _scoring_name(drive: str, camera: str) -> str:
    return drive if camera == LEFT else f"{drive}/{camera}"


def _order(request: Request, downloads: Path) -> list[str]:
    if "right" in request.fields or not kitti_splits.has_list(request):
        return []
    entries = kitti_splits.read_entries(kitti_splits.list_path(request, downloads))
    return [f"{_scoring_name(drive, camera)}/{number:010d}" for drive, camera, number in entries]


def _pose(drive: Path, camera: str, number: int) -> Frame:
    """Depth is scored without it."""
    if not (drive / "oxts").exists():
        return {}
    rig = kitti_rig.read_rig(drive.parent, camera)
    try:
        return {"world_from_camera": kitti_rig.world_from_camera(drive, number, rig)}
    except UserError as error:
        logging.log_first_n(logging.WARNING, "A trajectory goes unscored: %s", 3, error)
        return {}


def _settle_split(request: Request, downloads: Path) -> str:
    names = [drive.name for drive in find_drives(request.root)]
    return kitti_splits.nearest_to_published(request, names, downloads)


def _revision(request: Request) -> int:
    """Lidar for training is along the camera's axis from revision 1 on."""
    is_lidar = "depth" in request.fields and request.options["truth"] == "lidar"
    return int(is_lidar and not request.truth)


def find_drives(root: Path) -> list[Path]:
    """The root may be a drive, a date, the folder of dates, or one above that."""
    found = [root, *(path for above in ("", "*/", "*/*/") for path in root.glob(f"{above}*_sync"))]
    drives = {p.name: p for p in found if any((p / side).is_dir() for side in (LEFT, RIGHT))}
    return [drives[name] for name in sorted(drives)]


def _images(drive: Path, camera: str) -> dict[int, Path]:
    return numbered(drive / camera / "data", images.suffixes())


def _listed_images(drive: Path, camera: str, listed: Listed | None) -> dict[int, Path]:
    paths = _images(drive, camera).items()
    return {n: path for n, path in paths if listed is None or n in listed[drive.name, camera]}


def numbered(folder: Path, suffixes: tuple[str, ...]) -> dict[int, Path]:
    """By frame number. Where a frame is kept in two formats, PNG sorts last and wins."""
    paths = files.list_files(folder, suffixes) if folder.exists() else []
    return {int(path.stem): path for path in paths if path.stem.isdecimal()}


def _small_files(drive: Path) -> list[Path]:
    return sorted([*drive.parent.glob("calib_*.txt"), *files.walk(drive / "oxts", (".txt",))])


SOURCE = Source(
    shots,
    help=(
        "Download any synced and rectified drives, with their date's calibration, from "
        "https://www.cvlibs.net/datasets/kitti/raw_data.php and unzip them there, as "
        "2011_09_26/2011_09_26_drive_0001_sync/image_02/data/0000000000.png. "
        "The drives of the Eigen test split are never trained on."
    ),
    truths=("lidar", "annotated", "right_view"),
    options={"truth": "lidar", "kitti_split": "all", "held_out": ""},
    splits=kitti_splits.available,
    settlers={"kitti_split": _settle_split},
    revision=_revision,
    order=_order,
    camera=Lens((375, 1242), 721.5),
)
