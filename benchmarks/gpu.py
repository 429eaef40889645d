"""Measures every GPU figure of docs/benchmarks.md, in one process and at most eight minutes.

python -m benchmarks.gpu [--output=gpu.md]

Run it alone on the card, under default flags. It uses random weights and imports no data library,
so it also runs uninstalled, on Python 3.12 with JAX 0.11.2, Flax, OpenCV and ml-collections. Each
row is printed and saved as it arrives. With no GPU, it rehearses on tiny models.
"""

import argparse
import dataclasses
import itertools
import os
import re
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from ml_collections import ConfigDict

from benchmarks import as_on_gpus, conversion, random_predictor, seconds_per_call, step
from depth_motion import methods, runtime, settings, threads
from depth_motion.data.prepared import Frames
from depth_motion.geometry import cameras
from depth_motion.io import files, images
from depth_motion.methods.contract import Params
from depth_motion.training.starting import initial_params

_LIMIT_SECONDS = 470.0
_DEPTH_TOLERANCE, _LEAST_COSINE = 0.02, 0.95
_AS_MONODEPTH2 = {"train.batch_size": 6}  # Twelve frames.
_TINY = {
    "data.height": 32, "data.width": 64, "model.width": 4, "model.fine_width": 4,
    "model.motion_width": 1, "model.encoder.layers": (1,), "model.object_motion": False,
    "loss.scales": (2,), "train.batch_size": 1,
}  # fmt: skip


def on_gpu() -> bool:
    """Otherwise this is a rehearsal."""
    return jax.default_backend() != "cpu"


def configured(name: str, changes: dict[str, Any] | None = None) -> ConfigDict:
    """At the size for one GPU."""
    config = as_on_gpus(settings.get_config(name), 1)
    config, values = settings.override(config, changes or {}), settings.flatten(config)
    tiny = _TINY | {"model.encoder.width": 64 if "model.encoder.kind" in values else 2}
    return settings.override(
        config, {k: x for k, x in tiny.items() if k in values and not on_gpu()}
    )


def smooth_noise(height: int, width: int, seed: int = 0) -> images.Rgb:
    """It compresses about as a photograph does."""
    coarse = (height // 4, width // 4, 3)
    return cv2.resize(
        np.random.default_rng(seed).integers(256, size=coarse, dtype="u1"), (width, height)
    )


def one_frame() -> str:
    """The target is 1 ms."""
    config = configured("kitti", {"data.width": 480})
    return f"{1e3 * step.seconds_a_frame(config):.2f} ms"


def training(name: str, changes: dict[str, Any] | None = None) -> str:
    """With batches that are on the device already."""
    trainer = step.Trainer(config := configured(name, changes))
    compiling, seconds = seconds_per_call(trainer.update, 2.0)
    batch = f"a batch of {config.train.batch_size}"
    return f"{1e3 * seconds:.1f} ms for {batch}, after {compiling:.0f} s of compilation"


def input_wait() -> str:
    """Examples are decoded, measured and augmented as at the start on KITTI, but not by Grain."""
    trainer = step.Trainer(config := configured("kitti", _AS_MONODEPTH2))
    size = config.data.height, config.data.width
    strip = smooth_noise(size[0], size[1] + 32)
    stored = [images.encode(strip[:, x : x + size[1]]) for x in range(0, 32, 2)]

    def decode(number: int) -> dict[str, Any]:
        camera = cameras.guess_intrinsics(size)
        return {"intrinsics": camera, "image": images.decode(stored[abs(number % 30 - 15)])}

    frames = dataclasses.replace(Frames.of([{}] * 40_000), records=range(40_000), decode=decode)
    examples: Any = trainer.method.examples(frames)

    def batch(number: int) -> Any:
        rng = np.random.default_rng(number)
        drawn = rng.integers(len(examples), size=config.train.batch_size)
        own = [examples(index, rng, number * len(drawn)) for index in drawn]
        return jax.tree.map(lambda *values: np.stack(values), *own)

    batches = threads.in_parallel(batch, itertools.count(), most=8)
    pending = jax.block_until_ready(trainer.update(next(batches)))
    waited, start = 0.0, time.perf_counter()
    while (before := time.perf_counter()) < start + 5:
        fresh = next(batches)
        waited += time.perf_counter() - before
        earlier, pending = pending, trainer.update(fresh)
        jax.device_get(earlier)  # One step late, as the trainer reads them.
    return f"{waited / (before - start):.1%}, with {threads.count(8)} threads"


def stereo_pair() -> str:
    """From and to the host's memory."""
    model = random_predictor(configured("stereo_kitti", {"stereo.disparities": 128}))
    left = smooth_noise(*(375, 1242) if on_gpu() else (32, 256))
    call = partial(model.disparity, left, np.roll(left, -20, 1), check=False)
    return f"{1e3 * seconds_per_call(call)[1]:.1f} ms"


def converted() -> str:
    """The network and the rendering, with no video codec."""
    model = random_predictor(configured("view_synthesis_kitti"))
    return f"{conversion.rate_in_memory(model, smooth_noise(1080, 1920)):.1f} frames/s"


def in_both_dtypes(compute: Callable[[Any, Params, Any], Any]) -> list[np.ndarray]:
    """A function of the method, its parameters and a batch, in bfloat16 and in float32."""
    configs = [configured("kitti", {"model.dtype": name}) for name in ("bfloat16", "float32")]
    narrow, exact = map(methods.build, configs)
    rng = np.random.default_rng(0)
    # Layers that start at zero would hide all that comes before them.
    params = jax.device_get(initial_params(exact, 0, 1))
    params = jax.tree.map(
        lambda x: x if x.any() else np.float32(rng.normal(0, 0.05, x.shape)), params
    )
    batch = step.random_batch(exact, 1)
    results = [jax.jit(partial(compute, narrow))(params, batch)]
    # Full precision takes minutes to autotune on a GPU, and this checks the GPU's forms too.
    with jax.default_device(jax.devices("cpu")[0]):
        results.append(jax.jit(partial(compute, exact))(params, batch))
    return [np.asarray(ravel_pytree(result)[0], float) for result in results]


def depth_in_bfloat16() -> str:
    """Against float32 on the CPU."""
    narrow, exact = in_both_dtypes(lambda m, p, batch: m.predict(p, {"image": batch["pair"][0]}))
    error = np.abs(narrow / exact - 1).mean()
    return _checked(f"differs by {error:.2%}", error < _DEPTH_TOLERANCE)


def gradient_in_bfloat16() -> str:
    """Likewise."""
    narrow, exact = in_both_dtypes(
        lambda m, p, batch: jax.grad(lambda p: sum(m.loss(p, batch, None, 0.1).terms.values()))(p)
    )
    cosine = narrow @ exact / np.linalg.norm(narrow) / np.linalg.norm(exact)
    return _checked(f"cosine {cosine:.4f}", cosine > _LEAST_COSINE)


def _checked(figure: str, is_sound: bool) -> str:
    if not is_sound:
        raise ArithmeticError(figure)
    return figure


# The most wanted come first, in case time runs out.
FIGURES: dict[str, Callable[[], str]] = {
    "Depth of one 480x192 frame": one_frame,
    "Depth in bfloat16, against float32": depth_in_bfloat16,
    "`kitti:gpu`, a step on twelve 640x192 frames": partial(training, "kitti", _AS_MONODEPTH2),
    "The share of time spent waiting for input": input_wait,
    "One KITTI stereo pair, 128 disparities": stereo_pair,
    "1080p conversion, in memory": converted,
    "`kitti_paper`, a step": partial(training, "kitti_paper"),
    "`stereo_kitti:gpu`, a step": partial(training, "stereo_kitti"),
    "`view_synthesis_kitti:gpu`, a step": partial(training, "view_synthesis_kitti"),
    "`supervised_nyu:gpu`, a step": partial(training, "supervised_nyu"),
    "The gradient in bfloat16, against float32": gradient_in_bfloat16,
}


def main() -> None:
    """Parses the flags and fills the table."""
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--output", type=Path, default=Path("out/gpu.md"))
    parser.add_argument("--only", default="", help="a regular expression for the rows' names")
    flags = parser.parse_args()

    def give_up() -> None:  # A compilation cannot be interrupted in any other way.
        print(f"Out of time. {flags.output} has the rows so far; --only runs others.", flush=True)
        os._exit(1)

    deadline = threading.Timer(_LIMIT_SECONDS, give_up)
    deadline.daemon = True
    deadline.start()
    # GPU images often ship Python 3.12, where this is all that the benchmark would miss.
    vars(os).setdefault("process_cpu_count", os.cpu_count)
    runtime.prepare()
    flags.output.parent.mkdir(parents=True, exist_ok=True)
    device = jax.devices()[0].device_kind if on_gpu() else "A rehearsal: tiny models on a CPU"
    heading = f"| | {device}, JAX {jax.__version__} |\n|---|---|"
    rows = dict.fromkeys(FIGURES, "not measured")
    print(heading, flush=True)
    # A cache of this run's own, so that no compilation is repeated and none is from before.
    with tempfile.TemporaryDirectory() as cache:
        jax.config.update("jax_compilation_cache_dir", cache)
        for name in filter(re.compile(flags.only).search, FIGURES):
            try:
                rows[name] = FIGURES[name]()
            except Exception as error:  # The other rows are still worth the card's time.
                traceback.print_exc()
                rows[name] = "FAILED: " + str(error).partition("\n")[0][:200]
            print(f"| {name} | {rows[name]} |", flush=True)
            with files.replacing(flags.output) as path:
                path.write_text(
                    "\n".join([heading, *(f"| {k} | {v} |" for k, v in rows.items()), ""])
                )
    raise SystemExit(any(row.startswith("FAILED") for row in rows.values()))


if __name__ == "__main__":
    main()
