"""What matched rays say of depth and of a pose, on the host or on a device.

A ray is the x and y of what a pixel sees at depth 1. Distances are in the same unit: pixels over
the focal length.
"""

from typing import Any, NamedTuple

Rays = tuple[Any, Any]  # Each [n, *pixels].


class Triangulation(NamedTuple):
    """For each match."""

    parallax: Any  # Along the epipolar line, from where a point at infinity would be.
    sensitivity: Any  # The parallax of an inverse depth of 1.
    off_line: Any  # The signed distance from that line.


def triangulate(rays: Rays, matches: Rays, rotation: Any, translation: Any) -> Triangulation:
    """Inverse depth is parallax over sensitivity. The pose is [n, 3, 3] and [n, 3]."""
    (ax, ay), (bx, by), _ = _terms(rays, matches, rotation, translation)
    length = (ax**2 + ay**2 + 1e-12) ** 0.5
    return Triangulation((ax * bx + ay * by) / length, length, (ax * by - ay * bx) / length)


def normal_equations(
    rays: Rays, matches: Rays, weights: Any, rotation: Any, translation: Any, tolerance: Any
) -> tuple[Any, Any]:
    """Of a robust Gauss-Newton step that brings matches [n, points] onto their epipolar lines.

    Its six unknowns are a small rotation after this one, and a change of the unit translation.
    """
    xp, (x, y) = weights.__array_namespace__(), matches
    (ax, ay), _, (rx, ry, rz) = _terms(rays, matches, rotation, translation)
    parallax, length, off_line = triangulate(rays, matches, rotation, translation)
    # How a move of the point changes its distance from the line.
    gx, gy, gz = -ay / length, ax / length, (ay * x - ax * y) / length
    inverse_depth = parallax / (length + tolerance)
    turn = [ry * gz - rz * gy, rz * gx - rx * gz, rx * gy - ry * gx]
    jacobian = (
        xp.stack(turn + [inverse_depth * g for g in (gx, gy, gz)], axis=1) / tolerance[..., None]
    )
    error = off_line / tolerance
    weighted = jacobian * (weights / (1 + error**2))[:, None]
    hessian = (weighted[:, :, None] * jacobian[:, None]).sum(-1)
    return hessian + xp.eye(6) * (1e-4 * hessian + 1), (weighted * error[:, None]).sum(-1)


def _terms(rays: Rays, matches: Rays, rotation: Any, translation: Any) -> tuple[Any, Any, Any]:
    """A true match has inverse_depth * a = b. The third is the rotated ray."""
    pixels = (..., *[None] * (matches[0].ndim - 1))
    r, t = rotation[pixels], translation[pixels]
    turned = [r[:, i, 0] * rays[0] + r[:, i, 1] * rays[1] + r[:, i, 2] for i in range(3)]
    a = [t[:, i] - matches[i] * t[:, 2] for i in range(2)]
    return a, [matches[i] * turned[2] - turned[i] for i in range(2)], turned
