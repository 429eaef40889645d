"""Published split lists, from the user's folder or downloaded against a checksum."""

from pathlib import Path

from depth_motion.errors import explaining
from depth_motion.io import buckets

_GITHUB = "https://raw.githubusercontent.com"
_SFM_LEARNER = "tinghuiz/SfMLearner/65f71f10da7a0576961a869ec3b3c1a68e89f188/data/kitti"
_MONODEPTH2 = "nianticlabs/monodepth2/b676244e5a1ca55564eb5d16ab521a48f823af31/splits"
_FOLDER_AND_SHA256 = {
    "test_files_eigen.txt": (
        _SFM_LEARNER,
        "0d9d0dc4ba492bef41d449ee7a8a1751b55f46042e0f8d278c09f16cef462fda",
    ),
    "eigen_zhou/train_files.txt": (
        _MONODEPTH2,
        "00173a231642151c4693274e701ddd4cae7916520a757c7a94eae8e1173f7b0c",
    ),
    "eigen_zhou/val_files.txt": (
        _MONODEPTH2,
        "64a868b8d2c66c3979a2d74c22ea2e9146850d5b9f5786ed8e5f92201ba1ad04",
    ),
}


def locate(name: str, splits_dir: Path | None, downloads: Path) -> Path:
    """The path of a list, which is downloaded once if no folder is given."""
    if splits_dir is not None:
        return splits_dir / name
    import pooch

    folder, checksum = _FOLDER_AND_SHA256[name]
    url, target = f"{_GITHUB}/{folder}/{name}", buckets.local_copy(downloads) / name
    with explaining(
        f"Cannot download {url} ({{cause}}). Save it as FOLDER/{name} and pass "
        "--config.data.splits_dir=FOLDER."
    ):
        return Path(pooch.retrieve(url, checksum, target.name, target.parent))
