import h5py
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.io
from jax import lax

from depth_motion import UserError, methods
from depth_motion.backbones.layers import Affine
from depth_motion.data import datasets, stills
from depth_motion.data.prepared import Frames
from depth_motion.methods.contract import BATCH_AXIS
from depth_motion.methods.supervised_depth import common, up_projection
from depth_motion.methods.supervised_depth.up_projection import FOLDED, UpProjection
from depth_motion.methods.view_synthesis.deep3d import bilinear_kernel
from depth_motion.ops import conv
from depth_motion.ops.resize import resize
from tests import helpers
from tests.helpers import configure, save

LAYOUT = ("NHWC", "HWIO", "NHWC")
PICTURE = np.random.default_rng(0).integers(256, size=(12, 16, 3), dtype=np.uint8)
DEPTH = np.float32(np.arange(12 * 16).reshape(12, 16) / 100 + 1)


def read_all(name, root, split="train", **settings):
    source, request = datasets.make_request(
        {"name": name, "root": str(root), **settings}, split, ("depth",)
    )
    return [read() for shot in source.shots(request, root) for read in shot.readers]


@pytest.mark.parametrize("size", [(1, 2), (6, 7)])
def test_fast_up_projection_equals_unpooling_and_a_5x5_convolution(size):
    rng = np.random.default_rng(0)
    x, kernel = rng.normal(size=(2, *size, 3)), rng.normal(size=(5, 5, 3, 4))
    zeros = np.zeros((2, 2 * size[0], 2 * size[1], 3))
    zeros[:, ::2, ::2] = x
    np.testing.assert_allclose(up_projection.unpool(jnp.asarray(x)), zeros, rtol=1e-6)
    expected = lax.conv_general_dilated(zeros, kernel, (1, 1), "SAME", dimension_numbers=LAYOUT)
    actual = up_projection.phase_conv(
        jnp.asarray(x), up_projection.unpool_phases(jnp.asarray(kernel))
    )
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_folding_the_subpixel_convolution_changes_nothing():
    block, x = (
        UpProjection(4, "extra_skip", "subpixel", Affine),
        jax.random.normal(jax.random.key(0), (1, 6, 5, 8)),
    )
    variables = jax.jit(lambda: block.init(jax.random.key(1), x, mutable="params"))()
    phases = variables["params"]["subpixel"].reshape(8, 4, 8)
    assert (phases == phases[:, :1]).all()
    variables["params"]["subpixel"] = jax.random.normal(jax.random.key(2), (1, 1, 8, 32))
    folded, kernels = jax.jit(lambda: block.apply(variables, x, mutable=FOLDED))()
    assert len(kernels[FOLDED]["kernels"]) == 4
    np.testing.assert_allclose(folded, jax.jit(block.apply)(variables, x), atol=1e-4)


@pytest.mark.parametrize("factor", [2, 8])
def test_a_bilinear_transposed_convolution_interpolates(factor):
    x = jax.random.normal(jax.random.key(0), (1, 5, 4, 2))
    large = conv.conv_transpose2d(x, bilinear_kernel(factor, 2), factor, factor // 2)
    inner = np.s_[:, factor:-factor, factor:-factor]
    np.testing.assert_allclose(large[inner], resize(x, (5 * factor, 4 * factor))[inner], atol=1e-5)


def test_a_dilated_convolution_and_its_gradients():
    x, kernel = (
        jax.random.normal(jax.random.key(0), shape) for shape in ((2, 9, 8, 3), (3, 3, 3, 2))
    )

    def plain(x, kernel):
        return lax.conv_general_dilated(x, kernel, (1, 1), "SAME", None, (2, 2), LAYOUT)

    def outcome(function):
        return jax.jit(jax.value_and_grad(lambda *a: jnp.sin(function(*a)).sum(), (0, 1)))(
            x, kernel
        )

    fast = outcome(lambda x, kernel: conv.conv2d(x, kernel, dilation=2))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-3), fast, outcome(plain))


def test_the_losses_by_hand():
    error, known = jnp.array([[[1.0, -5.0, 99.0]]]), jnp.array([[[True, True, False]]])
    assert common.l1(error, known) == 3
    assert common.reverse_huber(error, known, 1.0) == (1 + 13) / 2


@pytest.mark.parametrize("kind", ["l1", "reverse_huber", "log"])
def test_unknown_truth_gives_no_gradient_and_relative_truth_has_no_scale(kind):
    config = configure("supervised_folder", {"loss.kind": kind, "data.relative": True})

    def total(output, depth):
        loss = common.loss(config, {"image": PICTURE[None], "depth": depth[None]}, output[None])
        return sum(loss.terms.values())

    outcome = jax.jit(jax.vmap(jax.value_and_grad(total), axis_name=BATCH_AXIS))
    values, gradients = outcome(
        np.array([0 * DEPTH, DEPTH, DEPTH]), np.array([0 * DEPTH, np.nan * DEPTH, 7 * DEPTH])
    )
    np.testing.assert_allclose(values, 0, atol=1e-5)
    assert np.isfinite(gradients).all()
    assert not gradients[:2].any()


def test_augmentation_keeps_image_and_depth_together_and_invents_no_depth():
    depth = np.float32(
        np.kron(np.random.default_rng(0).integers(2, size=(4, 4)), np.ones((16, 16))) * 5 + 5
    )
    frames = Frames.of([{"image": np.dstack([np.uint8(20 * depth)] * 3), "depth": depth}])
    examples = stills.Stills(
        frames, stills.StillSpec((64, 64), "depth", (60, 60), (2, 2), zoom=1.5, rotation=5)
    )
    nearest = []
    for seed in range(8):
        example = examples(0, np.random.default_rng(seed))
        near, far = np.unique(example["depth"])[-2:]
        assert set(example["depth"].ravel()) <= {0, near, far}
        assert far == pytest.approx(2 * near)
        assert np.mean((example["image"][..., 0] > 150) == (example["depth"] == far)) > 0.95
        nearest.append(near)
    assert 5 / 1.5 <= min(nearest) < 4.5 and max(nearest) <= 5


@pytest.mark.parametrize(
    ("image", "depth"),
    [
        ("7.jpg", "7.png"),
        ("7.png", "7_depth.npy"),
        ("rgb/7.png", "depth/7.png"),
        ("a/rgb_7.jpg", "a/sync_depth_7.png"),
        ("frames/frame-7.color.jpg", "truth/frame-7.depth.png"),
    ],
)
def test_a_folder_pairs_its_files(tmp_path, image, depth):
    millimetres = np.uint16(np.rint(1000 * DEPTH))
    millimetres[0, :2] = 0, 65535
    save(tmp_path / image, PICTURE)
    np.save(tmp_path / depth, millimetres) if depth.endswith("npy") else save(
        tmp_path / depth, millimetres
    )
    (frame,) = read_all("depth_pairs", tmp_path, depth_unit="millimetres")
    np.testing.assert_allclose(frame["depth"].ravel(), [0, 0, *DEPTH.ravel()[2:]], rtol=1e-5)
    assert read_all("depth_pairs", tmp_path, relative=True)[0]["depth"].max() == 1


@pytest.mark.parametrize(
    ("values", "unit", "message"),
    [
        (2000, "metres", r"7\.png would be 2e\+03 m"),
        (2, "1/256", r"7\.png would be 0\.0078"),
        (0, "mm", r"7\.png has no pixel of valid depth"),
        (2000, "", "depth_unit is ''"),
    ],
)
def test_implausible_or_empty_depth_is_named(tmp_path, values, unit, message):
    save(tmp_path / "7.jpg", PICTURE)
    save(tmp_path / "7.png", np.full((12, 16), values, np.uint16))
    with pytest.raises(UserError, match=message):
        read_all("depth_pairs", tmp_path, depth_unit=unit)


def test_a_test_folder_is_never_trained_on(tmp_path):
    for name in ("train/1", "train/2", "test/3"):
        save(tmp_path / f"{name}.jpg", PICTURE)
        save(tmp_path / f"{name}.png", PICTURE[..., 0])
    for held_out, counts in (("", [2, 1]), ("2", [1, 2])):
        settings = {"relative": True, "held_out": held_out}
        assert [
            len(read_all("depth_pairs", tmp_path, s, **settings)) for s in ("train", "test")
        ] == counts


def test_the_three_layouts_of_nyu_agree(tmp_path):
    for split in ("train/kitchen_1", "train/kitchen_2", "val/official"):
        (tmp_path / "h5" / split).mkdir(parents=True)
        with h5py.File(tmp_path / "h5" / split / "00001.h5", "w") as file:
            file["rgb"], file["depth"] = PICTURE.transpose(2, 0, 1), DEPTH
    for split in ("sync/kitchen_1", "sync/kitchen_2", "official_splits/test/kitchen"):
        save(tmp_path / "bts" / split / "rgb_00000.png", PICTURE)
        save(tmp_path / "bts" / split / "sync_depth_00000.png", np.uint16(np.rint(1000 * DEPTH)))
    (tmp_path / "mat").mkdir()
    with h5py.File(tmp_path / "mat/nyu_depth_v2_labeled.mat", "w") as file:
        file["images"], file["depths"] = [PICTURE.T] * 3, [DEPTH.T] * 3
        names = [file.create_dataset(x, data=np.uint16([[ord(x)]])).ref for x in "abc"]
        file.create_dataset("scenes", data=[names], dtype=h5py.ref_dtype)
    scipy.io.savemat(tmp_path / "mat/splits.mat", {"trainNdxs": [[1], [3]], "testNdxs": [[2]]})
    for layout in ("h5", "bts", "mat"):
        counts = [
            len(read_all("nyu", tmp_path / layout, split, validation=0.5))
            for split in ("train", "val")
        ]
        (frame,) = read_all("nyu", tmp_path / layout, "test")
        assert counts == [1, 1]
        np.testing.assert_array_equal(frame["image"], PICTURE)
        np.testing.assert_allclose(frame["depth"], DEPTH, rtol=1e-5)


def test_scoring_and_training_keep_back_the_same_drives(tmp_path):
    for drive in (1, 5, 11):
        folder = helpers.write_kitti(tmp_path, drive, count=1)
    (folder / "velodyne_points/data/0000000000.bin").unlink()
    data = {"name": "kitti_raw", "root": str(tmp_path), "validation": 0.5}
    requests = (
        datasets.make_request(data, "train", ("depth",)),
        datasets.make_request(data, "val", truth="lidar"),
    )
    drives = [
        {shot.name[17:21] for shot in source.shots(request, tmp_path)}
        for source, request in requests
    ]
    assert drives == [{"0001"}, {"0005"}]


def test_kitti_projects_its_lidar_into_both_cameras(tmp_path):
    helpers.write_kitti(tmp_path, count=2)
    # The point is at (2, 1, 10) for the left camera. Only scoring has the Eigen protocol's quirks.
    left, right = (frame["depth"] for frame in read_all("kitti_raw", tmp_path))
    assert (left[42, 116], left.sum(), right[42, 111], right.sum()) == (10, 10, 10, 10)


def test_the_papers_network_has_the_published_sizes():
    method = methods.build(configure("supervised_nyu_paper"))
    params = jax.eval_shape(lambda: method.init(jax.random.key(0), 1))
    assert sum(x.size for x in jax.tree.leaves(params["encoder"])) == 42_500_160  # ResNet-101's.
    assert {name for name in params if name.startswith(("adjust", "fuse"))} == {
        "adjust1",
        "adjust2",
        "fuse2",
        "fuse3",
    }
    batch = {"image": jnp.zeros((1, 228, 304, 3), jnp.uint8)}
    assert jax.eval_shape(method.predict, params, batch)["depth"].shape == (1, 128, 160)
