"""Scoring synthesised right views, beside the baselines."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, Scalar, UInt8

from depth_motion.data import datasets, transforms
from depth_motion.data.prepared import Frames
from depth_motion.data.sources import Frame
from depth_motion.errors import UserError
from depth_motion.io import figures, pictures
from depth_motion.io.images import Map, Rgb
from depth_motion.ops.ssim import gaussian_mean, ssim
from depth_motion.rendering import dibr
from depth_motion.tasks.predictor import Predictor
from depth_motion.tasks.protocol import Pictures, Protocol, Scored, crop_of_pixels
from depth_motion.tasks.view import parallax
from depth_motion.threads import FEW, in_parallel

_CENTRE = crop_of_pixels((10, 170), (24, 408), (180, 432))
PROTOCOLS = {
    "view": Protocol("right_view", cap=None, stored_size=(160, 384)),
    "view_centre": Protocol(
        "right_view", "384x160", _CENTRE, cap=None, stored_size=(180, 432), crop_is_input=True
    ),
}
_SHIFTS_FITTED_ON, _DIBR_FITTED_ON = 300, 32  # Training pairs.
_BANDS = 12
_render, _render_smoothed = jax.jit(dibr.render), jax.jit(parallax.smoothed)


def score(predictor: Predictor, frames: Frames, protocol: Protocol) -> Iterator[Scored]:
    """The baselines' shifts and scales are fitted on training pairs."""
    size = frames[0]["image"].shape[:2]
    window = protocol.window(size)
    training = datasets.open_frames(predictor.config.data, "train", ("right",))
    whole = transforms.Crop(size)
    fitting = [
        transforms.crop_and_resize(frame, whole) for frame in training.spread(_SHIFTS_FITTED_ON)
    ]
    lefts, rights = (np.stack([frame[key] for frame in fitting]) for key in ("image", "right"))
    overall, by_row = parallax.fit_shifts(lefts, rights)
    shifts = {"global_shift": np.full(size[0], overall), "row_shift": by_row}
    from_depth = _fit_depth_model(predictor, fitting)
    crops = protocol.crop_is_input and predictor.config.data.get("crop")

    def one(shot: str, frame: Frame) -> Scored:
        left, whole = frame["image"], predictor.synthesise(frame["image"], pad=False)
        disparities = {"own disparity": whole["disparity"]}
        disparities |= {"DIBR's disparity": from_depth(left)} if from_depth else {}
        own = whole["right"][window]
        if crops:
            own = predictor.right_view(left[window], as_crop=True, pad=False)
        baselines = _baselines(left, shifts, *disparities.values())
        views = {"network": own} | {name: np.asarray(x)[window] for name, x in baselines.items()}
        true, source = frame["right"][window], left[window]
        scores = {name: view_errors(view, true, source) for name, view in views.items()}
        draw, in_full = (
            partial(_draw, frame, own, disparities),
            partial(_figures, source, own, true),
        )
        return Scored(shot, scores, draw, name=frame["name"], figures=in_full)

    return in_parallel(lambda pair: one(*pair), frames.by_shot(), FEW)


def _baselines(
    left: Rgb, shifts: dict[str, Int[np.ndarray, " h"]], own: Map, from_depth: Map | None = None
) -> dict[str, Rgb]:
    views = {"own_dibr": _render(left, own)[0], "unshifted": left}
    views |= {name: parallax.shift(left, by_row) for name, by_row in shifts.items()}
    if from_depth is not None:
        views["dibr"] = _render(left, from_depth)[0]
    smoothed = _render_smoothed(left, own if from_depth is None else from_depth)
    return views | {"smoothed_parallax": smoothed}


def panels(predictor: Predictor, row: Pictures) -> Pictures:
    """The probabilities in bands from near to far, and what each branch predicts by itself."""
    result = predictor.run_one({"image": transforms.resize_image(row["left"], predictor.size)})
    planes, shifts = result["probabilities"][::-1], result["shifts"][::-1]
    bands = {}
    for band in np.array_split(np.arange(len(shifts)), min(_BANDS, len(shifts))):
        title = f"{shifts[band[0]]} to {shifts[band[-1]]} px"
        bands[title] = pictures.colour_disparity(planes[band].sum(0), 1)
    branches = {
        f"branch {number}": pictures.colour_range(x)
        for number, x in enumerate(result.get("branches", ()), start=1)
    }
    named = {"bands": bands, "branches": branches}
    return {name: pictures.sheet(own, 3, predictor.size) for name, own in named.items() if own}


def _fit_depth_model(predictor: Predictor, fitting: Sequence[Frame]) -> Callable[[Rgb], Map] | None:
    """Disparity as a / depth + b, with the a and b under which DIBR's error is least."""
    if not (workdir := predictor.config.eval.depth_workdir):
        return None
    import scipy.optimize

    model = predictor.load_other(workdir)
    if not model.offers("depth"):
        raise UserError(f"config.eval.depth_workdir should predict depth; {workdir} does not.")
    fitting = fitting[:: -(-len(fitting) // _DIBR_FITTED_ON)]
    inverses = [1 / model.depth(frame["image"]) for frame in fitting]
    unit = float(np.mean(inverses))

    def error(line: np.ndarray) -> float:
        (a, b), total = line.tolist(), 0.0
        for frame, inverse in zip(fitting, inverses, strict=True):
            view, _ = _render(frame["image"], a * inverse / unit + b)
            total += cv2.norm(np.asarray(view), frame["right"], cv2.NORM_L1)
        return total

    start = min((np.array([a, 0.0]) for a in (1, 2, 4, 8, 16, 32)), key=error)
    simplex = start + np.array([[0, 0], [start[0] / 3, 0], [0, 1]])
    options = {"initial_simplex": simplex, "maxfev": 50}
    a, b = scipy.optimize.minimize(error, start, method="Nelder-Mead", options=options).x.tolist()
    return lambda image: a / (unit * model.depth(image)) + b


def _draw(frame: Frame, synthesised: Rgb, disparities: dict[str, Map]) -> Pictures:
    highest = float(np.quantile(disparities["own disparity"], 0.99))
    maps = {name: pictures.colour_disparity(x, highest) for name, x in disparities.items()}
    views = {"left": frame["image"], "synthesised right": synthesised, "true right": frame["right"]}
    return views | maps


def _figures(left: Rgb, synthesised: Rgb, true: Rgb) -> Pictures:
    error = figures.error(cv2.absdiff(synthesised, true).mean(-1), 64, "of 255", true)
    return {"left": left, "synthesised right": synthesised, "true right": true, "error": error}


def view_errors(predicted: Rgb, true: Rgb, source: Rgb) -> dict[str, float]:
    """On 0-255. Sharpness is the mean change between neighbours in a row, over the source's."""
    difference = cv2.absdiff(predicted, true).astype(np.float32)
    scores = {
        "mae": difference.mean(),
        "psnr": 10 * np.log10(255**2 / max(float(np.square(difference).mean()), 1e-6)),
        "ssim": _mean_ssim(predicted, true),
        "sharpness": _detail(predicted) / max(_detail(source), 1e-6),
    }
    return {name: float(score) for name, score in scores.items()}


@jax.jit
def _mean_ssim(a: UInt8[Array, "h w 3"], b: UInt8[Array, "h w 3"]) -> Scalar:
    a, b = (jnp.moveaxis(x, -1, 0) / 255 for x in (a, b))  # Planes vectorise; channels do not.
    return ssim(a, b, mean=gaussian_mean).mean()


def _detail(image: Rgb) -> float:
    return float(cv2.absdiff(image[:, 1:], image[:, :-1]).mean())
