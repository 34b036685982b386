"""Computed torque with a momentum observer (De Luca and Mattone), on Pinocchio."""

import math

import numpy as np

from ct_adapt.trial.composite import RigidBodyPeer


class MomentumObserver(RigidBodyPeer):
    """u = RNEA(reference, one delay ahead) + r + M(q)·(ω²e + 1.74ωė).

    r follows, at `rate` rad/s, the command that acted less what the change of momentum took.
    """

    def __init__(self, body, robot, dt, delay, bandwidth, rate):
        super().__init__(body, robot, dt, delay, bandwidth)
        self._blend, self._residual = -math.expm1(-rate * dt), np.zeros(len(body.joints))

    def step(self, t, state, at):
        if self._last is not None and len(self._sent) > self.delay:
            unexplained = self._sent[0] - self._efforts(*self._motion(self._last, state))
            self._residual += self._blend * (unexplained - self._residual)
        planned = self._efforts(*self._planned(at, t))
        return self._send(state, planned + self._residual + self._feedback(state, at(t)))

    def _efforts(self, q, v, a):
        return self._call(self._pin.rnea, q, v, a) + self._armature @ a - self._carried(q)
