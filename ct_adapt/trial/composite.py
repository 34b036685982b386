"""Composite adaptive control (Slotine and Li, 1989), on Pinocchio and NumPy: the peer to beat."""

from collections import deque
from collections.abc import Callable

import numpy as np
from scipy.linalg import block_diag, lapack

from ct_adapt.arrays import Array
from ct_adapt.robot import Robot
from ct_adapt.robot.dynamics import Dynamics, pinocchio
from ct_adapt.robot.rigid_body import RigidBody

# Tuned for the least error in `python -m benchmarks.arms`, on the seed that ours was set on.
DAMPING = 1.74
SMOOTHING = 0.012  # s, of the low-pass filter on the regressor and the command
FRICTION_WIDTH = 0.005  # rad/s or m/s, of tanh(v/width)
LABEL_NOISE = 0.002  # of a drive's size, at 100 Hz
DRIFT, PAYLOAD_DRIFT = 1e-3, 0.02  # share of the prior variance that is added each second
TRACKING_GAIN = 0.3
FRICTION_PRIOR = 0.05  # of a drive's size; viscous friction likewise, for each rad/s


class RigidBodyPeer:
    """What the model-based peers share. They are told the `delay`, in samples."""

    def __init__(
        self, body: RigidBody, robot: Robot, dt: float, delay: int, bandwidth: float
    ) -> None:
        self._dynamics = dynamics = Dynamics(body)
        self._robot, self._dt, self.delay, self._bandwidth = robot, dt, delay, bandwidth
        self._pin, self._data = pinocchio(), dynamics.model.createData()
        self._order = np.argsort(dynamics.columns)  # from the signals' order to Pinocchio's
        self._is_plain = (np.diff(self._order) > 0).all() and dynamics.model.nq == dynamics.size
        self._armature = np.diag(dynamics.armature)
        self._sent: deque[Array] = deque(maxlen=delay + 1)
        self._last: Array | None = None

    def _call(self, function: Callable[..., Array], q: Array, *rates: Array) -> Array:
        """Call Pinocchio. The result's rows are in the signals' order."""
        dynamics = self._dynamics
        if self._is_plain:
            return function(dynamics.model, self._data, q, *rates)
        arguments = dynamics.configuration(q), *(rate[self._order] for rate in rates)
        return function(dynamics.model, self._data, *arguments)[dynamics.columns]

    def _motion(self, state: Array, following: Array) -> tuple[Array, Array, Array]:
        """Return q, q̇ and q̈ in the middle of the sample between two states."""
        joints, change = self._dynamics.size, self._robot.difference(following, state)
        middle = state + 0.5 * change
        return middle[:joints], middle[joints:], change[joints:] / self._dt

    def _planned(self, at: Callable[[float], Array], t: float) -> tuple[Array, Array, Array]:
        ahead = t + self.delay * self._dt
        return self._motion(at(ahead), at(ahead + self._dt))

    def _feedback(self, state: Array, reference: Array) -> Array:
        """Return M(q)·(ω²e + 1.74ωė), for e = reference − state."""
        joints, omega = self._dynamics.size, self._bandwidth
        error = self._robot.difference(reference, state)
        inertia = self._call(self._pin.crba, state[:joints])
        inertia = inertia if self._is_plain else inertia[:, self._dynamics.columns]
        wanted = omega**2 * error[:joints] + DAMPING * omega * error[joints:]
        return np.asarray((inertia + self._armature) @ wanted)

    def _carried(self, q: Array) -> Array | float:
        """Return what the drives add to a command themselves."""
        if not self._dynamics.body.compensates_gravity:
            return 0.0
        return self._call(self._pin.computeGeneralizedGravity, q)

    def _send(self, state: Array, command: Array) -> Array:
        command = np.minimum(np.maximum(command, self._robot.lowest), self._robot.highest)
        self._sent.append(command)
        self._last = state
        return command


class Composite(RigidBodyPeer):
    """u = Y(reference, one delay ahead)·θ + M(q)·(ω²e + 1.74ωė).

    θ holds the links' inertial parameters and each joint's armature, viscous and dry friction. A
    Kalman filter takes them from the low-passed regressor of the measured motion, and from the
    tracking error. Its prior on the links and the payload is the one that ours has.
    `drift` scales how fast it forgets.
    """

    def __init__(
        self,
        body: RigidBody,
        robot: Robot,
        dt: float,
        delay: int,
        bandwidth: float,
        drift: float = 1.0,
    ) -> None:
        super().__init__(body, robot, dt, delay, bandwidth)
        dynamics, sizes = self._dynamics, self._dynamics.drive_sizes()
        joints, bodies = dynamics.size, np.arange(len(dynamics.nominal))
        bodies = bodies.reshape(joints, -1)[self._order].ravel()
        declared = dynamics.armature, dynamics.damping, dynamics.friction
        self.parameters = np.concatenate([dynamics.nominal[bodies], *declared])
        spreads = [dynamics.armature_spread(), FRICTION_PRIOR * sizes, FRICTION_PRIOR * sizes]
        links, payload = dynamics.link_spread[bodies], dynamics.payload_spread[bodies]
        prior = block_diag(links @ links.T, np.diag(np.concatenate(spreads) ** 2))
        payload = np.pad(payload @ payload.T, (0, 3 * joints))
        self._covariance = prior + payload
        self._drift = drift * dt * (DRIFT * prior + PAYLOAD_DRIFT * payload)
        self._noise = np.diag((LABEL_NOISE * sizes) ** 2 * 0.01 / dt)
        self._blend = -np.expm1(-dt / SMOOTHING)
        self._regressor, self._smooth = np.zeros((2, joints, len(self.parameters)))
        self._label = np.zeros(joints)
        rows = np.tile(np.arange(joints), 3)
        self._own = rows * len(self.parameters) + len(bodies) + np.arange(3 * joints)

    def step(self, t: float, state: Array, at: Callable[[float], Array]) -> Array:
        """Return the command (n,) for the state (2n,) at t seconds; `at` gives the reference."""
        feedback = self._feedback(state, at(t))
        if self._last is not None and len(self._sent) > self.delay:
            self._learn(self._motion(self._last, state), feedback)
        planned = self._planned(at, t)
        command = self._filled(*planned) @ self.parameters - self._carried(planned[0])
        return self._send(state, command + feedback)

    def _filled(self, q: Array, v: Array, a: Array) -> Array:
        regressor = self._regressor
        regressor[:, : 10 * len(q)] = self._call(self._pin.computeJointTorqueRegressor, q, v, a)
        regressor.flat[self._own] = np.concatenate([a, v, np.tanh(v / FRICTION_WIDTH)])
        return regressor

    def _learn(self, motion: tuple[Array, Array, Array], feedback: Array) -> None:
        """θ += K·(prediction error + γ·feedback), where the feedback is M·s for a sliding s."""
        smooth = self._smooth
        smooth += self._blend * (self._filled(*motion) - smooth)
        self._label += self._blend * (self._sent[0] + self._carried(motion[0]) - self._label)
        spread = smooth @ self._covariance
        gain = lapack.dposv(spread @ smooth.T + self._noise, spread)[1]
        self.parameters += (
            self._label - smooth @ self.parameters + TRACKING_GAIN * feedback
        ) @ gain
        self._covariance += self._drift - spread.T @ gain
