"""The state of joints that publish no velocity."""

import math

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.control.loop import ControlLoop


class DerivedVelocities:
    """Completes positions with their differences from the last state that the loop believed.

    So an outlier spoils no later velocity. Time is counted in whole periods, since stamps jitter
    more than a sensor's clock does.
    """

    def __init__(self, loop: ControlLoop) -> None:
        self._loop, self._believed = loop, loop.state
        self._offered_at = self._believed_at = -math.inf

    def state(self, t: float, positions: Array) -> Array:
        """Return the state (2·joints,) for positions (joints,) stamped t seconds."""
        loop, joints = self._loop, len(positions)
        if loop.state is not self._believed:
            self._believed, self._believed_at = loop.state, self._offered_at
        self._offered_at, elapsed = t, t - self._believed_at
        state = np.concatenate([positions, np.zeros(joints)])
        if self._believed is not None and 0 < elapsed < math.inf:
            period = loop.intake.period
            change = loop.robot.difference(state, self._believed)[:joints]
            state[joints:] = change / (max(round(elapsed / period), 1) * period)
        return state
