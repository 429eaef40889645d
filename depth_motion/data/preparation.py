"""Streams a source's frames into ArrayRecord shards, and goes on where it was interrupted."""

import contextlib
import dataclasses
import itertools
import shutil
from collections.abc import Callable, Collection, Generator, Iterator
from functools import partial
from operator import itemgetter
from pathlib import Path

from array_record.python.array_record_module import ArrayRecordWriter

from depth_motion import progress
from depth_motion.data import features, segments, transforms
from depth_motion.data.segments import Segment
from depth_motion.data.sources import Frame, Identity, Request, Shot, Source
from depth_motion.errors import Unreadable, UserError, explaining
from depth_motion.io import files
from depth_motion.threads import in_parallel

# An interruption loses the open shard. Shards grow with the dataset, so that there are few files.
_LEAST_SHARD_BYTES, _SHARD_SHARE = 2**25, 1 / 16
_JOURNAL = "journal.json"


@dataclasses.dataclass
class Journal:
    """What has been stored. It is saved whenever a shard is complete."""

    fingerprint: str
    content: str
    shard_lengths: list[int] = dataclasses.field(default_factory=list)
    num_bytes: int = 0
    segments: list[Segment] = dataclasses.field(default_factory=list)
    videos: dict[str, int] = dataclasses.field(default_factory=dict)
    position: int = -1  # Of the last stored frame, among all that the source reads.
    usual_change: float = 0.0  # The cut detector's state at that frame.
    skipped: dict[str, str] = dataclasses.field(default_factory=dict)  # By position: the fault.

    def shards(self, folder: Path) -> list[Path]:
        """The complete ones."""
        return [folder / str(number) for number in range(len(self.shard_lengths))]


def write_shards(
    source: Source, request: Request, names: Collection[str], downloads: Path, folder: Path
) -> Journal:
    """Stores the features `names` of each frame once and in order, in the local `folder`."""
    journal = _resumed(folder, source.identify(request, downloads))
    if done := sum(journal.shard_lengths):
        print(f"Preparation goes on after {done:,} frames.", flush=True)
    with contextlib.closing(_records(source, request, names, downloads, journal)) as stream:
        records = progress.counted(stream, "Preparing", "frames", done)
        for first in records:
            _add_shard(journal, folder, itertools.chain([first], records))
    if len(journal.skipped) > sum(journal.shard_lengths):  # That is no stray bad file.
        raise UserError(next(iter(journal.skipped.values())))
    if not journal.segments and request.truth:
        raise UserError(
            f"No {request.split} frame in {request.root} has {request.truth} truth. "
            "docs/data.md says where that is read from."
        )
    if not journal.segments:
        raise UserError(f"{request.root} has no usable {request.split} frames. {source.help}")
    return journal


def _resumed(folder: Path, identity: Identity) -> Journal:
    """The journal of an earlier attempt on the same files, or else an empty one."""
    with contextlib.suppress(UserError):
        journal = Journal(**files.read_json(folder / _JOURNAL))
        is_same = (journal.fingerprint, journal.content) == identity
        if is_same and all(map(Path.exists, journal.shards(folder))):
            return dataclasses.replace(journal, segments=segments.from_json(journal.segments))
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return Journal(*identity)


def _add_shard(journal: Journal, folder: Path, records: Iterator[bytes]) -> None:
    writing = partial(
        explaining,
        f"Cannot write prepared data in {folder} ({{cause}}). If the disk is full, make room; the "
        "same command then goes on where it stopped.",
    )
    limit = journal.num_bytes + max(_LEAST_SHARD_BYTES, _SHARD_SHARE * journal.num_bytes)
    path, count = folder / str(len(journal.shard_lengths)), 0
    writer = ArrayRecordWriter(str(path), "group_size:1,uncompressed")  # Pictures are compressed.
    for record in records:
        with writing():
            writer.write(record)
        count, journal.num_bytes = count + 1, journal.num_bytes + len(record)
        if journal.num_bytes >= limit:
            break
    journal.shard_lengths.append(count)
    with writing():
        writer.close()
        files.write_json(folder / _JOURNAL, dataclasses.asdict(journal))


def _records(
    source: Source, request: Request, names: Collection[str], downloads: Path, journal: Journal
) -> Generator[bytes]:
    """The records after the journal's last. Each is entered there as it is yielded."""
    # One queue for all shots, so that a dataset of single pictures uses every core too.
    jobs = ((shot, read) for shot in source.shots(request, downloads) for read in shot.readers)
    # The last stored frame is read again, since the next is compared with it.
    left = itertools.islice(enumerate(jobs), max(journal.position, 0), None)
    frames = in_parallel(lambda job: _read(request, names, *job[1]) | {"position": job[0]}, left)
    drop_still, count = source.is_video and not request.truth, sum(journal.shard_lengths)
    for shot, own in itertools.groupby(frames, itemgetter("shot")):
        video = journal.videos.setdefault(shot.video or shot.name, len(journal.videos))
        cuts, min_shift = segments.CutDetector(), request.options.get("min_shift", 0)
        sound = _noting_faults(own, journal.skipped)
        marked = segments.mark_segments(
            sound, drop_still, cuts if source.unedited else None, min_shift
        )
        for frame, starts in marked:
            if frame["position"] == journal.position:
                cuts.usual_change = journal.usual_change
                continue
            if starts:
                segment = Segment(shot.name, video, count, frame["number"], 0, shot.stereo_partner)
                journal.segments.append(segment)
            journal.segments[-1].add(frame)
            journal.position, journal.usual_change = frame["position"], cuts.usual_change
            count += 1
            yield frame["record"]


def _noting_faults(frames: Iterator[Frame], skipped: dict[str, str]) -> Iterator[Frame | None]:
    for frame in frames:
        if "fault" in frame:
            skipped[str(frame["position"])] = frame["fault"]
        yield None if "fault" in frame else frame


def _read(request: Request, names: Collection[str], shot: Shot, read: Callable[[], Frame]) -> Frame:
    try:
        frame = read()
    except Unreadable as error:
        return {"shot": shot, "fault": str(error)}
    name, size = f"frame {frame['number']} of {shot.name}", frame["image"].shape[:2]
    if missing := [field for field in request.fields if field not in frame]:
        raise UserError(
            f"This config needs {missing[0]!r} with every frame, but {name} has none. "
            "docs/data.md says which datasets give it."
        )
    for key in frame.keys() & {"mask", "depth", "right"}:
        if frame[key].shape[:2] != size:
            raise UserError(f"The {key} of {name} has another size.")
    truth = {"depth": frame.pop("depth")} if request.truth and "depth" in frame else {}
    frame = transforms.crop_and_resize(frame, transforms.Crop(request.size or size))
    frame |= {**truth, "source_size": size}
    return frame | {"shot": shot, "record": features.encode(frame, shot.name, names)}
