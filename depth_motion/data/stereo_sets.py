"""The published stereo datasets, as a table of layouts and decoders."""

import dataclasses
import functools
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from jaxtyping import Bool

from depth_motion.data import transforms
from depth_motion.data.sources import Frame, Request, Shot, Source, is_listed
from depth_motion.errors import UserError
from depth_motion.io import disparity as formats
from depth_motion.io import files, images
from depth_motion.io.disparity import Disparity

Visible = Bool[np.ndarray, "h w"]
_OTHER_LIGHT_ODDS = 0.2  # That the right view has another exposure; likewise, another lighting.


@dataclasses.dataclass(frozen=True)
class Layout:
    """`left` matches the end of a path, and its groups fill the templates of the other files.

    The group `scene` names what is held out together; `test` marks a published test folder.
    """

    left: str
    right: str
    truths: tuple[str, ...]  # The first that exists.
    decode: Callable[[Path], Disparity]
    masks: tuple[str, ...] = ()  # What `visible` reads, where they all exist.
    visible: Callable[..., Visible] | None = None  # From the disparity and those files.
    with_occlusions: str = ""  # Another file of truth that includes them.
    other_lights: tuple[str, ...] = ()  # Patterns of the right view under other light.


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
    return Layout(
        left, right, (truth,), decode, (other,), _agrees_with(decode), other_lights=lights
    )


def _kitti(left: str, right: str, suffix: str) -> Layout:
    return Layout(
        rf"{left}/(?P<scene>\d+)_10\.(?P<ext>png|jpg)",
        right + "/{scene}_10.{ext}",
        (f"disp_noc{suffix}/{{scene}}_10.png",),
        functools.partial(formats.read_16_bits, divisor=256),
        with_occlusions=f"disp_occ{suffix}/{{scene}}_10.png",
    )


def _scene_flow(path: str) -> Layout:
    return Layout(
        rf"frames_(?P<kind>clean|final)pass/(?P<path>{path})/left/(?P<frame>\d+)\.(?P<ext>png|webp)",
        "frames_{kind}pass/{path}/right/{frame}.{ext}",
        ("disparity/{path}/left/{frame}.pfm",),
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
        ("{scene}/truedisp.row3.col3.pgm",), functools.partial(formats.read_8_bits, divisor=16),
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
        r"(?P<scene>[^/]+)/im0\.png", "{scene}/im1.png", ("{scene}/disp0GT.pfm",),
        formats.read_pfm, ("{scene}/mask0nocc.png",), _is_white,
    ),
    Layout(
        r"(?P<scene>[^/]+)/im0\.png", "{scene}/im1.png", ("{scene}/disp0.pfm",), formats.read_pfm,
        ("{scene}/disp1.pfm",), _agrees_with(formats.read_pfm),
        other_lights=("{scene}/im1E.png", "{scene}/im1L.png"),
    ),
)  # fmt: skip
_ETH3D = Layout(
    r"(?P<folder>[^/]+)/(?P<scene>[^/]+)/im0\.png",
    "{folder}/{scene}/im1.png",
    ("{folder}*/{scene}/disp0GT.pfm",),
    formats.read_pfm,
    ("{folder}*/{scene}/mask0nocc.png",),
    _is_white,
)
_CITYSCAPES = Layout(
    r"leftImg8bit/(?P<path>(?:train\w*|(?P<test>val|test))/(?P<scene>[^/]+)/[^/]+)_leftImg8bit\.png",
    "rightImg8bit/{path}_rightImg8bit.png",
    ("disparity/{path}_disparity.png",),
    functools.partial(formats.read_16_bits, divisor=256, offset=1),
)
_SINTEL = Layout(
    r"(?P<kind>clean|final)_left/(?P<path>(?P<scene>[^/]+)/frame_\d+\.png)",
    "{kind}_right/{path}",
    ("disparities/{path}",),
    formats.read_sintel,
    ("occlusions/{path}", "outofframe/{path}"),
    _are_black,
)
_INSTEREO = Layout(
    r"(?P<path>(?:(?P<test>test)/)?(?P<scene>[^/]+))/left\.png",
    "{path}/right.png",
    ("{path}/left_disp.png",),
    functools.partial(formats.read_16_bits, divisor=100),
)


@dataclasses.dataclass(frozen=True)
class _Pair:
    layout: Layout
    left: Path
    base: Path  # What the layout's templates are relative to.
    groups: dict[str, str]

    def find(self, template: str) -> list[Path]:
        literal = {
            key: re.sub(r"([*?[])", r"[\1]", value or "") for key, value in self.groups.items()
        }
        return sorted(self.base.glob(template.format(**literal)))

    def truth(self, with_occlusions: bool) -> list[Path]:
        """The disparity file and the masks that go with it, or nothing."""
        layout = self.layout
        if with_occlusions and layout.with_occlusions:
            return self.find(layout.with_occlusions)[:1]
        found = [path for template in layout.truths for path in self.find(template)][:1]
        masks = [path for template in layout.masks for path in self.find(template)[:1]]
        return (
            found + masks
            if found and len(masks) == len(layout.masks) and not with_occlusions
            else found
        )


def shots(
    layouts: tuple[Layout, ...], usually_held_out: str, request: Request, downloads: Path
) -> Iterator[Shot]:
    """One shot for each pair of the split that has what the request needs."""
    del downloads
    held_out = request.options["held_out"] or usually_held_out
    with_occlusions = request.truth == "all_pixels"
    for left in files.walk(request.root, images.SUFFIXES):
        pairs = [pair for layout in layouts if (pair := _match(layout, left))]
        if "disparity" in request.fields:
            pairs = [pair for pair in pairs if pair.truth(with_occlusions)]
        if not pairs:
            continue
        pair, scene = pairs[0], pairs[0].groups["scene"]
        if (request.split == "test") != bool(pair.groups.get("test") or is_listed(scene, held_out)):
            continue
        paths = {"image": [left]}
        if "right" in request.fields:
            paths["right"] = [pair.base / pair.layout.right.format(**pair.groups)]
        if "disparity" in request.fields:
            paths["disparity"] = pair.truth(with_occlusions)
            lights = () if request.truth else pair.layout.other_lights
            paths |= {f"light{i}": pair.find(template) for i, template in enumerate(lights)}
        read = functools.partial(_read, pair.layout, paths, request)
        yield Shot(scene, [path for group in paths.values() for path in group], [read], "stereo")


def _match(layout: Layout, left: Path) -> _Pair | None:
    text = os.fspath(left)
    if not (match := re.search(f"/{layout.left}$", text)):
        return None
    return _Pair(layout, left, files.location(text[: match.start() + 1]), match.groupdict())


def _read(layout: Layout, paths: dict[str, list[Path]], request: Request) -> Frame:
    left = images.read_image(paths["image"][0])

    def same_size(values: np.ndarray, path: Path) -> np.ndarray:
        if values.shape[:2] != left.shape[:2]:
            raise UserError(f"{path} differs in size from {paths['image'][0]}.")
        return values

    def view(path: Path) -> np.ndarray:
        return same_size(images.read_image(path), path)

    frame: Frame = {"image": left, "number": 0}
    if "right" in paths:
        frame["right"] = view(paths["right"][0])
    if "disparity" in paths:
        truth, *masks = paths["disparity"]
        disparity = same_size(layout.decode(truth), truth).astype(np.float32)
        if masks and layout.visible:
            disparity[~same_size(layout.visible(disparity, *masks), masks[0])] = np.nan
        if request.truth != "all_pixels":
            disparity[disparity > np.arange(left.shape[1])] = np.nan  # Outside the right view.
        frame["disparity"] = disparity
    odds, same = _OTHER_LIGHT_ODDS, 1 - _OTHER_LIGHT_ODDS
    groups = zip((odds * same, odds * same, odds**2), range(3), strict=True)
    lights = [
        (p, share / len(found))
        for share, i in groups
        if (found := paths.get(f"light{i}"))
        for p in found
    ]
    if lights:
        frame["other_rights"] = [view(path) for path, _ in lights]
        frame["other_odds"] = np.array([share for _, share in lights], np.float32)
    while not request.truth and frame["image"].shape[1] > (request.options["max_width"] or np.inf):
        height, width = frame["image"].shape[:2]
        frame = transforms.apply_view(frame, transforms.View((height // 2, width // 2)))
    return frame


def _source(download: str, example: str, usually_held_out: str, *layouts: Layout) -> Source:
    return Source(
        functools.partial(shots, layouts, usually_held_out),
        help=(
            f"Download any part of it from {download} and unzip it there, as {example}. The test "
            f"split is config.data.held_out (by default {usually_held_out or 'the published one'})."
        ),
        truths=("non_occluded", "all_pixels", "right_view"),
        options={"held_out": "", "max_width": 0},
        is_video=False,
    )


_KITTI_SITE = "https://www.cvlibs.net/datasets/kitti/eval_stereo.php"
_FREIBURG = "https://lmb.informatik.uni-freiburg.de/resources/datasets/SceneFlowDatasets.en.html"
SOURCES = {
    "middlebury": _source(
        "https://vision.middlebury.edu/stereo/data/", "2005/Art/view1.png or Pipes/im0.png",
        "Adirondack,Motorcycle,Pipes,Recycle", *_MIDDLEBURY,
    ),
    "kitti2012": _source(
        _KITTI_SITE, "training/image_0/000000_10.png", "154-193", _kitti("image_0", "image_1", ""),
        _kitti("colored_0", "colored_1", ""),
    ),
    "kitti2015": _source(
        _KITTI_SITE, "training/image_2/000000_10.png", "33-40", _kitti("image_2", "image_3", "_0")
    ),
    "eth3d": _source(
        "https://www.eth3d.net/datasets", "two_view_training/forest_1s/im0.png", "terrace*", _ETH3D
    ),
    "cityscapes_stereo": _source(
        "https://www.cityscapes-dataset.com", "leftImg8bit/train/ulm/*.png", "", _CITYSCAPES
    ),
    "sintel": _source(
        "http://sintel.is.tue.mpg.de/stereo", "training/final_left/alley_1/frame_0001.png",
        "cave*,temple*", _SINTEL,
    ),
    "flyingthings3d": _source(
        _FREIBURG, "frames_cleanpass/TRAIN/A/0000/left/0006.png", "",
        _scene_flow(r"(?P<scene>(?:TRAIN|(?P<test>TEST))/[ABC]/\d+)"),
    ),
    "monkaa": _source(
        _FREIBURG, "frames_cleanpass/eating_x2/left/0000.png", "treeflight*",
        _scene_flow(r"(?P<scene>[^/]+)"),
    ),
    "driving": _source(
        _FREIBURG, "frames_cleanpass/35mm_focallength/scene_forwards/fast/left/0001.png",
        "scene_backwards", _scene_flow(r"\d+mm_focallength/(?P<scene>[^/]+)/(?:fast|slow)"),
    ),
    "instereo2k": _source(
        "https://github.com/YuhuaXu/StereoDataset", "train/000040/left.png", "", _INSTEREO
    ),
}  # fmt: skip
