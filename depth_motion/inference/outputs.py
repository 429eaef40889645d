"""Prediction from files to files."""

import collections
from pathlib import Path

import numpy as np
from jaxtyping import Float
from tqdm.auto import tqdm

from depth_motion.errors import UserError
from depth_motion.inference.predictor import Predictor
from depth_motion.io import files, images, pictures, video


def predict_files(predictor: Predictor, source: Path, output: Path, frames: bool = False) -> None:
    """Writes depth for an image, a video or a folder of them. `frames` adds a video's frames."""
    stems = _name_outputs(source, output)
    output.mkdir(parents=True, exist_ok=True)
    for path, stem in tqdm(stems.items(), unit=" files", disable=len(stems) == 1 or None):
        if path.suffix.lower() in video.SUFFIXES:
            _predict_video(predictor, path, output, stem, frames)
        else:
            _write_depth(predictor.depth(path), output, stem)
        description = {"input": path.name, "units": predictor.units, "step": predictor.step}
        files.write_json(output / f"{stem}_depth.json", description)


def _name_outputs(source: Path, output: Path) -> dict[Path, str]:
    """A stem for each input, such that no output replaces an input or another output."""
    paths = (
        files.list_files(source, images.SUFFIXES + video.SUFFIXES) if source.is_dir() else [source]
    )
    if not paths:
        raise UserError(f"{source} holds no images or videos.")
    uses = collections.Counter(path.stem.lower() for path in paths)
    stems = {path: path.stem if uses[path.stem.lower()] == 1 else path.name for path in paths}
    inputs, taken = {path.resolve() for path in paths}, set()
    for path, stem in stems.items():
        picture = f"{stem}_depth{'.mp4' if path.suffix.lower() in video.SUFFIXES else '.png'}"
        if (output / picture).resolve() in inputs:
            raise UserError(f"{output / picture} is an input. Choose another --output folder.")
        if stem in taken:
            raise UserError(f"Two inputs would both be written as {stem}_depth. Rename {path}.")
        taken.add(stem)
    return stems


def _predict_video(predictor: Predictor, path: Path, output: Path, stem: str, frames: bool) -> None:
    nearest = None
    if frames:
        (output / f"{stem}_frames").mkdir(exist_ok=True)
    with video.write_video(output / f"{stem}_depth.mp4") as add:
        decoded = tqdm(video.read_video(path), path.name, unit=" frames", disable=None)
        for index, (image, time) in enumerate(decoded):
            depth = predictor.depth(image)
            # The colour scale follows the scene slowly, so that the picture does not flicker.
            near = pictures.near_depth(depth)
            nearest = near if nearest is None else 0.9 * nearest + 0.1 * near
            add(pictures.colour_depth(depth, nearest), time)
            if frames:
                _write_depth(depth, output / f"{stem}_frames", f"{index:06d}")


def _write_depth(depth: Float[np.ndarray, "h w"], folder: Path, stem: str) -> None:
    with files.replacing(folder / f"{stem}_depth.npy") as partial:
        np.save(partial, depth, allow_pickle=False)
    images.write_image(folder / f"{stem}_depth.png", pictures.colour_depth(depth))
