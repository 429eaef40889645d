"""Speed and memory measurements. docs/benchmarks.md holds their results."""

import argparse
import math
import resource
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.extend
from ml_collections import ConfigDict

from depth_motion import methods, runtime, settings
from depth_motion.cli import arguments, process
from depth_motion.inference.loading import from_checkpoint
from depth_motion.methods.contract import Method
from depth_motion.tasks.predictor import Predictor
from depth_motion.training.starting import fitted_to_devices, initial_params


def parse_with_config(
    parser: argparse.ArgumentParser, default: str = "kitti", fitted: bool = True
) -> tuple[argparse.Namespace, ConfigDict]:
    """Parses a benchmark's flags, with --config and its overrides as run_train.py takes them."""
    parser.add_argument("--config", default=default)
    overrides, own = arguments.split_overrides(sys.argv[1:])
    flags = parser.parse_args(own)
    process.set_up()
    runtime.prepare()
    config = settings.override(settings.get_config(flags.config), overrides)
    return flags, fitted_to_devices(config) if fitted else config


def as_on_gpus(config: ConfigDict, count: int) -> ConfigDict:
    """With what the config leaves to the devices decided as they would."""
    values, chosen = settings.flatten(config), {"size": "gpu", "model.dtype": "bfloat16"}
    changes = {key: value for key, value in chosen.items() if values[key] == "auto"}
    return settings.override(config, changes | {"num_devices": count})


def random_predictor(config: ConfigDict) -> Predictor:
    """The config's model before any training."""
    model = methods.build_model(config)
    params = initial_params(model, config.seed, 1) if isinstance(model, Method) else {}
    return from_checkpoint({"config": config.to_dict(), "step": 0, "videos": []}, params, {})


def peak_memory() -> float:
    """In GiB: the accelerator's, or else the process's."""
    host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use", host) / 2**30


def seconds_per_call(call: Callable[[], Any], budget: float = 1.0) -> tuple[float, float]:
    """The time of the first call, and the median of three rounds of later ones, if budgeted."""

    def timed(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            result = call()
        jax.block_until_ready(result)
        return (time.perf_counter() - start) / count

    first = timed(1)
    if not budget:
        return first, first
    count = math.ceil(budget / timed(1))
    return first, statistics.median(timed(count) for _ in range(3))


def count_flops(jaxpr: jax.extend.core.Jaxpr) -> float:
    """Multiplications and additions in products and convolutions, counting every loop's turn."""
    total = 0.0
    for equation in jaxpr.eqns:
        shapes: list[Any] = [getattr(variable.aval, "shape", ()) for variable in equation.invars]
        outputs = sum(math.prod(getattr(v.aval, "shape", ())) for v in equation.outvars)
        if equation.primitive.name == "dot_general":
            (contracted, _), _ = equation.params["dimension_numbers"]
            total += 2 * outputs * math.prod(shapes[0][axis] for axis in contracted)
        elif equation.primitive.name == "conv_general_dilated":
            features = shapes[1][equation.params["dimension_numbers"].rhs_spec[0]]
            holes = math.prod(equation.params["lhs_dilation"])
            total += 2 * outputs * math.prod(shapes[1]) / features / holes
        inner = [count_flops(own) for own in jax.extend.core.jaxprs_in_params(equation.params)]
        if equation.primitive.name == "cond":  # Each platform has a branch; the last is plain.
            inner = inner[-1:]
        total += sum(inner) * equation.params.get("length", 1)
    return total
