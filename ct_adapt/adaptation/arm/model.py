"""The tracking model of an arm whose URDF is known."""

import hashlib
import json

import numpy as np

from ct_adapt.adaptation.arm import physics as terms
from ct_adapt.adaptation.arm.physics import Physics, Values, declared_values
from ct_adapt.adaptation.inverse_model import TrackingModel
from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.jit import jit
from ct_adapt.network.model import Network
from ct_adapt.robot import EffortJoints
from ct_adapt.robot.dynamics import Dynamics
from ct_adapt.sls.problem import Problem

# Prior standard deviations, as shares of a drive's size. They define the meaning of a saved θ.
FRICTION_PRIOR = 0.05  # Coulomb's, and the viscous friction at 1 rad/s
STRIBECK_PRIOR, OFFSET_PRIOR, UNIT_PRIOR = 0.015, 0.003, 0.001
LOAD_PRIOR = 0.05  # of the load
OTHER_JOINTS = 0.2  # on the prior of a unit that reads none of this joint's signals
LEAST_SCALE, LEAST_PEAK = 0.1, 0.3  # of a drive's size
MAX_HIDDEN = 128
_DISAGREEMENT = 2.0  # largest factor between the URDF's inertia and that in B

# After θ, the weights hold the delay and its uncertainty in samples, and each position's noise.
DELAY, DELAY_DOUBT, NOISE = range(3)


class ArmModel(TrackingModel):
    """u ≈ the URDF's rigid-body dynamics, friction, and a network for what those leave.

    sizes (n,): the efforts that the drives are built for. size: the number of entries in θ.
    held_inertia (n, n): the M that the problem's B stands for.
    payload (10, r): the change in y for one standard deviation of each of a payload's parameters.
    """

    def __init__(self, network: Network, problem: Problem) -> None:
        if network.body is None:
            raise InputError("the model holds no URDF")
        joints = len(network.body.joints)
        _check_layout(network, problem, joints)
        super().__init__(network, problem)
        self.dynamics = dynamics = Dynamics(network.body)
        self.held_inertia = _held_inertia(problem, dynamics)
        self.sizes, self.usual_inertia = dynamics.drive_sizes(), dynamics.usual_inertia()
        self.is_angle = problem.robot.is_angle[:joints].copy()

        motions = dynamics.random_motions(200)
        loads = (
            dynamics.efforts(*motions)
            + dynamics.regressor(*motions) @ dynamics.payload_spread[:, 0]
        )
        self.scale = np.maximum(loads.std(axis=0), LEAST_SCALE * self.sizes)
        self.peak = np.maximum(np.abs(loads).max(axis=0), LEAST_PEAK * self.sizes)
        self.top_speed = dynamics.top_speed
        poses = np.nan_to_num([dynamics.lower, dynamics.upper], neginf=-np.pi, posinf=np.pi)
        self.state_range = np.hstack([poses, [-self.top_speed, self.top_speed]])

        directions = dynamics.identifiable()
        self.payload = directions[len(dynamics.nominal) :].copy()
        spread = np.hstack([dynamics.link_spread, dynamics.payload_spread]) @ directions
        self.physics = physics = self._physics(spread.T.copy())
        self.size = len(physics.spread) + physics.own_spread.size + physics.unit_spread.size
        self.prior = np.ones(self.size + NOISE + joints)
        described = json.dumps([network.body.to_mapping(), self.dt, self.size]).encode()
        self.fingerprint = hashlib.sha256(described + physics.parameters.tobytes()).hexdigest()[:12]
        self.declared = declared_values(physics)

    def evaluate(self, state: Array, following: Array) -> tuple[Array, Array]:
        """Return the URDF's command (n,), and the regressor (n, 10·n), for one sample's motion."""
        (q, v), change = np.split((state + following) / 2, 2), following - state
        motion = np.array([q, v, change[self.commands :] / self.dt])
        return self.command(self.declared, motion), self.physics.regressor.copy()

    def with_units(self, state: Array, following: Array) -> tuple[Array, Array]:
        """Return the URDF's command and the network's units, which the next call overwrites."""
        return self.evaluate(state, following)[0], self.physics.units

    def command(self, values: Values, motion: Array) -> Array:
        """Return the command (n,) that these values give for q, q̇ and q̈ (3, n)."""
        command = np.empty(self.commands)
        _command(self.physics, values, motion, command)
        return command

    def inertia(self, values: Values, pose: Array) -> Array:
        """Return the M (n, n) that the feedback takes for these values, at a pose (n,)."""
        inertia = np.empty((self.commands, self.commands))
        _inertia(self.physics, values, np.array([pose, 0 * pose, 0 * pose]), inertia)
        return inertia

    def values(self, theta: Array) -> Values:
        """Return θ in SI units."""
        values = declared_values(self.physics)
        _unpack(self.physics, theta, values)
        return values

    def covers(self, state: Array) -> bool:
        """Return True, since physics holds everywhere."""
        return True

    def _physics(self, spread: Array) -> Physics:
        dynamics, network, joints = self.dynamics, self.network, self.commands
        nominal, own = np.zeros((2, joints, terms.OWN_TERMS))
        declared = [terms.ARMATURE, terms.VISCOUS, terms.COULOMB]
        nominal[:, declared] = np.transpose(
            [dynamics.armature, dynamics.damping, dynamics.friction]
        )
        own[:, terms.ARMATURE] = dynamics.armature_spread()
        own[:, [terms.VISCOUS, terms.COULOMB]] = FRICTION_PRIOR * self.sizes[:, None]
        own[:, terms.OFFSET] = OFFSET_PRIOR * self.sizes
        own[:, [terms.LINK_LOAD, terms.MOTOR_LOAD]] = LOAD_PRIOR
        own[:, terms.STRIBECK :] = STRIBECK_PRIOR * self.sizes[:, None]
        reads = np.square(network.weights[0]).reshape(-1, 2, joints).sum(axis=1).T
        shares = np.maximum(np.sqrt(reads / (reads.sum(axis=0) + 1e-300)), OTHER_JOINTS)
        units = np.zeros(sum(network.sizes))
        return Physics(
            dynamics.tree,
            dynamics.nominal,
            spread,
            nominal,
            own,
            np.ascontiguousarray(UNIT_PRIOR * self.sizes[:, None] * shares),
            dynamics.nominal if dynamics.body.compensates_gravity else np.zeros(0),
            dynamics.is_continuous,
            *network.packed(),
            units,
            units[2 * joints : -joints],
            np.zeros((joints, len(dynamics.nominal))),
            np.zeros(joints),
            np.zeros((2, joints, joints)),
        )


def _check_layout(network: Network, problem: Problem, joints: int) -> None:
    sizes = network.sizes
    is_plain = network.features.width == network.features.size and network.physics is None
    if not (is_plain and sizes[::2] == (2 * joints, joints) and len(sizes) == 3):
        raise InputError(
            "this model has a URDF, but is not one for tracking: `ct-adapt trial` writes those"
        )
    if sizes[1] > MAX_HIDDEN:
        raise InputError(f"an arm's network has at most {MAX_HIDDEN} hidden units, not {sizes[1]}")
    if not isinstance(problem.robot, EffortJoints) or problem.command_size != joints:
        raise InputError(
            f"the model is of {joints} effort_joints, and the posterior of "
            f"{problem.command_size} {problem.robot.robot_type}"
        )


def _held_inertia(problem: Problem, dynamics: Dynamics) -> Array:
    """Return the M in B, once it is known to be the URDF's at the problem's operating point."""
    joints = dynamics.size
    push = problem.B[joints:] / problem.dt
    ratios = np.linalg.eigvals(push @ dynamics.inertia(problem.robot.reference[:joints]))
    worst = ratios[np.abs(np.log(ratios + 1e-12j)).argmax()]
    if abs(np.log(worst + 1e-12j)) > np.log(_DISAGREEMENT):
        raise InputError(
            f"the model and the posterior do not describe one robot: the URDF has {worst.real:.2g} "
            "times the inertia in B. Use the two files of one trial"
        )
    return np.asarray(np.linalg.inv(push), float)


@jit(lean=True)
def _command(physics: Physics, values: Values, motion: Array, command: Array) -> None:
    terms.place(physics, motion)
    for j in range(command.size):
        smooth, link_load, motor_load = terms.efforts(physics, values, motion, j)
        dry = terms.dry_friction(values.own[j], motion[1, j], link_load, motor_load)
        command[j] = smooth + np.sign(motion[1, j]) * dry


@jit(lean=True)
def _inertia(physics: Physics, values: Values, motion: Array, inertia: Array) -> None:
    terms.place(physics, motion)
    terms.fill_safe_inertia(physics, values, inertia)


@jit(lean=True)
def _unpack(physics: Physics, theta: Array, values: Values) -> None:
    terms.unpack(physics, theta, values)
