"""A predictor with its weights and its preprocessing, as a program that `jax.export` loads."""

from pathlib import Path

import jax
import numpy as np

from depth_motion.errors import UserError
from depth_motion.io import images, records
from depth_motion.ops.resize import Size
from depth_motion.tasks import TASKS
from depth_motion.tasks.predictor import Predictor


def export(predictor: Predictor, output: Path, size: Size | None = None) -> list[Path]:
    """Writes NAME.jax for each thing that the model predicts from images of `size`, and a JSON."""
    task = TASKS[predictor.task]
    if not size and task.takes_pairs:
        raise UserError("A matcher has no size of its own. Give --size, such as 1242x375.")
    size = size or predictor.size
    images.check_size(size[0], size[1], output)
    programs, plain = task.programs(predictor), np.full((*size, 3), 128, np.uint8)
    paths = {name: (output / f"{name}.json", output / f"{name}.jax") for name in programs}
    for own in paths.values():
        records.refuse_foreign(own, own[:1])
    for name, (function, pictures, shapes) in programs.items():
        inputs = dict.fromkeys(pictures, jax.ShapeDtypeStruct(plain.shape, plain.dtype))
        inputs |= {key: jax.ShapeDtypeStruct(shape, np.float32) for key, shape in shapes.items()}
        exported = jax.export.export(jax.jit(function), platforms=("cpu", "cuda"))(*inputs.values())
        outputs = jax.tree.unflatten(exported.out_tree, exported.out_avals)
        with records.publishing(paths[name][0], predictor.origin) as (folder, facts):
            (folder / f"{name}.jax").write_bytes(exported.serialize())
            facts |= predictor.about()
            if "intrinsics" not in inputs:
                facts["units"] = predictor.units_of(plain)
            for side, arrays in (("inputs", inputs), ("outputs", outputs)):
                facts[side] = {
                    k: {"shape": x.shape, "dtype": str(x.dtype)} for k, x in arrays.items()
                }
    return [program for _, program in paths.values()]
