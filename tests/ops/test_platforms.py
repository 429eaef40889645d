"""What a GPU would run, checked on a CPU."""

import importlib.util
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks.gpu_compile import describe
from depth_motion import methods
from depth_motion.ops import conv, products, resize
from depth_motion.ops.platforms import by_platform, only_for
from depth_motion.rendering import selection
from tests.helpers import REPOSITORY, configure
from tests.ops.test_ops import assert_same_function, normal


def on_gpu(function):
    """The same function in the forms that every platform but the CPU gets."""
    return only_for("gpu", function)


def lowered(function, *arguments, platform="cuda"):
    return jax.jit(function).trace(*arguments).lower(lowering_platforms=(platform,)).as_text()


@pytest.mark.parametrize("method", ["linear", "cubic"])
@pytest.mark.parametrize("size", [(11, 40), (3, 4), (7, 1)])
@pytest.mark.parametrize("align_corners", [False, True])
def test_resizing_by_gathers_equals_the_product(method, size, align_corners):
    def resized(x):
        return resize.resize(x, size, method, align_corners)

    assert_same_function(on_gpu(resized), resized, normal(0, 2, 7, 9, 3))


def test_stretching_by_gathers_equals_the_product():
    def stretched(x):
        return resize.stretch(x, (20, 30), jnp.array([17, 23]))

    assert_same_function(on_gpu(stretched), stretched, normal(0, 2, 7, 9))


def test_selecting_all_planes_at_once_equals_one_at_a_time():
    left, shifts = normal(0, 2, 8, 12, 3), jnp.arange(-2, 3)

    def selected(planes):
        return selection.select(left, planes, shifts, 2)

    assert_same_function(on_gpu(selected), selected, planes := normal(1, 2, 5, 4, 6))
    text = lowered(jax.grad(lambda planes: jnp.square(selected(planes)).sum()), planes)
    assert not any(f"stablehlo.{name}" in text for name in ("while", "scatter"))


def test_each_platform_gets_its_own_form_wherever_the_program_is_lowered():
    def loss(x, kernel):
        return jnp.square(resize.resize(conv.conv2d(x, kernel), (20, 30))).sum()

    arguments = jax.grad(loss, (0, 1)), normal(0, 2, 8, 9, 3), normal(1, 3, 3, 3, 4)
    cuda, cpu = (lowered(*arguments, platform=name) for name in ("cuda", "cpu"))
    assert all(f"stablehlo.{name}" in cpu for name in ("while", "dot_general"))
    assert not any(f"stablehlo.{name}" in cuda for name in ("while", "dot_general", "scatter"))


def test_a_form_traced_for_one_platform_is_not_cached_for_another():
    which = jax.jit(lambda x: by_platform(x, cpu=lambda x: x + 1, default=lambda x: x + 2))
    assert [call(0) for call in (on_gpu(which), which, on_gpu(which))] == [2, 1, 2]


def test_a_fine_tuned_encoder_multiplies_only_bfloat16_and_has_no_loop_on_a_gpu():
    changes = {"model.dtype": "bfloat16", "model.encoder.layers": (1, 2)}
    method = methods.build(configure("supervised_nyu:gpu", changes))
    batch = jax.tree.map(lambda x: x[None], method.blank_example)
    params = jax.eval_shape(lambda: method.init(jax.random.key(0), 1))
    text = lowered(jax.grad(lambda p: method.loss(p, batch, None, 0.5).terms["depth"]), params)
    lines = [line for line in text.splitlines() if "stablehlo.dot_general" in line]
    assert len(lines) > 12
    assert not [line for line in lines if "xf32>" in line]
    assert "stablehlo.while" not in text


def test_both_forms_of_a_bfloat16_product_are_near_the_exact_one():
    a, b = (jnp.bfloat16(normal(seed, 2, 16, 16)) for seed in (0, 1))
    for form in (products.matmul, on_gpu(products.matmul)):
        assert form(a, b).dtype == jnp.float32
        np.testing.assert_allclose(form(a, b), np.float32(a) @ np.float32(b), 2**-8, 1e-5)


def test_a_compiled_program_is_described():
    def looped(x):
        return jax.lax.fori_loop(0, 9, lambda _, y: jnp.sort(y @ y), x)

    rows = describe(jax.jit(looped).lower(normal(0, 4, 4)).compile().as_text())
    assert (rows["products of"], rows["may be slow"]) == ("f32 1", "loops 1, sorts 1")


@pytest.mark.skipif(
    not importlib.util.find_spec("jax_cuda12_plugin"), reason="needs the extra cuda12"
)
def test_a_step_compiles_for_an_h100():
    command = [sys.executable, "-m", "benchmarks.gpu_compile", "--config=stereo_kitti"]
    assert "cuDNN fusions" in subprocess.check_output(command, cwd=REPOSITORY, text=True)
