"""Cityscapes video snippets (Cordts et al. 2016), without the car's bonnet."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from depth_motion.data import sources
from depth_motion.data.sources import Frame, Lens, Request, Shot, Source
from depth_motion.errors import UserError
from depth_motion.io import calibration, files, images
from depth_motion.io.depth import read_cityscapes_depth

_KEPT_ROWS = 0.75  # The bonnet fills the rest. Cropping the bottom leaves the intrinsics alone.
_FRAME_RATE = 17.0


def shots(request: Request, downloads: Path) -> Iterator[Shot]:
    """One shot for each recording; the gaps between its snippets show in the frame numbers."""
    del downloads
    # Scoring depth needs only the annotated frames, which ship separately.
    packages = ["leftImg8bit_sequence", *(["leftImg8bit"] if request.truth else [])]
    cities = {p.name for kind in packages for p in request.root.glob(f"{kind}/{request.split}/*/")}
    for city in sorted(cities):

        def listing(package: str, *suffixes: str, city: str = city) -> dict[str, dict[int, Path]]:
            return _by_recording(request.root / package / request.split / city, suffixes)

        left = listing(packages[0], *images.suffixes()) or listing(packages[-1], *images.suffixes())
        right = listing("rightImg8bit_sequence", *images.suffixes())
        cameras, vehicle = listing("camera", ".json"), listing("vehicle_sequence", ".json")
        disparities = listing("disparity", ".png") if request.truth else {}
        for name, paths in left.items():
            if name not in cameras:
                folder = request.root / "camera" / request.split / city
                raise UserError(f"{folder} has no {name}_*_camera.json. Unzip the camera package.")
            shot = functools.partial(_shot, request, name, cameras[name], vehicle[name])
            if request.truth:
                truths = {n: path for n, path in disparities[name].items() if n in paths}
                numbers = sources.with_snippets(request, truths, paths)
                yield shot({n: paths[n] for n in numbers}, truths)
                continue
            yield shot(paths, {})
            if "baseline" in request.fields:
                yield shot(right[name], {}, is_right=True)


def _shot(
    request: Request,
    name: str,
    cameras: dict[int, Path],
    vehicle: dict[int, Path],
    paths: dict[int, Path],
    truths: dict[int, Path],
    is_right: bool = False,
) -> Shot:
    def read(number: int) -> Frame:
        # Only the annotated frame of each snippet has a camera file.
        camera = cameras[min(cameras, key=lambda annotated: abs(annotated - number))]
        intrinsics, baseline = calibration.read_cityscapes_camera(camera)
        frame: Frame = {"image": images.read_image(paths[number])}
        if number in truths:
            frame["depth"] = read_cityscapes_depth(truths[number], intrinsics[0] * baseline)
        if "mask" in request.fields:
            frame["mask"] = sources.read_mask(sources.mask_path(request, paths[number]))
        frame = {key: value[: round(_KEPT_ROWS * len(value))] for key, value in frame.items()}
        if "travel" in request.fields and number in vehicle:
            with files.reading(vehicle[number], TypeError):
                frame["travel"] = abs(files.read_json(vehicle[number])["speed"]) / _FRAME_RATE
        baseline *= -1 if is_right else 1
        return {**frame, "number": number, "intrinsics": intrinsics, "baseline": baseline}

    watched = [path for group in (paths, cameras, vehicle, truths) for path in group.values()]
    if "mask" in request.fields:
        watched += [sources.mask_path(request, path) for path in paths.values()]
    own, other = (f"{name}/right", name) if is_right else (name, f"{name}/right")
    readers = [functools.partial(read, number) for number in paths]
    return Shot(own, watched, readers, name.split("_")[0], other, scene=name, pictures=paths)


def _by_recording(folder: Path, suffixes: tuple[str, ...]) -> dict[str, dict[int, Path]]:
    """Groups files named {city}_{recording}_{frame}_{kind} by their first two parts."""
    groups: dict[str, dict[int, Path]] = defaultdict(dict)
    for path in files.list_files(folder, suffixes) if folder.exists() else []:
        parts = path.stem.split("_")
        if len(parts) != 4 or not parts[2].isdecimal():
            raise UserError(f"{path} is not named city_recording_frame_kind.")
        groups["_".join(parts[:2])][int(parts[2])] = path
    return groups


SOURCE = Source(
    shots,
    help=(
        "Download leftImg8bit_sequence_trainvaltest and camera_trainvaltest (and, for scoring, "
        "disparity_trainvaltest) from https://www.cityscapes-dataset.com and unzip them there, as "
        "leftImg8bit_sequence/train/aachen/aachen_000000_000000_leftImg8bit.png."
    ),
    truths=("disparity",),
    kept_rows=_KEPT_ROWS,
    camera=Lens((768, 2048), 2262.5),
    splits=lambda request: ("train", "val", "test"),
)
