"""Roll, pitch and yaw of a quaternion."""

from typing import Any

import numpy as np

AXES = ("x", "y", "z", "w")
ANGLES = ("roll", "pitch", "yaw")


def euler_angle(angle: str, x: Any, y: Any, z: Any, w: Any) -> Any:
    """Return one of `ANGLES`, in rad, of quaternions given as numbers or as arrays (n,).

    As in ROS, the rotation is R = Rz(yaw) Ry(pitch) Rx(roll). A quaternion need not have unit
    length. One of all zeros, which drivers send when they have no orientation, gives NaN.
    """
    with np.errstate(all="ignore"):
        xx, yy, zz, ww = x * x, y * y, z * z, w * w
        if angle == "yaw":
            sine, cosine = 2 * (w * z + x * y), ww + xx - yy - zz
        else:
            sine, cosine = 2 * (w * x + y * z), ww - xx - yy + zz
        if angle == "pitch":
            sine, cosine = 2 * (w * y - x * z), np.hypot(sine, cosine)
        return np.where(xx + yy + zz + ww > 0, np.arctan2(sine, cosine), np.nan)
