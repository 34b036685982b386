"""The effort of each joint of an arm, as kernels that the learner and the controller share.

    u = Y(q, q̇, q̈)·π + armature·q̈ + viscous·q̇ + offset + dry·sign(q̇) + network(q, q̇)
    dry = Coulomb + Σᵢ Stribeckᵢ·(1 + |q̇|/4vᵢ)⁻⁴ + μ₁·|the links' effort| + μ₂·|the motor's effort|

It is linear in θ = (y, each joint's own terms, the network's last layer). θ is measured from what
the URDF declares, in prior standard deviations, and y spans the part of π that shows in efforts.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ct_adapt.adaptation.arm.cholesky import factor
from ct_adapt.adaptation.vectors import dot
from ct_adapt.arrays import Array
from ct_adapt.jit import inner
from ct_adapt.network.kernels import Layout, forward
from ct_adapt.robot.newton_euler import Tree, fill_inertia, fill_regressor, fill_weight

ARMATURE, VISCOUS, OFFSET, COULOMB, LINK_LOAD, MOTOR_LOAD, STRIBECK = range(7)
STRIBECK_SPEEDS = (0.02, 0.06, 0.2)  # rad/s or m/s
OWN_TERMS = STRIBECK + len(STRIBECK_SPEEDS)
# A learned M is used only between these multiples of the URDF's.
LIGHTEST, HEAVIEST = 0.4, 8.0


class Physics(NamedTuple):
    """What is known beforehand of n joints, and what `place` leaves of one motion."""

    tree: Tree
    nominal: Array  # (10·n,), π
    spread: Array  # (r, 10·n): π = nominal + y·spread
    own_nominal: Array  # (n, OWN_TERMS)
    own_spread: Array  # (n, OWN_TERMS)
    unit_spread: Array  # (n, hidden), of the last layer's weights
    compensated: Array  # (10·n,), the π whose weight the drives add themselves; or empty
    is_continuous: NDArray[np.bool_]  # (n,)
    layout: Layout
    parameters: Array  # of the network
    units: Array  # placed: its inputs, hidden layer and outputs
    hidden: Array  # a view of that layer
    regressor: Array  # placed: Y (n, 10·n)
    carried: Array  # placed: (n,), what the drives add
    work: Array  # (2, n, n)


class Values(NamedTuple):
    """θ in SI units: π (10·n,), the joints' own terms, and the change in the last layer."""

    bodies: Array
    own: Array
    last: Array


def declared_values(physics: Physics) -> Values:
    """Return the values for θ = 0."""
    return Values(physics.nominal.copy(), physics.own_nominal.copy(), 0 * physics.unit_spread)


@inner(lean=True, forceinline=False)
def unpack(physics: Physics, theta: Array, values: Values) -> None:
    """Write the values of θ."""
    bodies, start = values.bodies, len(physics.spread)
    for i in range(bodies.size):
        bodies[i] = physics.nominal[i]
    for k in range(start):
        row, times = physics.spread[k], theta[k]
        for i in range(bodies.size):
            bodies[i] += times * row[i]
    joints, hidden = values.last.shape
    for j in range(joints):
        own, last = theta[start + j * OWN_TERMS :], theta[start + joints * OWN_TERMS + j * hidden :]
        for i in range(OWN_TERMS):
            values.own[j, i] = physics.own_nominal[j, i] + physics.own_spread[j, i] * own[i]
        for i in range(hidden):
            values.last[j, i] = physics.unit_spread[j, i] * last[i]


@inner(lean=True)
def place(physics: Physics, motion: Array) -> None:
    """Evaluate the regressor and the network on q, q̇ and q̈ (3, n)."""
    q, v, joints = motion[0], motion[1], motion.shape[1]
    fill_regressor(physics.tree, q, v, motion[2], physics.regressor)
    if physics.compensated.size:
        fill_weight(physics.tree, physics.compensated, physics.carried)
    for j in range(joints):
        physics.units[j] = math.sin(q[j]) if physics.is_continuous[j] else q[j]
        physics.units[joints + j] = v[j]
    forward(physics.layout, physics.parameters, physics.units)


@inner(lean=True)
def known_effort(physics: Physics, j: int) -> float:
    """Return the part of joint j's command that no parameter changes."""
    return physics.units[physics.units.size - physics.carried.size + j] - physics.carried[j]


@inner(lean=True)
def efforts(physics: Physics, values: Values, motion: Array, j: int) -> tuple[float, float, float]:
    """Return joint j's command without dry friction, and the two loads that add to it."""
    own, speed = values.own[j], motion[1, j]
    links = dot(physics.regressor[j], values.bodies)
    motor = links + own[ARMATURE] * motion[2, j] + own[VISCOUS] * speed + own[OFFSET]
    command = motor + known_effort(physics, j) + dot(values.last[j], physics.hidden)
    dry = np.sign(speed) * dry_friction(own, speed, abs(links), abs(motor))
    return command, abs(links), abs(motor + dry)


@inner(lean=True)
def dry_friction(own: Array, speed: float, link_load: float, motor_load: float) -> float:
    """Return the size of one joint's dry friction, which is never negative."""
    size = own[COULOMB] + own[LINK_LOAD] * link_load + own[MOTOR_LOAD] * motor_load
    for i in range(len(STRIBECK_SPEEDS)):
        size += own[STRIBECK + i] * stribeck(speed, i)
    return max(size, 0.0)


@inner(lean=True)
def stribeck(speed: float, i: int) -> float:
    """Return the i-th shape of the friction at low speed. It is close to exp(−|speed|/vᵢ)."""
    root = 1.0 / (1.0 + abs(speed) * (0.25 / STRIBECK_SPEEDS[i]))
    return (root * root) ** 2


@inner(lean=True)
def mean_direction(start: float, end: float, width: float) -> float:
    """Return the mean of clip(v/width, −1, 1), as v goes evenly from `start` to `end`."""
    if abs(end - start) < 1e-3 * width:
        return min(max(0.5 * (start + end) / width, -1.0), 1.0)
    return (_ramp_area(end, width) - _ramp_area(start, width)) / (end - start)


@inner(lean=True)
def _ramp_area(speed: float, width: float) -> float:
    return abs(speed) - 0.5 * width if abs(speed) > width else 0.5 * speed * speed / width


@inner(lean=True)
def fill_safe_inertia(physics: Physics, values: Values, inertia: Array) -> None:
    """Write M (n, n) at the pose that was placed, drawn towards the URDF's until plausible.

    The URDF's own is left in `physics.work[0]`.
    """
    declared, joints = physics.work[0], len(inertia)
    fill_inertia(physics.tree, physics.nominal, declared)
    fill_inertia(physics.tree, values.bodies, inertia)
    for j in range(joints):
        declared[j, j] += physics.own_nominal[j, ARMATURE]
        inertia[j, j] += values.own[j, ARMATURE]
    for attempt in range(12):
        if _exceeds(inertia, LIGHTEST, declared, physics.work[1]) and _exceeds(
            declared, 1 / HEAVIEST, inertia, physics.work[1]
        ):
            return
        for i in range(joints):
            for j in range(joints):
                change = 0.7 * (inertia[i, j] - declared[i, j]) if attempt < 11 else 0.0
                inertia[i, j] = declared[i, j] + change


@inner(lean=True)
def _exceeds(matrix: Array, times: float, other: Array, work: Array) -> bool:
    for i in range(len(matrix)):
        for j in range(i + 1):
            work[i, j] = matrix[i, j] - times * other[i, j]
    return factor(work)
