"""An arm's efforts from its positions and velocities. Evaluating them needs no Pinocchio.

    load   = Y·(k·(π + D·d + P·p) + P·δ)
    effort = load + fᵀ·terms + f_load·direction·|load|

Y is a joint's row of the rigid-body regressor, and π the links' parameters as trained. The payload
p and the corrections d are shared by the joints. Each joint has its own f, for the terms in
`motion`, and a gain k from N·m to the unit of its signal, which may be a current. A wrist that
carries nothing hardly shows its gain, so each joint also has its own share δ of the payload's mass
and first moments. A second gain would do that with fewer numbers, but a filter cannot learn a
product of two unknowns reliably.
"""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ct_adapt.arrays import Array, finite_array
from ct_adapt.errors import InputError
from ct_adapt.jit import inner, jit
from ct_adapt.network.kernels import add_product
from ct_adapt.network.physics import motion
from ct_adapt.network.physics.motion import ESTIMATES, FIRST_ESTIMATE, LOAD, TERMS
from ct_adapt.robot.newton_euler import PER_BODY, Tree, fill_regressor
from ct_adapt.robot.rigid_body import MAX_JOINTS

# The parameters are [p, d], and then [f, k, δ] of each joint. A joint's row of a sample holds
# [Y·P, Y·D, Y·π, terms, `motion.doubt`].
PAYLOAD, CORRECTIONS, MOMENTS = PER_BODY, 16, 4
SHARED, OWN = PAYLOAD + CORRECTIONS, TERMS + 1 + MOMENTS
GAIN, FIRST_MOMENT = TERMS, TERMS + 1  # among a joint's own
_TERMS_START = SHARED + 1
DOUBT = _TERMS_START + TERMS
ROW = DOUBT + 1

# Rows of the noise: variances of the white error, the slow one, and the one at a doubt of 1. Then
# the periods that the slow error lasts.
WHITE, SLOW, DOUBTFUL, SLOW_TIME = range(4)


def _shapes(joints: int) -> dict[str, tuple[int, ...]]:
    return {
        "order": (joints,),  # this and the next three are those of a `Tree`
        "parents": (joints,),
        "placements": (joints, 4, 3),
        "screws": (joints, 2, 3),
        "bodies": (SHARED + 1, PER_BODY * joints),  # [P, D, π], transposed
        "timing": (2,),  # see `motion.advance`
        "speeds": (joints,),
        "mix": (ESTIMATES,),  # of the estimates of the acceleration
        "parameters": (SHARED + OWN * joints,),
        "spreads": (SHARED + OWN * joints,),  # how far each parameter may be off
        "noise": (4, joints),
    }


class Evaluator(NamedTuple):
    """What the kernels take. `rows` (n, ROW) is that of the latest sample."""

    tree: Tree
    bodies: Array  # flat
    timing: Array
    speeds: Array
    mix: Array
    parameters: Array
    motions: Array  # the filters' state, and a copy to answer stray stamps
    accelerations: Array
    regressor: Array
    rows: Array
    gradient: Array  # scratch


class Physics:
    """The immutable arrays of the model above, by name; `train_arm` finds them."""

    def __init__(self, arrays: Mapping[str, ArrayLike]) -> None:
        self.joints = joints = np.size(arrays.get("order", ()))
        if not 0 < joints <= MAX_JOINTS:
            raise InputError(f"the physics must have 1 to {MAX_JOINTS} joints")
        parts = {
            name: finite_array(f"the physics' {name}", arrays.get(name, ()), shape)
            for name, shape in _shapes(joints).items()
        }
        order, parents = parts["order"].tolist(), parts["parents"].tolist()
        if sorted(order) != list(range(joints)) or any(
            parents[int(joint)] not in (-1, *order[:place]) for place, joint in enumerate(order)
        ):
            raise InputError("the physics' joints do not form a tree")
        if any((parts[name] <= 0).any() for name in ("timing", "speeds", "spreads", "noise")):
            raise InputError("the physics' timing, speeds, spreads and noise must be positive")
        for part in parts.values():
            part.setflags(write=False)
        self.arrays = MappingProxyType(parts)

    def __reduce__(self) -> tuple[type, tuple[dict[str, Array]]]:
        return Physics, (dict(self.arrays),)

    def with_parameters(self, parameters: Array) -> "Physics":
        """Return a copy with other parameters."""
        return Physics({**self.arrays, "parameters": parameters})

    @property
    def payload_mass(self) -> float:
        """The mass in kg that the arm carries beyond what it carried in training."""
        masses = self.arrays["bodies"][:PAYLOAD, ::PER_BODY].sum(axis=1)
        return float(masses @ self.arrays["parameters"][:PAYLOAD])

    def efforts(self, t: ArrayLike, x: ArrayLike) -> Array:
        """Return the efforts (k, n) at stamps (k,), for rows that begin [positions, velocities]."""
        return self.efforts_and_doubts(t, x)[0]

    def efforts_and_doubts(self, t: ArrayLike, x: ArrayLike) -> tuple[Array, Array]:
        """Return `efforts`, and the `motion.doubt` of each."""
        x = finite_array("x", x, (None, None))
        if x.shape[1] < 2 * self.joints:
            raise InputError(f"x must hold {self.joints} positions and as many velocities")
        efforts, doubts = np.zeros((2, len(x), self.joints))
        _fill_efforts(new_evaluator(self), finite_array("t", t, (len(x),)), x, efforts, doubts)
        return efforts, doubts


def arrays_of(physics: Physics | None) -> dict[str, Array]:
    """Return copies of the arrays. A model without physics has those of no joints."""
    if physics is None:
        return {name: np.zeros(shape) for name, shape in _shapes(0).items()}
    return {name: part.copy() for name, part in physics.arrays.items()}


def new_evaluator(physics: Physics | None) -> Evaluator:
    """Return an evaluator that has seen no sample."""
    parts = arrays_of(physics)
    joints = len(parts["order"])
    order, parents = (parts[name].astype(np.int64) for name in ("order", "parents"))
    scratch = np.zeros((joints, 4, 3)), np.zeros((joints, joints, 2, 3))
    return Evaluator(
        Tree(order, parents, parts["placements"], parts["screws"], *scratch),
        parts["bodies"].ravel(),
        timing=parts["timing"],
        speeds=parts["speeds"],
        mix=parts["mix"],
        parameters=parts["parameters"],
        motions=np.stack([motion.new_motion(joints)] * 2),
        accelerations=np.zeros(joints),
        regressor=np.zeros((joints, PER_BODY * joints)),
        rows=np.zeros((joints, ROW)),
        gradient=np.zeros(SHARED + OWN),
    )


@jit(lean=True)
def add_efforts(arm: Evaluator, t: float, x: Array, is_kept: bool, efforts: Array) -> bool:
    """Fill `arm.rows` for a sample, add its efforts, and return False if it is a glitch.

    A sample that is not kept leaves no trace.
    """
    joints, state = arm.speeds.size, arm.motions[0 if is_kept else 1]
    q, v, a = x[:joints], x[joints : 2 * joints], arm.accelerations
    for i in range(0 if is_kept else state.size):
        state.flat[i] = arm.motions.flat[i]
    is_sound = motion.advance(state, arm.timing, arm.speeds, t, q, v)
    for j in range(joints):
        a[j] = 0.0
        for i in range(ESTIMATES):
            a[j] += arm.mix[i] * state[FIRST_ESTIMATE + i, j]
    fill_regressor(arm.tree, q, v, a, arm.regressor)
    for j in range(joints):
        row = arm.rows[j]
        row[:] = 0.0
        add_product(arm.bodies, arm.regressor[j], row[:_TERMS_START])
        motion.fill_terms(state, j, arm.speeds[j], a[j], row[_TERMS_START:])
        row[DOUBT] = motion.doubt(state, j, arm.speeds[j])
        efforts[j] += effort(row, arm.parameters, j, arm.gradient)
    return is_sound


@inner(lean=True)
def effort(row: Array, parameters: Array, j: int, gradient: Array) -> float:
    """Return joint j's effort, and fill its gradient in the shared and the joint's parameters."""
    own, terms = parameters[SHARED + OWN * j :], row[_TERMS_START:]
    torque = row[SHARED]
    for i in range(SHARED):
        torque += row[i] * parameters[i]
    load = own[GAIN] * torque
    for i in range(MOMENTS):
        load += row[i] * own[FIRST_MOMENT + i]
    slope = 1.0 + own[LOAD] * terms[LOAD] * np.sign(load)
    for i in range(SHARED):
        gradient[i] = slope * own[GAIN] * row[i]
    for i in range(TERMS):
        gradient[SHARED + i] = terms[i]
    gradient[SHARED + LOAD] *= abs(load)
    gradient[SHARED + GAIN] = slope * torque
    for i in range(MOMENTS):
        gradient[SHARED + FIRST_MOMENT + i] = slope * row[i]
    for i in range(TERMS):
        load += own[i] * gradient[SHARED + i]
    return load


@jit(lean=True)
def _fill_efforts(arm: Evaluator, t: Array, x: Array, efforts: Array, doubts: Array) -> None:
    for k in range(t.size):
        add_efforts(arm, t[k], x[k], True, efforts[k])
        for j in range(arm.speeds.size):
            doubts[k, j] = arm.rows[j, DOUBT]
