"""Training examples of consecutive frames, drawn from a prepared dataset."""

import bisect
import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

from depth_motion.data import transforms
from depth_motion.data.pipeline import Example
from depth_motion.data.prepared import Frames
from depth_motion.data.segments import Segment
from depth_motion.data.sources import Frame
from depth_motion.errors import UserError
from depth_motion.geometry import cameras, two_view
from depth_motion.geometry.two_view import Measurement
from depth_motion.methods.depth_and_motion.measurements import STRIDE, Measurements
from depth_motion.methods.depth_and_motion.sky import sky_mask
from depth_motion.ops.resize import Size


@dataclasses.dataclass(frozen=True)
class ClipSpec:
    """What an example holds, and how it is augmented."""

    size: Size
    fields: tuple[str, ...]
    # Whether the frames before and after the pair come too, with the flow and the pose to each.
    outer_frames: bool
    frame_gap: int = 1
    flip: bool = True
    colour_jitter: float = 0.0
    flow_ramp: int = 0
    flow_zoom: float = 1.0
    takes_poses: bool = False  # Whether those that come with the frames may be used.


class Clips:
    """Every pair of frames, `frame_gap` apart, in one segment, that starts at a target."""

    takes_position = True

    def __init__(self, frames: Frames, spec: ClipSpec) -> None:
        self._frames, self._spec = frames, spec
        self._measure = Measurements(frames, spec.flow_ramp, spec.takes_poses)
        spans = _stereo_spans(frames.segments) if "baseline" in spec.fields else None
        self._spans = [(segment, 0) for segment in frames.segments] if spans is None else spans
        self._starts = [_starts(segment, spec.frame_gap) for segment, _ in self._spans]
        self._ends = list(itertools.accumulate(map(len, self._starts)))
        if not any(self._ends):
            both = " from both stereo cameras" if "baseline" in spec.fields else ""
            raise UserError(
                f"The data has no two consecutive frames{both} that differ. Depth is learned "
                "from a camera that moves; a still camera or unrelated photos cannot teach it."
            )

    def __len__(self) -> int:
        return self._ends[-1]

    def __call__(self, index: int, rng: np.random.Generator, position: int = 0) -> Example:
        """One example. All its frames get the same crop, flip and change of colour."""
        spec, gap = self._spec, self._spec.frame_gap
        span = bisect.bisect_right(self._ends, index)
        segment, partner_offset = self._spans[span]
        first = int(self._starts[span][index - (self._ends[span - 1] if span else 0)])
        records = [first, first + gap]
        outer = [first - gap, first + 2 * gap]
        exists = [segment.start <= record < segment.start + segment.length for record in outer]
        if spec.outer_frames:  # One that does not exist is a copy, which `has_outer` masks.
            records += np.where(exists, outer, records).tolist()
        if "baseline" in spec.fields:
            records += [record + partner_offset for record in records[:2]]

        frames = [self._frames[record] for record in records]
        stored = frames[0]["image"].shape[:2]
        frames[0]["intrinsics"] = self._camera(frames[0])
        least = np.minimum(np.rint(np.multiply(spec.size, spec.flow_zoom)), stored).astype(int)
        crop = transforms.random_crop(rng, stored, tuple(least), spec.flip)._replace(size=spec.size)
        measured = self._measured(records, frames, crop, position) if spec.outer_frames else {}
        frames = [transforms.crop_and_resize(frame, crop) for frame in frames]
        images = [frame["image"] for frame in frames]
        if spec.outer_frames:
            measured["sky"] = np.stack([sky_mask(image, STRIDE) for image in images[:2]])
        if spec.colour_jitter:
            images = transforms.colour_jitter(images, rng, spec.colour_jitter)

        example = measured | {
            "pair": np.stack(images[:2]),
            "intrinsics": frames[0]["intrinsics"],
            "video": np.array(segment.video, np.int32),
            "flipped": np.array(crop.flip),
        }
        if spec.outer_frames:
            example |= {"outer": np.stack(images[2:4]), "has_outer": np.array(exists)}
        if "baseline" in spec.fields:
            example |= {"stereo": np.stack(images[-2:]), "baseline": frames[0]["baseline"]}
        if "travel" in spec.fields:
            example["travel"] = gap * (frames[0]["travel"] + frames[1]["travel"]) / 2
        if "mask" in spec.fields:
            example["mask"] = np.stack([frame["mask"] for frame in frames[:2]])
        return example

    def _camera(self, frame: Frame) -> np.ndarray:
        is_given = "intrinsics" in self._spec.fields
        return frame["intrinsics"] if is_given else transforms.guess_stored_intrinsics(frame)

    def _measured(
        self, records: list[int], frames: list[Frame], crop: transforms.Crop, position: int
    ) -> Example:
        """By frame of the pair, then by side: towards the opposite frame, and the one beyond."""
        source, size = frames[0]["image"].shape[:2], tuple(x // STRIDE for x in self._spec.size)

        def pair(a: int, b: int) -> Sequence[Measurement]:
            if records[a] == records[b]:
                return [two_view.unmeasured(size)] * 2
            own = frames[a], frames[b]
            return self._measure(records[a], own, self._camera(frames[a]), position)

        (there, back), (_, before), (after, _) = pair(0, 1), pair(2, 0), pair(1, 3)
        own = (transforms.crop_flow(x, crop, source, size) for x in (there, before, back, after))
        stacked = map(np.array, zip(*own, strict=True))
        return {
            k: x.reshape(2, 2, *x.shape[1:])
            for k, x in zip(Measurement._fields, stacked, strict=True)
        }


def blank_clip(spec: ClipSpec) -> Example:
    """An example of black frames, made as real ones are."""
    frame = {"image": np.zeros((*spec.size, 3), np.uint8), "mask": np.zeros(spec.size, bool)}
    numbers = {"baseline": np.float32(0.5), "travel": np.float32(1)}
    camera = {"intrinsics": cameras.guess_intrinsics(spec.size), "source_size": np.array(spec.size)}
    frames = Frames.of([frame | numbers | camera] * (spec.frame_gap + 1))
    # Before its turn, a pair is not measured.
    return Clips(frames, dataclasses.replace(spec, flow_ramp=1))(
        0, np.random.default_rng(0), -(2**20)
    )


def _starts(segment: Segment, gap: int) -> Int[np.ndarray, " pairs"]:
    """The first record of each of a segment's pairs."""
    offsets = np.arange(segment.length - gap)
    return segment.start + offsets[~np.isin(segment.first_number + offsets, segment.neighbours)]


def _stereo_spans(segments: list[Segment]) -> list[tuple[Segment, int]]:
    """The parts of segments that the other camera saw too, and how many records away it is."""
    by_shot = defaultdict(list)
    for segment in segments:
        by_shot[segment.shot].append(segment)
    spans = []
    for segment in segments:
        for other in by_shot[segment.stereo_partner]:
            first = max(segment.first_number, other.first_number)
            end = min(segment.first_number + segment.length, other.first_number + other.length)
            start, other_start = (r.start + first - r.first_number for r in (segment, other))
            shared = dataclasses.replace(
                segment, start=start, first_number=first, length=end - first
            )
            spans.append((shared, other_start - start))
    return spans
