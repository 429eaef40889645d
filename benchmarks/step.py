"""Times a config's training step and its depth prediction, on random weights and pixels.

python -m benchmarks.step --config=kitti [--config.KEY=VALUE ...]

It runs on whichever device JAX finds, needs no data and imports no data library.
"""

import argparse
import math
import resource
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from benchmarks import parse_with_config
from depth_motion import methods, runtime
from depth_motion.methods.contract import Batch, Method, Params, compute_dtype
from depth_motion.training import parallel
from depth_motion.training.step import initial_state, train_step


def seconds_per_call(call: Callable[[], Any], budget: float = 1.0) -> tuple[float, float]:
    """The time of the first call, and the median of three rounds of later ones."""

    def timed(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            result = call()
        jax.block_until_ready(result)
        return (time.perf_counter() - start) / count

    first = timed(1)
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
        inner = sum(map(count_flops, jax.extend.core.jaxprs_in_params(equation.params)))
        total += inner * equation.params.get("length", 1)
    return total


def matrix_rate(config: ConfigDict) -> float:
    """The FLOP/s of one large matrix product in the networks' dtype."""
    side = 2048 if jax.default_backend() == "cpu" else 8192
    matrix = jax.random.normal(jax.random.key(0), (side, side), compute_dtype(config.model.dtype))
    return 2 * side**3 / seconds_per_call(partial(jax.jit(jnp.matmul), matrix, matrix), 0.3)[1]


def random_batch(method: Method, size: int) -> Batch:
    """Blank examples with noise for pixels."""
    batch = jax.tree.map(lambda x: np.stack([x] * size), method.blank_example)
    rng = np.random.default_rng(0)
    return {
        k: rng.integers(256, size=x.shape, dtype=x.dtype) if x.dtype == np.uint8 else x
        for k, x in batch.items()
    }


def report_training(method: Method, config: ConfigDict) -> None:
    """Prints the cost of a step as the trainer runs it, the encoder's share included."""
    state, frozen = initial_state(method, config, num_videos=1, pretrained=False)
    devices, batch = (
        parallel.Devices(config.train.batch_size),
        random_batch(method, config.train.batch_size),
    )
    encode, update = (
        devices.encoder(method.encode, frozen),
        devices.step(partial(train_step, method, config)),
    )
    state, progress = devices.replicate(state), np.float32(0.5)
    encode_first, encode_seconds = seconds_per_call(lambda: encode(batch))
    encoded = encode(batch)

    def step() -> Any:
        nonlocal state
        state, scalars, _ = update(state, encoded, progress)
        return scalars

    step_first, step_seconds = seconds_per_call(step, 2.0)
    echo, pairs = config.data.echo, config.train.batch_size
    seconds = step_seconds + encode_seconds / echo
    flops = count_flops(jax.make_jaxpr(update)(state, encoded, progress).jaxpr) * len(
        jax.tree.leaves(encoded)[0]
    )
    flops += count_flops(jax.make_jaxpr(method.encode)(frozen, batch).jaxpr) / echo
    peak = matrix_rate(config)
    print(f"compile       {encode_first + step_first - encode_seconds - step_seconds:.1f} s")
    parts = f"update {1e3 * step_seconds:.2f} + encode {1e3 * encode_seconds:.2f} / {echo}"
    print(f"step          {1e3 * seconds:.2f} ms = {parts}")
    print(f"throughput    {pairs / seconds:.1f} pairs/s, {2 * pairs / seconds:.1f} frames/s")
    print(f"arithmetic    {flops / 1e9:.1f} GFLOP a step, {flops / seconds / 1e9:.0f} GFLOP/s")
    print(f"matrix rate   {peak / 1e9:.0f} GFLOP/s; the step gets {flops / seconds / peak:.1%}")


def report_prediction(method: Method, config: ConfigDict) -> None:
    """Prints the time for one frame that is already on the device, waiting for each result."""
    state, frozen = initial_state(method, config, num_videos=1, pretrained=False)
    params: Params = state.params | frozen
    frame = {"image": jnp.zeros((1, config.data.height, config.data.width, 3), jnp.uint8)}
    predict = jax.jit(method.predict)
    _, seconds = seconds_per_call(lambda: jax.block_until_ready(predict(params, frame)), 0.3)
    print(f"one depth map {1e3 * seconds:.2f} ms")


def main() -> None:
    """Parses the flags and prints the report."""
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--only", choices=("training", "prediction"))
    flags, config = parse_with_config(parser)
    runtime.prepare()
    jax.config.update("jax_enable_compilation_cache", False)
    method, device = methods.build(config), jax.local_devices()[0]
    size = f"{config.data.width}x{config.data.height}"
    print(f"{flags.config} at {size}, {config.train.batch_size} pairs, on {device.device_kind}")
    if flags.only != "prediction":
        report_training(method, config)
    if flags.only != "training":
        report_prediction(method, config)
    host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    peak = (device.memory_stats() or {}).get("peak_bytes_in_use", host)
    print(f"peak memory   {peak / 2**30:.2f} GiB")


if __name__ == "__main__":
    main()
