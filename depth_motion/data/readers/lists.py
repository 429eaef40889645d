"""Published split lists, from the user's folder or downloaded against a checksum."""

from pathlib import Path

from depth_motion.errors import explaining

_URL = (
    "https://raw.githubusercontent.com/tinghuiz/SfMLearner/"
    "65f71f10da7a0576961a869ec3b3c1a68e89f188/data/kitti/{name}"
)
_SIZE_AND_SHA256 = {
    "test_files_eigen.txt": (
        46699,
        "0d9d0dc4ba492bef41d449ee7a8a1751b55f46042e0f8d278c09f16cef462fda",
    ),
}


def locate(name: str, splits_dir: Path | None, downloads: Path) -> Path:
    """The path of a list, which is downloaded once if no folder is given."""
    if splits_dir is not None:
        return splits_dir / name
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core.download.checksums import UrlInfo

    url = _URL.format(name=name)
    size, checksum = _SIZE_AND_SHA256[name]
    manager = tfds.download.DownloadManager(
        download_dir=downloads,
        url_infos={url: UrlInfo(tfds.core.utils.Size(size), checksum, name)},
        force_checksums_validation=True,
    )
    with explaining(
        f"Cannot download {url} ({{cause}}). Save it in a folder and pass "
        "--config.data.splits_dir=FOLDER."
    ):
        return Path(manager.download(url))
