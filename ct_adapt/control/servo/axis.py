"""What the law remembers of each axis. Values are in the reference's or the command's unit."""

import numpy as np

from ct_adapt.jit import inner

_FIELDS = (
    "trust",  # the share of the correction that is in use
    "freedom",  # 1, or fading to 0 while the axis is blocked
    "correction",  # with the feedback
    "command",
    "haste",  # the part of it that is for speed and acceleration
    "excess",  # by which a limit held that back
    "tolerance",  # an error that the sensor cannot tell from none
    "least_speed",  # that counts as motion
    # Friction:
    "place",  # the plan, at the last sample
    "play",  # from −1 to 1, by how far the plan has gone since it turned
    "direction",  # follows that
    "heading",  # follows it more slowly
    "pace",  # the plan's recent top speed
    # Feedback:
    "error",  # smoothed
    "integral",
    "wound",  # how much of that came while the reference rested
    "feedback",
    "caution",  # the gains are divided by 2 to this power
    "settling",  # s for which it has worked on a reference at rest
    "holding",  # the error beyond which it works again; 0 while it works
    "slack",  # by which that exceeded the error
    # Swings of the error:
    "middle",
    "peak",  # signed, of this half period
    "last_peak",
    "earlier_peak",
    "half_period",  # s
    "swings",
    # Since the axis last moved:
    "anchor",  # where it was
    "anchor_command",  # less the haste
    "displaced",  # by how much that took it off a reference at rest
    "stalled",  # s
    "strained",  # s for which the command has been enough to move it
    "travel",  # that commanded speeds add up to
    "blocked",  # s, or 0 if it is not
)
AXIS = np.dtype([(name, float) for name in _FIELDS], align=True)


@inner(lean=True)
def clipped(value: float, largest: float) -> float:
    """Return the value, within ±largest."""
    return min(max(value, -largest), largest)


@inner(lean=True)
def towards(value: float, goal: float, step: float) -> float:
    """Return the goal, or else the value moved by `step` towards it."""
    return min(max(goal, value - step), value + step)
