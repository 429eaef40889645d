"""Depth and 3D motion, learned from images. docs/python.md shows the API."""

from etils import epy

from depth_motion.errors import UserError

# Imported on first use, so that `--help` and a mistyped flag do not wait for JAX.
with epy.lazy_api_imports(globals()):
    from depth_motion import functional
    from depth_motion.backbones.encoders import ENCODERS, EncoderKind
    from depth_motion.data.readers.street import sample_street
    from depth_motion.evaluation.evaluator import evaluate
    from depth_motion.geometry.point_clouds import point_cloud
    from depth_motion.inference.conversion import to_3d
    from depth_motion.inference.loading import load
    from depth_motion.methods.terms import LOSS_TERMS
    from depth_motion.settings import get_config
    from depth_motion.tools.reconstruct import reconstruct
    from depth_motion.tools.sharing import pack
    from depth_motion.training.loop import train

__all__ = [
    "ENCODERS",
    "LOSS_TERMS",
    "EncoderKind",
    "UserError",
    "evaluate",
    "functional",
    "get_config",
    "load",
    "pack",
    "point_cloud",
    "reconstruct",
    "sample_street",
    "to_3d",
    "train",
]
