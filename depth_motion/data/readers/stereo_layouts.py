"""The published stereo datasets, as a table of layouts and decoders. `stereo_sets` reads them."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from depth_motion.errors import UserError
from depth_motion.io import disparity as formats
from depth_motion.io import images
from depth_motion.io.disparity import Disparity

Visible = Bool[np.ndarray, "h w"]


@dataclasses.dataclass(frozen=True)
class Layout:
    """`left` matches the end of a path, and its groups fill the templates of the other files.

    The group `scene` names what is held out together; `test` marks a published test folder.
    """

    left: str
    right: str
    truth: str
    decode: Callable[[Path], Disparity]
    masks: tuple[str, ...] = ()  # What `visible` reads, where they all exist.
    visible: Callable[..., Visible] | None = None  # From the disparity and those files.
    with_occlusions: str = ""  # Another file of truth that includes them.
    other_lights: tuple[str, ...] = ()  # The right view under another exposure, lighting, both.
    foreground: str = ""  # A map of the objects that are scored apart, if it exists.

    def is_official(self, masks: Sequence[Path]) -> bool:
        """Whether a benchmark has said which pixels are not occluded, with the masks found."""
        return bool(self.with_occlusions or (masks and self.visible is _is_white))


class StereoSet(NamedTuple):
    """A dataset, whose files follow the first of its layouts that fits."""

    site: str
    example: str  # Of a left image's path.
    usually_held_out: str  # Beside any published test folder.
    layouts: Sequence[Layout]
    has_sizes: bool = False  # Whether its scenes come in several sizes and variants.


def _is_white(_: Disparity, mask: Path) -> Visible:
    return images.read_image(mask)[..., 0] == 255


def _are_black(_: Disparity, *masks: Path) -> Visible:
    return ~np.any([images.read_image(mask) for mask in masks], (0, -1))


def _agrees_with(decode: Callable[[Path], Disparity]) -> Callable[[Disparity, Path], Visible]:
    """Visibility from the right view's truth."""

    def visible(left: Disparity, path: Path) -> Visible:
        right = decode(path)
        if right.shape != left.shape:
            raise UserError(f"{path} differs in size from the left view's disparity.")
        columns = np.rint(np.arange(left.shape[1]) - np.nan_to_num(left)).astype(int).clip(0)
        return ~(np.abs(np.take_along_axis(right, columns, 1) - left) > 1)

    return visible


def _by_width(full_width: int) -> Callable[[Path], Disparity]:
    """Shrunk Middlebury scenes keep the disparities of the full size."""

    def decode(path: Path) -> Disparity:
        values = formats.read_8_bits(path, 1)
        return values / max(round(full_width / values.shape[1]), 1)

    return decode


def _old_middlebury(
    left: str, right: str, truth: str, other: str, decode: Callable[[Path], Disparity], *lights: str
) -> Layout:
    return Layout(left, right, truth, decode, (other,), _agrees_with(decode), other_lights=lights)


def _kitti(left: str, right: str, suffix: str) -> Layout:
    return Layout(
        rf"{left}/(?P<scene>\d+)_10\.(?P<ext>png|jpg)",
        right + "/{scene}_10.{ext}",
        f"disp_noc{suffix}/{{scene}}_10.png",
        functools.partial(formats.read_16_bits, divisor=256),
        with_occlusions=f"disp_occ{suffix}/{{scene}}_10.png",
        foreground="obj_map/{scene}_10.png",
    )


def _scene_flow(path: str) -> Layout:
    return Layout(
        rf"frames_(?P<kind>clean|final)pass/(?P<path>{path})/left/(?P<frame>\d+)\.(?P<ext>png|webp)",
        "frames_{kind}pass/{path}/right/{frame}.{ext}",
        "disparity/{path}/left/{frame}.pfm",
        formats.read_pfm,
        ("disparity/{path}/right/{frame}.pfm",),
        _agrees_with(formats.read_pfm),
    )


_EIGHTHS = functools.partial(formats.read_8_bits, divisor=8)
_MIDDLEBURY = (
    # 2003, in its three sizes.
    _old_middlebury(
        r"(?P<scene>(?:cones|teddy)[^/]*)/im2\.(?P<ext>png|ppm)", "{scene}/im6.{ext}",
        "{scene}/disp2.p[ng][gm]", "{scene}/disp6.p[ng][gm]", _by_width(1800),
    ),
    # 2001.
    _old_middlebury(
        r"(?P<scene>[^/]+)/im2\.(?P<ext>png|ppm)", "{scene}/im6.{ext}",
        "{scene}/disp2.p[ng][gm]", "{scene}/disp6.p[ng][gm]", _EIGHTHS,
    ),
    _old_middlebury(
        r"(?P<scene>[^/]+)/im0\.pgm", "{scene}/im1.pgm", "{scene}/disp0.pgm", "{scene}/disp1.pgm",
        _EIGHTHS,
    ),
    Layout(
        r"(?P<scene>[^/]+)/scene1\.row3\.col3\.ppm", "{scene}/scene1.row3.col4.ppm",
        "{scene}/truedisp.row3.col3.pgm", functools.partial(formats.read_8_bits, divisor=16),
    ),
    # 2005 and 2006, with every lighting or with one.
    _old_middlebury(
        r"(?P<scene>[^/]+)/Illum1/Exp1/view1\.png", "{scene}/Illum1/Exp1/view5.png",
        "{scene}/disp1.png", "{scene}/disp5.png", _by_width(1330),
        "{scene}/Illum1/Exp[02]/view5.png", "{scene}/Illum[23]/Exp1/view5.png",
        "{scene}/Illum[23]/Exp[02]/view5.png",
    ),
    _old_middlebury(
        r"(?P<scene>(?!Exp\d/)[^/]+)/view1\.png", "{scene}/view5.png", "{scene}/disp1.png",
        "{scene}/disp5.png", _by_width(1330),
    ),
    # 2014, 2021 and the evaluation kit.
    Layout(
        r"(?P<scene>[^/]+)/im0\.png", "{scene}/im1.png", "{scene}/disp0GT.pfm",
        formats.read_pfm, ("{scene}/mask0nocc.png",), _is_white,
    ),
    Layout(
        r"(?P<scene>[^/]+)/im0\.png", "{scene}/im1.png", "{scene}/disp0.pfm", formats.read_pfm,
        ("{scene}/disp1.pfm",), _agrees_with(formats.read_pfm),
        other_lights=("{scene}/im1E.png", "{scene}/im1L.png"),
    ),
)  # fmt: skip
_ETH3D = Layout(
    r"(?P<folder>[^/]+)/(?P<scene>[^/]+)/im0\.png",
    "{folder}/{scene}/im1.png",
    "{folder}*/{scene}/disp0GT.pfm",
    formats.read_pfm,
    ("{folder}*/{scene}/mask0nocc.png",),
    _is_white,
)
_CITYSCAPES = Layout(
    r"leftImg8bit/(?P<path>(?:train\w*|(?P<test>val|test))/(?P<scene>[^/]+)/[^/]+)_leftImg8bit\.png",
    "rightImg8bit/{path}_rightImg8bit.png",
    "disparity/{path}_disparity.png",
    functools.partial(formats.read_16_bits, divisor=256, offset=1),
)
_SINTEL = Layout(
    r"(?P<kind>clean|final)_left/(?P<path>(?P<scene>[^/]+)/frame_\d+\.png)",
    "{kind}_right/{path}",
    "disparities/{path}",
    formats.read_sintel,
    ("occlusions/{path}", "outofframe/{path}"),
    _are_black,
)
_INSTEREO = Layout(
    r"(?P<path>(?:(?P<test>test)/)?(?P<scene>[^/]+))/left\.png",
    "{path}/right.png",
    "{path}/left_disp.png",
    functools.partial(formats.read_16_bits, divisor=100),
)
_KITTI_SITE = "https://www.cvlibs.net/datasets/kitti/eval_stereo.php"
_FREIBURG = "https://lmb.informatik.uni-freiburg.de/resources/datasets/SceneFlowDatasets.en.html"

SETS = {
    "middlebury": StereoSet(
        "https://vision.middlebury.edu/stereo/data/", "2005/Art/view1.png or Pipes/im0.png",
        "Adirondack,Motorcycle,Pipes,Recycle", _MIDDLEBURY, has_sizes=True,
    ),
    "kitti2012": StereoSet(
        _KITTI_SITE, "training/image_0/000000_10.png", "154-193",
        [_kitti("image_0", "image_1", ""), _kitti("colored_0", "colored_1", "")],
    ),
    "kitti2015": StereoSet(
        _KITTI_SITE, "training/image_2/000000_10.png", "33-40", [_kitti("image_2", "image_3", "_0")]
    ),
    "eth3d": StereoSet(
        "https://www.eth3d.net/datasets", "two_view_training/forest_1s/im0.png", "terrace*",
        [_ETH3D],
    ),
    "cityscapes_stereo": StereoSet(
        "https://www.cityscapes-dataset.com", "leftImg8bit/train/ulm/*.png", "", [_CITYSCAPES]
    ),
    "sintel": StereoSet(
        "http://sintel.is.tue.mpg.de/stereo", "training/final_left/alley_1/frame_0001.png",
        "cave*,temple*", [_SINTEL],
    ),
    "flyingthings3d": StereoSet(
        _FREIBURG, "frames_cleanpass/TRAIN/A/0000/left/0006.png", "",
        [_scene_flow(r"(?P<scene>(?:TRAIN|(?P<test>TEST))/[ABC]/\d+)")],
    ),
    "monkaa": StereoSet(
        _FREIBURG, "frames_cleanpass/eating_x2/left/0000.png", "treeflight*",
        [_scene_flow(r"(?P<scene>[^/]+)")],
    ),
    "driving": StereoSet(
        _FREIBURG, "frames_cleanpass/35mm_focallength/scene_forwards/fast/left/0001.png",
        "scene_backwards", [_scene_flow(r"\d+mm_focallength/(?P<scene>[^/]+)/(?:fast|slow)")],
    ),
    "instereo2k": StereoSet(
        "https://github.com/YuhuaXu/StereoDataset", "train/000040/left.png", "", [_INSTEREO]
    ),
}  # fmt: skip
