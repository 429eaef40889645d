"""From one uncalibrated clip to its depth, its camera's path and what moves in it."""

import dataclasses
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from depth_motion import methods, runtime, settings
from depth_motion.data.prepared import Frames
from depth_motion.errors import UserError
from depth_motion.inference import loading
from depth_motion.inference.outputs import plan_files, predict_files
from depth_motion.io import reconstruction, records
from depth_motion.io.camera import Camera
from depth_motion.io.inputs import Item
from depth_motion.tasks.contract import Options
from depth_motion.tasks.motion.outputs import FORMATS, SPARSE
from depth_motion.tasks.motion.predictor import MotionPredictor
from depth_motion.tasks.motion.shots import Shot, adjust_shots, sparse_path

_AHEAD = np.cos(np.radians(15))  # A vehicle's camera looks so close to where it goes.


@dataclasses.dataclass(frozen=True)
class _OfClip(MotionPredictor):
    """A model for one clip, which has been adjusted. With no `params` it is only that."""

    shots: Sequence[Shot] = ()
    fitted_steps: int = (
        0  # Not its `step`, so that asking for more formats keeps the earlier files.
    )

    def adjusted(self, *_: Any) -> list[Shot]:
        return list(self.shots)

    def needs_no_network(self, shots: Sequence[Shot]) -> bool:
        return not self.params or super().needs_no_network(shots)

    def trained_camera(self, size: Any) -> None:
        """The shots have their own."""

    def about(self) -> dict[str, Any]:
        return {"units": self.units} | ({"step": self.fitted_steps} if self.params else {})


def reconstruct(
    source: str | Path,
    output: str | Path,
    overrides: Mapping[str, Any] | None = None,
    *,
    formats: Sequence[str] = (),
    frames: bool = False,
    intrinsics: str = "",
) -> records.Facts:
    """Writes the files of a video or a folder of frames, and returns what its JSON file says.

    `overrides` change the config `reconstruct`, by dotted key. The rest are as the command's flags.
    """
    source, output, overrides = Path(source), Path(output), dict(overrides or {})
    config = settings.override(settings.get_config("reconstruct"), overrides)
    settings.check(config)
    given = intrinsics or config.data.intrinsics
    options = Options(formats or list(FORMATS), frames, sequence=True, intrinsics=given)
    model = _OfClip(
        config, 0, "motion", "relative", {}, lambda *_: {}, loading.load, takes_flow=True
    )
    ((item, _, kind),) = plan_files(model, source, output, options)

    shots = adjust_shots(item.frames(), item.pinhole, item.bars())
    if all(shot.found.verdict.failure for shot in shots):
        raise UserError(f"{source} cannot be reconstructed: {shots[0].found.verdict.failure}.")
    if set(options.formats) - SPARSE:
        if "loss.driving" not in overrides and _drives(shots):
            print("The camera keeps going where it looks, so it is taken to be on a road.")
            config.loss.driving = True
        output.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial.", dir=output) as scratch:
            fitted = _fitted(config, item, shots, Path(scratch))
        model = _OfClip(**vars(fitted), fitted_steps=fitted.step)
    origin = repr(sorted((key, str(value)) for key, value in overrides.items()))
    predict_files(
        dataclasses.replace(model, shots=shots, step=0, origin=origin), source, output, options
    )
    return records.read(output / f"{item.stem}_{kind}.json")


def _drives(shots: Sequence[Shot]) -> bool:
    steps = [
        (np.linalg.inv(poses[:-1]) @ poses[1:])[:, :3, 3]
        for poses in (shot.found.world_from_camera[shot.found.keyframes] for shot in shots)
    ]
    lengths = np.linalg.norm(moves := np.concatenate(steps), axis=1)
    return bool(lengths[np.abs(moves[:, 2]) > _AHEAD * lengths].sum() > 0.9 * lengths.sum())


def _fitted(config: ConfigDict, item: Item, shots: Sequence[Shot], scratch: Path) -> Any:
    """The model, trained on the clip under its adjusted geometry if that shows any depth."""
    from depth_motion.training import loop, starting  # A path alone never waits for these.

    runtime.prepare()
    travelling = [shot for shot in shots if shot.depth == "measured"]
    longest = max(travelling or shots, key=lambda shot: shot.is_placed.sum())
    reconstruction.write_kitti(scratch / "poses.txt", _known_poses(shots))
    camera: Camera | None = item.camera or longest.camera
    data = {"root": item.path, "intrinsics": str(camera), "poses": scratch / "poses.txt"}
    data["cache_dir"] = config.data.cache_dir or scratch / "data"
    config = settings.override(config, {f"data.{key}": value for key, value in data.items()})
    if travelling:
        loop.train(config, scratch / "run")
        return loading.load(scratch / "run", even_if_unfit=True)
    if not config.init_from and config.model.encoder.kind != "depth_anything":
        print("With nothing to fit and no prior, depth is flat. See docs/reconstruct.md.")
        config = settings.override(
            config, {"model.encoder.kind": "small", "model.encoder.weights": ""}
        )
    config = starting.fitted_to_data(starting.fitted_to_devices(config), None)
    params = starting.starting_params(methods.build(config), config, Frames.of([]))
    record = {"config": config.to_dict(), "step": 0, "videos": [], "lenses": [(item.media.size, 0)]}
    return loading.from_checkpoint(record, params, None)


def _known_poses(shots: Sequence[Shot]) -> reconstruction.Poses:
    """By frame number. A pose that is unknown, or follows a cut, is NaN."""
    poses = np.full((shots[-1].frames[-1].number + 1, 4, 4), np.nan)
    is_placed = np.concatenate([shot.is_placed for shot in shots])
    for own, is_known in zip(sparse_path(shots), is_placed, strict=True):
        if is_known and not own.after_cut:
            poses[own.frame.number] = own.world_from_camera
    return poses
