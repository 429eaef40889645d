"""Tiny models whose every weight is seeded noise, so that no layer of zeros hides another.

tests/fixtures/recorded/ holds what release 0.3.0 made of them; only the loss of kitti:cpu is of the
recipe's revision 2. Record a case anew only when its behaviour is meant to change:
python -m tests.noisy NAME
"""

import dataclasses
import functools
import sys
import tempfile
import zlib
from pathlib import Path

import jax
import numpy as np
from flax import traverse_util

import depth_motion
from depth_motion import methods
from depth_motion.data.readers import raycast
from depth_motion.io import checkpoints
from depth_motion.methods.contract import BATCH_AXIS, STATISTICS
from tests.helpers import FIXTURES, TINY, configure, frames, stereo_pair, true_measurement

RECORDED = FIXTURES / "recorded"
ODD_SIZE, CAMERA = (53, 101), (58, 60, 50, 26)

_SIZE = {"data.height": 64, "data.width": 128}
_NARROW = {"model.encoder.weights": "", "model.encoder.width": 4}
_SMALL = _SIZE | _NARROW | {"model.encoder.kind": "small", "model.width": 8}
_MATCHER = {"model.width": 8, "model.dense_width": 8, "stereo.disparities": 16}
_UNGUIDED = {"model.guided_upsampling": False}
CASES = {
    "demo": TINY | _UNGUIDED,
    "kitti:cpu": _SMALL
    | _UNGUIDED
    | {
        "metres.source": "camera_height",
        "loss.weights.depth_consistency": 0.03,
        "model.intrinsics": "per_video",
    },
    "kitti_paper": _SIZE
    | _NARROW
    | {"model.motion_width": 1, "model.use_masks": True, "model.mask_dilation": 1}
    | {"model.intrinsics": "per_video"},
    "stereo_kitti:cpu": _MATCHER,
    "stereo_kitti_paper": _MATCHER,
    "stereo_kitti_paper:accurate": _MATCHER,
    "view_synthesis_kitti:cpu": _SMALL | {"model.shifts": (-2, 5)},
    "view_synthesis_kitti_paper": _NARROW
    | {"data.height": 36, "data.width": 72, "data.crop": (32, 64), "model.shifts": (0, 3)}
    | {"model.convolutions": (1, 2, 1, 1, 1)},
    "supervised_nyu:cpu": _SMALL
    | {"model.encoder.kind": "dinov2", "model.encoder.width": 64, "model.encoder.layers": (1, 2)}
    | {"model.fine_width": 8},
    "supervised_nyu_paper": _SIZE
    | _NARROW
    | {"model.resnet": 18, "model.width": 64, "data.crop": (), "data.crop_corner": ()},
}
# The demo's loss is KITTI's. The accurate network, of noise, matches nothing.
TRAINED = [name for name in CASES if name != "demo"]
PREDICTING = [name for name in CASES if not name.endswith("accurate")]
# These bring each output into the range where the losses and the predictions respond to it.
_GAINS = {
    "depth/Conv_7/kernel": 3,
    "motion/rotation_scale": 0.05,
    "motion/translation_scale": 0.03,
    "decision/logit/kernel": 10,
}
_OFFSETS = {"motion/Conv_7/bias": 2.1, "output/bias": 5}


def noise(name, shape):
    """Standard normal. Unlike a `Generator`, `RandomState` is the same in every NumPy."""
    return np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)


def _leaf(path, shape):
    values = noise(path, shape)
    if path.endswith("kernel"):
        values *= np.sqrt(1.5 / np.prod(shape[:-1]))
    elif path.endswith(("scale", "var", "gain1", "gain2")):
        values = np.exp(0.2 * values)
    else:
        values *= 0.1
    return np.asarray(values * _GAINS.get(path, 1) + _OFFSETS.get(path, 0), np.float32)


def config(name):
    return configure(name, CASES[name] | {"model.dtype": "float32"})


@functools.cache
def params(name):
    own = params_of(methods.build(config(name)))
    if name == "kitti_paper":
        own.pop(STATISTICS)  # With no assisted start.
    return own


def params_of(method):
    shapes = jax.eval_shape(lambda: method.init(jax.random.key(0), 2))
    leaves = {path: _leaf(path, x.shape) for path, x in _flat(shapes).items()}
    return traverse_util.unflatten_dict(leaves, "/")


def write_workdir(name, folder):
    record = {"config": config(name).to_dict(), "step": 10_000, "videos": ["a.mp4", "b.mp4"]}
    record["health"] = dict.fromkeys(methods.build(config(name)).floors, 1.0)
    record["lenses"] = [[ODD_SIZE, None]]  # So that pictures of that size are not padded.
    checkpoints.write_model(folder, record, params(name))
    return folder


def predictions(model):
    """At a size that is not the network's. A third of the rows and columns are kept."""
    image, following = frames(2, size=ODD_SIZE)
    if model.task == "disparity":
        results = model.disparity(*stereo_pair(0, ODD_SIZE)[:2])
        results["valid"] = results["valid"][:, 16:]  # 0.3.0 let a match lie outside the view.
    elif model.task == "view":
        results = model.synthesise(image)
    elif model.task == "depth":
        results = {"depth": model.depth(image)}
    else:
        camera = CAMERA if model.config.model.intrinsics == "given" else None
        results = model.motion(image, following, camera, "b.mp4", measure=False)
        del results["moving"], results["optical_flow"], results["scene_flow"]  # They only follow.
        pose = results.pop("next_from_current")
        results |= {"turn": pose[:3, :3] - np.eye(3, dtype="f"), "travel": pose[:3, 3]}
    return {key: x[::3, ::3] if x.shape[:2] == ODD_SIZE else x for key, x in results.items()}


def batch(name):
    """Two examples, made by hand so that augmentation plays no part."""
    blank = methods.build(config(name)).blank_example
    examples = [(_patches if "patches" in blank else _street)(blank, seed) for seed in (0, 1)]
    return {key: np.array([x[key] for x in examples], blank[key].dtype) for key in blank}


def _patches(blank, seed):
    left, right, disparity = stereo_pair(seed)
    left, right = ((view[..., 0] - 128.0) / 50 for view in (left, right))
    count, height, width = blank["patches"].shape
    if count == 3:
        views = left[:, 20:], right[:, 15:], right[:, 10:]
        return {"patches": [view[:height, :width] for view in views]}
    column = np.arange(width) - disparity[:height, :width] + 0.25
    strips = [view[:height, :width] for view in (left, right)]
    return {"patches": strips, "column": column, "known": column >= 0}


def _street(blank, seed):
    size, street = blank["pair" if "pair" in blank else "image"].shape[-3:-1], seed + 3
    before, first, second, after = frames(4, street, size)
    street = raycast.random_street(street)
    mask = np.zeros((2, *size), bool)
    mask[:, 10:40, 10:90] = True
    return _measured(street, size) | {
        "image": first,
        "right": raycast.render_image(dataclasses.replace(street, baseline=0.5), 1, size),
        "depth": raycast.render_truth(street, 1, size)[0],
        "pair": [first, second],
        "outer": [before, after],
        "has_outer": [True, seed == 0],
        "mask": mask,
        "intrinsics": raycast.street_intrinsics(size),
        "video": seed,
        "flipped": seed == 1,
    }


def _measured(street, size):
    """Exact, so that OpenCV's version plays no part."""
    grid = size[0] // 4, size[1] // 4
    own = [
        [true_measurement(street, a, b, grid) for b in sides]
        for a, sides in ((1, (2, 0)), (2, (1, 3)))
    ]
    sky = [2 * (raycast.render_truth(street, time, grid)[0] == 0) for time in (1, 2)]
    fields = own[0][0]._fields
    for measured in own[0]:
        measured.weight[-3:] = 0  # Smooth asphalt.
    return {key: [[getattr(x, key) for x in row] for row in own] for key in fields} | {"sky": sky}


@functools.cache
def loss_and_gradients(name):
    """A function of a batch, compiled once for all tests. Halfway through a run all terms act."""
    method = methods.build(config(name))

    def total(params, batch):
        def on_device(batch):
            return method.loss(params, batch, jax.random.split(jax.random.key(0)), 0.5)

        loss = jax.vmap(on_device, axis_name=BATCH_AXIS)(jax.tree.map(lambda x: x[None], batch))
        loss = jax.tree.map(lambda x: x[0], loss)
        return sum(loss.terms.values()), loss

    function = jax.jit(jax.grad(total, has_aux=True))
    return lambda batch: jax.device_get(function(params(name), batch))[::-1]


def training(name):
    """The loss's scalars, and a summary of each leaf of the gradient and of the next statistics."""
    loss, gradients = loss_and_gradients(name)(batch(name))
    gradients.pop(STATISTICS, None)
    trees = {"gradients": gradients, "statistics": loss.statistics or {}}
    return {"terms": loss.terms, "diagnostics": loss.diagnostics} | {
        kind: {path: _summary(path, x) for path, x in _flat(tree).items()}
        for kind, tree in trees.items()
    }


def _summary(path, leaf):
    """The norm, and three random projections of about that size."""
    values = np.float64(leaf).ravel()
    return np.float32([np.linalg.norm(values), *noise(f"{path}?", (3, values.size)) @ values])


def _flat(tree):
    return traverse_util.flatten_dict(tree, sep="/")


def _path(name):
    return RECORDED / f"{name.replace(':', '_')}.npz"


def recorded(name, kind):
    with np.load(_path(name)) as stored:
        if kind == "predictions":
            return {key: stored[key] for key in stored if "/" not in key}
        return dict(zip(stored[f"{kind}/names"].tolist(), stored[f"{kind}/values"], strict=True))


def record(name):
    arrays = {}
    if name in PREDICTING:
        with tempfile.TemporaryDirectory() as folder:
            arrays = predictions(depth_motion.load(write_workdir(name, Path(folder))))
    for kind, values in training(name).items() if name in TRAINED else ():
        arrays |= {f"{kind}/names": list(values), f"{kind}/values": list(values.values())}
    np.savez_compressed(_path(name), allow_pickle=False, **arrays)


if __name__ == "__main__":
    for case in sys.argv[1:]:
        record(case)
