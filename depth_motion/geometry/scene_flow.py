"""What depth, the camera's motion and object motion imply, in NumPy or traced."""

from collections.abc import Mapping
from typing import Any

from depth_motion.geometry import cameras

_NEAREST = 1e-3  # As a share of its depth, for a point that passes the camera and has no pixel.


def with_flows(motion: Mapping[str, Any]) -> dict[str, Any]:
    """Adds "moving", "optical_flow" in pixels, and "scene_flow".

    Scene flow is a point in the next camera's axes less the same point in this camera's.
    """
    depth, field, step = motion["depth"], motion["object_motion"], motion["next_from_current"]
    arrays = depth.__array_namespace__()
    intrinsics = arrays.asarray(motion["intrinsics"], dtype=depth.dtype)
    (x,), (y,) = cameras.pixel_rays(intrinsics[None], depth.shape)
    # Changes are computed directly, since a difference of far points would lose their digits.
    change = arrays.asarray(step - arrays.eye(4), dtype=depth.dtype)
    dx, dy, dz = (
        depth * (row[0] * x + (row[1] * y + row[2])) + row[3] + field[..., axis]
        for axis, row in enumerate(change[:3])
    )
    next_depth = arrays.maximum(depth + dz, _NEAREST * depth)
    flow = intrinsics[0] * (dx - x * dz) / next_depth, intrinsics[1] * (dy - y * dz) / next_depth
    return {
        **motion,
        "moving": is_moving(field),
        "optical_flow": arrays.stack(flow, -1),
        "scene_flow": arrays.stack([dx, dy, dz], -1),
    }


def is_moving(object_motion: Any) -> Any:
    """Where it is not zero. NumPy's `any` is slow along so short an axis."""
    x, y, z = (object_motion[..., axis] != 0 for axis in range(3))
    return x | y | z
