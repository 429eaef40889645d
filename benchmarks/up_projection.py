"""Times FCRN and the fusion network on one image, beside the same networks written plainly.

python -m benchmarks.up_projection --config=supervised_nyu_paper[:fcrn]

Plainly means `lax` convolutions on the upsampled maps. Both forms run on the same random weights.
"""

import argparse
from functools import partial
from unittest import mock

import jax
import numpy as np

from benchmarks import count_flops, parse_with_config, random_predictor, seconds_per_call
from depth_motion import methods
from depth_motion.methods.supervised_depth.up_projection import UpProjection
from depth_motion.ops import conv


def main() -> None:
    """Parses the flags and prints the report."""
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    flags, config = parse_with_config(parser, "supervised_nyu_paper")
    model = random_predictor(config)
    size = config.data.crop or model.size
    batch = {"image": np.random.default_rng(0).integers(256, size=(1, *size, 3), dtype=np.uint8)}
    ours = model.function.trace(model.params, batch)  # type: ignore[attr-defined]

    def widen(block: UpProjection, x: conv.Maps, kernel: conv.Kernel) -> conv.Maps:
        return conv.conv2d(block._upsample(x), kernel.astype(x.dtype))

    with (
        mock.patch.object(UpProjection, "_widen", widen),
        mock.patch.object(conv, "padded_conv", conv._lax_conv),
    ):
        plain = jax.jit(methods.build(config).predict).trace(model.params, batch)
    print(f"{flags.config} at {size[1]}x{size[0]}, on {jax.devices()[0].device_kind}")
    for name, traced in (("plain", plain), ("ours", ours)):
        _, seconds = seconds_per_call(partial(traced.lower().compile(), model.params, batch))
        print(f"{name:<6}{1e3 * seconds:8.1f} ms{count_flops(traced.jaxpr.jaxpr) / 1e9:8.1f} GFLOP")


if __name__ == "__main__":
    main()
