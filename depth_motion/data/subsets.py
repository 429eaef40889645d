"""Parts of a source: what is kept back from training, and a bounded sample to validate on."""

import dataclasses
import itertools
import operator
from collections.abc import Iterator
from pathlib import Path

from depth_motion.data.sources import Request, Shot, Source

# Counting a video's frames would decode it, so a sample is taken from so many at its start.
_FRAMES_OF_A_VIDEO = 1000


def length(shot: Shot) -> int:
    """Its frames, without reading any."""
    return operator.length_hint(shot.readers, _FRAMES_OF_A_VIDEO)


def without_snippets(request: Request) -> Request:
    """Only the frames that are scored, and not those that follow each."""
    return dataclasses.replace(request, snippets=False)


def sampled(source: Source, most: int) -> Source:
    """At most so many frames, evenly spread over all shots, and the same ones every time."""

    def shots(request: Request, downloads: Path) -> Iterator[Shot]:
        listed = list(source.shots(without_snippets(request), downloads))
        total, start = sum(map(length, listed)), 0
        chosen = {(2 * n + 1) * total // (2 * most) for n in range(most)}
        for shot in listed:
            wanted = [start + offset in chosen for offset in range(length(shot))]
            start += len(wanted)
            if any(wanted):
                yield dataclasses.replace(shot, readers=itertools.compress(shot.readers, wanted))

    return dataclasses.replace(source, shots=shots, revision=lambda x: (source.revision(x), most))


def is_one_folder(source: Source, request: Request, downloads: Path) -> bool:
    """Whether the training data is single pictures that are not sorted into scenes."""
    shots = () if source.is_video else source.shots(training(request), downloads)
    return len(list(itertools.islice(shots, 2))) == 1


def end_kept_back(source: Source, share: float, wanted: bool) -> Source:
    """Either the last `share` of the frames, or the rest. Neighbours may show one place."""

    def shots(request: Request, downloads: Path) -> Iterator[Shot]:
        for shot in source.shots(request, downloads):
            readers = list(shot.readers)
            first = len(readers) - max(round(min(share, 0.5) * len(readers)), 1)
            if own := readers[first:] if wanted else readers[:first]:
                yield dataclasses.replace(shot, readers=own)

    return dataclasses.replace(
        source, shots=shots, revision=lambda request: (source.revision(request), share, wanted)
    )


def training(request: Request) -> Request:
    """Scoring may list other shots than training does, and both must keep back the same ones."""
    return dataclasses.replace(request, fields=("depth",), truth="")
