"""Times a config's training step and its prediction, on random weights and pixels.

python -m benchmarks.step --config=kitti [--config.KEY=VALUE ...]

It runs on whichever device JAX finds, needs no data and imports no data library.
"""

import argparse
import functools
from functools import partial
from typing import Any

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from benchmarks import (
    count_flops,
    parse_with_config,
    peak_memory,
    random_predictor,
    seconds_per_call,
)
from depth_motion import methods
from depth_motion.backbones.layers import compute_dtype
from depth_motion.methods.contract import Batch, Method
from depth_motion.training import parallel
from depth_motion.training.starting import initial_params
from depth_motion.training.step import fresh_state, split_frozen, train_step


def matrix_rate(config: ConfigDict) -> float:
    """The FLOP/s of one large matrix product in the networks' dtype."""
    side = 2048 if jax.default_backend() == "cpu" else 8192
    matrix = jax.random.normal(jax.random.key(0), (side, side), compute_dtype(config.model.dtype))
    product = jax.jit(partial(jnp.matmul, preferred_element_type=jnp.float32))
    return 2 * side**3 / seconds_per_call(partial(product, matrix, matrix), 0.3)[1]


def random_batch(method: Method, size: int) -> Batch:
    """Blank examples with noise for pixels."""
    batch = jax.tree.map(lambda x: np.stack([x] * size), method.blank_example)
    rng = np.random.default_rng(0)
    return {
        k: rng.integers(256, size=x.shape, dtype=x.dtype) if x.dtype == np.uint8 else x
        for k, x in batch.items()
    }


class Trainer:
    """The trainer's own programs, on random weights and one random batch."""

    def __init__(self, config: ConfigDict) -> None:
        self.method = method = methods.build(config)
        params, self.frozen = split_frozen(method, initial_params(method, config.seed, 1))
        devices = parallel.Devices(config.train.batch_size, config.train.accumulate)
        self.state = devices.replicate(jax.jit(partial(fresh_state, method, config))(params))
        self.encode = devices.encoder(method.encode, self.frozen)
        self.program = devices.step(partial(train_step, method, config))
        self.batch = random_batch(method, config.train.batch_size)
        self.status = devices.spread(parallel.Status(0.5))

    @functools.cached_property
    def encoded(self) -> parallel.Sharded:
        return self.encode(self.batch)

    def update(self, batch: Batch | None = None) -> Any:
        """Takes a step, by default on the batch that is encoded already, and gives its scalars."""
        encoded = self.encoded if batch is None else self.encode(batch)
        self.state, scalars, *_ = self.program(self.state, encoded, self.status)
        return scalars


def report_training(config: ConfigDict) -> None:
    """Prints the cost of a step as the trainer runs it, the encoder's share included."""
    trainer = Trainer(config)
    encode_first, encode_seconds = seconds_per_call(lambda: trainer.encode(trainer.batch))
    encoded = jax.block_until_ready(trainer.encoded)
    step_first, _ = seconds_per_call(trainer.update, 0)
    _, step_seconds = seconds_per_call(trainer.update, 2.0)
    echo = config.data.echo
    seconds = step_seconds + encode_seconds / echo
    device_count = len(jax.tree.leaves(encoded)[0])
    update = jax.make_jaxpr(trainer.program)(trainer.state, encoded, trainer.status)
    encode = jax.make_jaxpr(trainer.method.encode)(trainer.frozen, trainer.batch)
    flops = device_count * count_flops(update.jaxpr) + count_flops(encode.jaxpr) / echo
    peak = matrix_rate(config)
    print(f"compile       {encode_first + step_first - encode_seconds - step_seconds:.1f} s")
    parts = f"update {1e3 * step_seconds:.2f} + encode {1e3 * encode_seconds:.2f} / {echo}"
    print(f"step          {1e3 * seconds:.2f} ms = {parts}")
    print(f"throughput    {config.train.batch_size / seconds:.1f} examples/s")
    print(f"arithmetic    {flops / 1e9:.1f} GFLOP a step, {flops / seconds / 1e9:.0f} GFLOP/s")
    print(f"matrix rate   {peak / 1e9:.0f} GFLOP/s; the step gets {flops / seconds / peak:.1%}")


def seconds_a_frame(config: ConfigDict) -> float:
    """The time for one frame that is already on the device, waiting for each result."""
    model = random_predictor(config)
    frame: Batch = {"image": jnp.zeros((1, *model.size, 3), jnp.uint8)}
    _, seconds = seconds_per_call(
        lambda: jax.block_until_ready(model.function(model.params, frame)), 0.3
    )
    return seconds


def main() -> None:
    """Parses the flags and prints the report."""
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--only", choices=("training", "prediction"))
    flags, config = parse_with_config(parser)
    jax.config.update("jax_enable_compilation_cache", False)
    method, device = methods.build(config), jax.local_devices()[0]
    print(f"{flags.config}, in batches of {config.train.batch_size}, on {device.device_kind}")
    if flags.only != "prediction":
        report_training(config)
    if flags.only != "training" and method.task != "disparity":  # benchmarks.stereo times those.
        print(f"one frame     {1e3 * seconds_a_frame(config):.2f} ms")
    print(f"peak memory   {peak_memory():.2f} GiB")


if __name__ == "__main__":
    main()
