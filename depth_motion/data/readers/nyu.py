"""NYU Depth v2 (Silberman et al. 2012): the labelled .mat file, or the HDF5 or BTS layout."""

import collections
import contextlib
import functools
import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from etils import epy

from depth_motion.data.readers import depth_pairs
from depth_motion.data.sources import HELD_OUT_FOLDERS, Frame, Lens, Request, Shot, Source
from depth_motion.errors import UserError
from depth_motion.io import depth as depth_files
from depth_motion.io import files, images

with epy.lazy_imports():
    import h5py
    import scipy.io

_Sample = tuple[tuple[Path, ...], Callable[..., Frame]]  # Its files, and what reads them.

_LABELLED = "nyu_depth_v2_labeled.mat"
_PLAUSIBLE = (0.2, 10.0)  # Metres, for a Kinect's median.
_LIST_URL = "http://horatio.cs.nyu.edu/mit/silberman/indoor_seg_sup/splits.mat"


def shots(request: Request, downloads: Path) -> Iterator[Shot]:
    """One shot for each scene. The layouts may be mixed: folders win over the labelled file.

    The HDF5 layout's truth is in-painted, BTS's is raw, and the labelled file has both.
    """
    del downloads
    root, is_test = request.root, request.split == "test"
    scenes: dict[str, list[_Sample]] = collections.defaultdict(list)
    found = [] if root.is_file() else list(files.walk(root, (".h5", ".mat")))
    samples: list[_Sample] = []
    if request.truth != "raw":
        samples += [((path,), _read_hdf5) for path in found if path.suffix.lower() == ".h5"]
    if request.truth != "in_painted":
        pairs = depth_pairs.find_pairs(root)
        samples += [(pair, _read_bts) for pair in pairs if pair[0].name.startswith("rgb_")]
    for paths, read in samples:
        folders = paths[0].relative_to(root.parent).parts[:-1]
        if is_test == bool(HELD_OUT_FOLDERS & {name.lower() for name in folders}):
            scenes[folders[-1]].append((paths, read))
    for scene, own in scenes.items():
        readers = [functools.partial(read, n, *paths) for n, (paths, read) in enumerate(own)]
        watched = [path for paths, _ in own for path in paths]
        pictures = {n: paths[0] for n, (paths, _) in enumerate(own)}
        yield Shot(scene, watched, readers, "nyu", pictures=pictures)
    labelled = [root] if root.is_file() else [path for path in found if path.name == _LABELLED]
    if labelled and not scenes:
        yield from _labelled_shots(request, labelled[0])


def _labelled_shots(request: Request, path: Path) -> Iterator[Shot]:
    folder = request.splits_dir or path.parent
    if not (listing := next(iter(sorted(folder.glob("*splits.mat"))), None)):
        raise UserError(f"{folder} has no splits.mat. Download {_LIST_URL} and put it there.")
    with files.reading(listing, scipy.io.matlab.MatReadError):
        lists = scipy.io.loadmat(io.BytesIO(listing.read_bytes()))
        numbers = lists[f"{request.split}Ndxs"].ravel().astype(int) - 1
    scenes = collections.defaultdict(list)
    with _hdf5(path) as file:
        for number in numbers[numbers < len(file["images"])].tolist():
            # MATLAB keeps each name as a reference to an array of character codes.
            codes = file[file["scenes"][0, number]][:].ravel() if "scenes" in file else ()
            scenes["".join(map(chr, codes)) or "labelled"].append(number)
    key = "rawDepths" if request.truth == "raw" else "depths"
    for scene, own in scenes.items():
        readers = [functools.partial(_read_labelled, number, path, key) for number in own]
        yield Shot(scene, [path, listing], readers, "nyu")


@contextlib.contextmanager
def _hdf5(path: Path) -> Iterator[Any]:
    with files.reading(path), path.open("rb") as stream, h5py.File(stream) as file:
        yield file


def _read_labelled(number: int, path: Path, key: str) -> Frame:
    with _hdf5(path) as file:  # MATLAB's axes are in reverse.
        return _frame(number, file["images"][number].T, file[key][number].T, path)


def _read_hdf5(number: int, path: Path) -> Frame:
    with _hdf5(path) as file:
        return _frame(number, np.moveaxis(file["rgb"][:], 0, -1), file["depth"][:], path)


def _read_bts(number: int, image: Path, depth: Path) -> Frame:
    return _frame(number, images.read_image(image), depth_files.read_any(depth) / 1000, depth)


def _frame(number: int, image: images.Rgb, depth: depth_files.Depth, source: Path) -> Frame:
    depth = depth_files.check(np.nan_to_num(depth.astype(np.float32), posinf=0), source, _PLAUSIBLE)
    return {"number": number, "image": images.as_rgb(image), "depth": depth}


SOURCE = Source(
    shots,
    help=(
        f"Put {_LABELLED} and splits.mat there, from "
        "https://cs.nyu.edu/~fergus/datasets/nyu_depth_v2.html; or train/SCENE/*.h5 and "
        "val/official/*.h5; or sync/SCENE/rgb_00000.jpg with sync_depth_00000.png, and "
        "official_splits/test/ in the same form."
    ),
    truths=("in_painted", "raw", "sensor"),
    is_video=False,
    camera=Lens((480, 640), 518.9),
)
