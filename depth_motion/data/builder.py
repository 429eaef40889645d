"""The tfds builders. Importing this module lets `tfds.data_source` find KITTI and Cityscapes."""

import abc
import dataclasses
import shutil
from pathlib import Path
from typing import Any, ClassVar

import tensorflow_datasets as tfds

from depth_motion.data import features, preparation
from depth_motion.data.readers import cityscapes, kitti
from depth_motion.data.sources import Request, Source
from depth_motion.errors import UserError
from depth_motion.io import buckets, files

SPLIT = "frames"


class _Info(tfds.core.DatasetInfo):
    def initialize_from_bucket(self) -> None:
        """Nothing of ours is in tfds's bucket, and with no network asking it takes minutes."""


class _Builder(tfds.core.GeneratorBasedBuilder):
    """Writes its own shards, because tfds's writer needs TensorFlow past 1000 MiB."""

    VERSION = tfds.core.Version("2.0.0")
    RELEASE_NOTES: ClassVar = {"2.0.0": "Each field of a frame is a feature of its own."}
    url_infos: ClassVar[dict[str, Any]] = {}  # Otherwise tfds looks for a checksum file.

    source: Source
    feature_names: ClassVar = features.ALL
    homepage, citation = "", ""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options | {"file_format": "array_record"})

    @abc.abstractmethod
    def _requests(self, manager: tfds.download.DownloadManager) -> dict[str, Request]:
        """What each split holds."""

    def download_and_prepare(self, *, download_config: Any = None, **options: Any) -> None:
        config = download_config or tfds.download.DownloadConfig()
        config = dataclasses.replace(config, try_download_gcs=False)
        super().download_and_prepare(download_config=config, **options)

    def _info(self) -> tfds.core.DatasetInfo:
        return _Info(
            builder=self,
            description=self.__doc__,
            features=features.named(self.feature_names),
            homepage=self.homepage or None,
            citation=self.citation,
            metadata=tfds.core.MetadataDict(),
            disable_shuffling=True,
        )

    def _download_and_prepare(self, dl_manager: Any, download_config: Any) -> None:
        # tfds has pointed `data_dir` at a folder that it removes on any failure. This one stays.
        staging = buckets.local_copy(files.location(self.data_dir).with_name("unfinished"))
        arguments = self.feature_names, files.location(dl_manager.download_dir)
        journals = {
            split: preparation.write_shards(self.source, request, *arguments, staging / split)
            for split, request in self._requests(dl_manager).items()
        }
        splits = []
        for split, journal in journals.items():
            template, shards = self._get_filename_template(split), journal.shards(staging / split)
            for shard, path in zip(shards, template.sharded_filepaths(len(shards)), strict=True):
                buckets.move(shard, files.location(path))
            lengths, size = journal.shard_lengths, journal.num_bytes
            splits.append(tfds.core.SplitInfo(split, lengths, size, template))
            segments = list(map(dataclasses.asdict, journal.segments))
            self.info.metadata[split] = {
                "runs": segments,
                "videos": list(journal.videos),
                "skipped": list(journal.skipped.values()),
                "content": journal.content,
            }
        self.info.set_splits(tfds.core.SplitDict(splits))
        shutil.rmtree(staging)

    def _log_download_bytes(self) -> None:
        """Announces nothing: the user does the downloading."""

    _log_download_done = _log_download_bytes
    # tfds requires these two, which only its own writer calls.
    _split_generators = _generate_examples = None


class DepthMotionFrames(_Builder):
    """One split of any dataset, resized for training, with any truth at its own size."""

    def __init__(self, source: Source, request: Request, name: str, data_dir: Path) -> None:
        self.source, self._request, config = source, request, tfds.core.BuilderConfig(name=name)
        self.get_builder_config = lambda **_: config  # Or tfds warns that it is not listed.
        super().__init__(data_dir=data_dir, config=config)

    def _requests(self, manager: tfds.download.DownloadManager) -> dict[str, Request]:
        return {SPLIT: self._request}


@dataclasses.dataclass
class SizeConfig(tfds.core.BuilderConfig):
    """The height and width of the stored images. None is their own."""

    size: tuple[int, int] | None = None


class _Driving(_Builder):
    """A published dataset, whose validation and test frames come with true depth."""

    BUILDER_CONFIGS: ClassVar = [
        SizeConfig(name="416x128", size=(128, 416), description="Resized to 416x128."),
        SizeConfig(name="640x192", size=(192, 640), description="Resized to 640x192."),
        SizeConfig(name="original", description="At the camera's own size."),
    ]
    feature_names: ClassVar = features.OF_DRIVING
    folder: ClassVar[str]  # Its usual name inside the folder of manual downloads.

    def __init__(self, *, splits_dir: str | Path | None = None, **options: Any) -> None:
        """`splits_dir` holds the published lists, which are otherwise downloaded."""
        self._splits_dir = files.location(splits_dir) if splits_dir else None
        super().__init__(**options)

    def _requests(self, manager: tfds.download.DownloadManager) -> dict[str, Request]:
        """Of a partial download, the splits that it has."""
        manual, downloads = map(files.location, (manager.manual_dir, manager.download_dir))
        root = manual / self.folder if (manual / self.folder).exists() else manual
        size, options = self.builder_config.size, self.source.options
        train = Request(root, "train", size=size, splits_dir=self._splits_dir, options=options)
        train = self.source.settled(train, downloads, self.source.settlers)
        scored = dataclasses.replace(train, truth=self.source.truths[0], snippets=False)
        requests = {"train": train, "test": dataclasses.replace(scored, split="test")}
        if "val" in self.source.splits(train):
            requests["validation"] = dataclasses.replace(scored, split="val")
        found = {
            split: request
            for split, request in requests.items()
            if any(any(shot.readers) for shot in self.source.shots(request, downloads))
        }
        if not found:
            raise UserError(f"{root} has no frames. {self.source.help}")
        return found


class KittiRaw(_Driving):
    """KITTI raw's colour video, split as by Eigen et al. 2014 and Zhou et al. 2017.

    Frames are in the order of time. Depth is lidar, projected as in Eigen's protocol.
    """

    MANUAL_DOWNLOAD_INSTRUCTIONS = kitti.SOURCE.help
    source, folder = kitti.SOURCE, "kitti_raw"
    homepage = "https://www.cvlibs.net/datasets/kitti/raw_data.php"
    citation = """@article{Geiger2013IJRR,
  author = {Andreas Geiger and Philip Lenz and Christoph Stiller and Raquel Urtasun},
  title = {Vision meets Robotics: The {KITTI} Dataset},
  journal = {International Journal of Robotics Research},
  year = {2013}
}"""


class CityscapesSequences(_Driving):
    """Cityscapes' video snippets, without the bottom quarter, where the bonnet is.

    Frames are in the order of time. Depth is from the published disparity maps.
    """

    MANUAL_DOWNLOAD_INSTRUCTIONS = cityscapes.SOURCE.help
    source, folder = cityscapes.SOURCE, "cityscapes"
    homepage = "https://www.cityscapes-dataset.com"
    citation = """@inproceedings{Cordts2016Cityscapes,
  author = {Marius Cordts and Mohamed Omran and Sebastian Ramos and Timo Rehfeld and
            Markus Enzweiler and Rodrigo Benenson and Uwe Franke and Stefan Roth and
            Bernt Schiele},
  title = {The {Cityscapes} Dataset for Semantic Urban Scene Understanding},
  booktitle = {IEEE Conference on Computer Vision and Pattern Recognition},
  year = {2016}
}"""
