"""Compiles a config's training step for an H100 that is not there, and describes the program.

python -m benchmarks.gpu_compile --config=kitti [--devices=8] [--dump=FOLDER] [--config.KEY=VALUE]

It needs the extra `cuda12`, and no GPU. Nothing is autotuned or timed on a device.
"""

import argparse
import collections
import importlib.metadata
import re
import time
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import topologies
from ml_collections import ConfigDict

from benchmarks import as_on_gpus, parse_with_config
from depth_motion import methods
from depth_motion.training import parallel
from depth_motion.training.step import fresh_state, split_frozen, train_step

# From NVIDIA's data sheet for the SXM card, in the form of XLA's GpuTargetConfigProto.
_H100 = """
gpu_device_info {{
  cuda_compute_capability {{ major: 9 minor: 0 feature_extension: ACCELERATED_FEATURES }}
  core_count: 132  fpus_per_core: 128  clock_rate_ghz: 1.98
  threads_per_warp: 32  threads_per_block_limit: 1024  threads_per_core_limit: 2048
  block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
  registers_per_core_limit: 65536  registers_per_block_limit: 65536
  shared_memory_per_core: 233472  shared_memory_per_block: 49152
  shared_memory_per_block_optin: 232448
  l2_cache_size: 52428800  memory_bandwidth: 3350000000000  device_memory_size: 85000000000
}}
platform_name: "CUDA"
device_description_str: "NVIDIA H100"
dnn_version_info {{ major: {0[0]} minor: {0[1]} patch: {0[2]} }}
runtime_version {{ major: {1[0]} minor: {1[1]} patch: {1[2]} }}
"""
_INSTRUCTION = re.compile(
    r"^ +(?:ROOT )?%\S+ = (?P<type>.*?) (?P<op>[a-z][a-z-]*)\((?P<rest>.*)", re.M
)
_SLOW = {
    "scatters": ("scatter",),
    "loops": ("while",),
    "conditionals": ("conditional",),
    "sorts": ("sort",),
    "trips to the host": ("send", "recv", "infeed", "outfeed"),
    "all-reduces": ("all-reduce", "all-reduce-start"),
    "all-gathers": ("all-gather", "all-gather-start"),
}


def absent_h100s(count: int) -> list[Any]:
    """Devices that can be compiled for."""
    try:
        packages = "nvidia-cudnn-cu12", "nvidia-cuda-runtime-cu12"
        versions = [importlib.metadata.version(name).split(".") for name in packages]
    except importlib.metadata.PackageNotFoundError:
        raise SystemExit("error: This needs JAX's CUDA plug-in: ./install.sh cuda12") from None
    target = _H100.format(*versions)
    return topologies.get_topology_desc(
        "", "cuda", target_config=target, topology=f"1x1x{count}"
    ).devices


def lowered_programs(config: ConfigDict, among: list[Any]) -> dict[str, jax.stages.Lowered]:
    """The trainer's own programs: the update, and the frozen encoder if there is one."""
    method, train = methods.build(config), config.train
    devices = parallel.Devices(train.batch_size, train.accumulate, among)
    params, frozen = split_frozen(method, jax.eval_shape(lambda: method.init(jax.random.key(0), 1)))
    state = jax.eval_shape(partial(fresh_state, method, config), params)
    batch = devices.split(
        jax.tree.map(lambda x: np.stack([x] * train.batch_size), method.blank_example)
    )
    programs = {}
    if frozen:
        encode = devices.map_encoder(method.encode)
        programs["encoder"] = encode.lower(frozen, batch)
        batch = jax.eval_shape(jax.vmap(method.encode, (None, 0)), frozen, batch)
    update = devices.step(partial(train_step, method, config))
    return programs | {"update": update.lower(state, batch, devices.spread(parallel.Status(0.5)))}


def describe(text: str) -> dict[str, str]:
    """What an optimised program is made of."""
    instructions = list(_INSTRUCTION.finditer(text))
    ops = collections.Counter(found["op"] for found in instructions)
    types = dict(re.findall(r"(%[^\s:]+)(?: =|:) \(?(\w+)\[", text))
    calls, products = collections.Counter[str](), collections.Counter[str]()
    for found in instructions:
        target = re.search(r'custom_call_target="_*([^"]+)"', found["rest"])
        calls.update(target.groups() if target else ())
        if found["op"] in ("dot", "convolution") or (
            target and re.match("cudnn|cublas", target[1])
        ):
            products[types.get(found["rest"].split(",")[0].split()[-1], "other")] += 1
    # XLA hands convolutions to cuDNN as fusions, and generates most other products with Triton.
    calls["cuDNN fusions"] = len(re.findall(r"kind=kCustom, calls=%conv_", text))
    calls["Triton kernels"] = text.count('"kind":"__triton')
    ops["send"] += sum(count for name, count in calls.items() if "callback" in name)
    return {
        "fusions": str(ops["fusion"]),
        "library calls": _listed(calls),
        "products of": _listed(products),
        "may be slow": _listed({name: sum(ops[op] for op in own) for name, own in _SLOW.items()}),
    }


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count}" for name, count in counts.items() if count) or "none"


def main() -> None:
    """Parses the flags and prints the report."""
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--devices", type=int, default=1)
    parser.add_argument("--dump", type=Path, help="a folder for the optimised programs")
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_compilation_cache", False)
    flags, config = parse_with_config(parser, fitted=False)
    config = as_on_gpus(config, flags.devices)
    print(f"{flags.config}, in batches of {config.train.batch_size}, for {flags.devices} x H100")
    among, start = absent_h100s(flags.devices), time.perf_counter()
    programs = lowered_programs(config, among)
    print(f"tracing         {time.perf_counter() - start:.1f} s", flush=True)
    for name, lowered in programs.items():
        start, compiled = time.perf_counter(), lowered.compile()
        seconds, text, memory = (
            time.perf_counter() - start,
            compiled.as_text(),
            compiled.memory_analysis(),
        )
        assert text and memory
        kept = memory.argument_size_in_bytes + memory.output_size_in_bytes
        total = kept - memory.alias_size_in_bytes + memory.temp_size_in_bytes
        rows = {
            "compile": f"{seconds:.1f} s",
            **describe(text),
            "memory": f"{total / 1e9:.2f} GB a device",
        }
        print(
            name, *(f"  {title:<14}{value}" for title, value in rows.items()), sep="\n", flush=True
        )
        if flags.dump:
            flags.dump.mkdir(parents=True, exist_ok=True)
            (flags.dump / f"{name}.hlo").write_text(text)


if __name__ == "__main__":
    main()
