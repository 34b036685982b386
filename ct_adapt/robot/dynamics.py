"""A URDF's rigid-body dynamics, and how far its parameters may be off. Pinocchio reads it.

command = Y(q, q̇, q̈)·π + armature·q̈ + friction − the weight that the drives add themselves
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import block_diag

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError, unknown_name
from ct_adapt.robot.newton_euler import (
    PER_BODY,
    Tree,
    fill_inertia,
    fill_regressor,
    fill_regressors,
)
from ct_adapt.robot.rigid_body import RigidBody

# Prior standard deviations.
LINK_MASS = 0.15  # of each link's own
LINK_SHIFT = 0.02  # of the reach: how far its centre of mass may be off
PAYLOAD_MASS = 0.2  # of the moving links' mass
PAYLOAD_SHIFT = 0.06  # of the reach: its distance from the tip, and its size
ARMATURE = 0.3  # of the joint's inertia, or else the declared armature if that is more
_OVERSIZE = 3.0  # a drive is taken for at most this many times its load, whatever the URDF says
_SHORTEST_REACH = 0.1  # m
_NO_LIMIT = 1e9
_NEGLIGIBLE = 1e-3  # of a joint's uncertain effort


def pinocchio() -> Any:
    """Return the module, or say how to install it."""
    try:
        import pinocchio as pin

        return pin.buildModelFromXML and pin  # PyPI's `pinocchio` is another project
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"the dynamics of a URDF need Pinocchio ({error}): pip install pin, or "
            "apt install ros-$ROS_DISTRO-pinocchio"
        ) from None


class Dynamics:
    """The dynamics of n joints, in the order of `body.joints`. Units are SI.

    model: Pinocchio's, with the other joints locked; `columns` (n,) are their places in its v.
    tree: the geometry, for the kernels in `newton_euler`.
    nominal (10·n,): π by the URDF. armature, friction, damping (n,): as declared.
    lower, upper, top_speed, top_effort (n,): the URDF's limits, infinite where it has none.
    link_spread (10·n, 10·n), payload_spread (10·n, 10): π = nominal + spread·z, for a standard
        normal z. The payload is on the joint furthest from the root, about the last frame there.
    payload_mass: kg of payload for a 1 in the first entry of its z. The others add no mass.
    """

    def __init__(self, body: RigidBody) -> None:
        self.body, self.size = body, len(body.joints)
        self.model = model = _locked_model(body)
        ids = [model.getJointId(name) for name in body.joints]
        self.columns = columns = np.array([model.idx_vs[i] for i in ids])
        self.tree = _tree(model, ids)
        self.nominal = np.concatenate([model.inertias[i].toDynamicParameters() for i in ids])
        masses = self.nominal[::PER_BODY]
        if not (np.isfinite(self.nominal).all() and masses.min() >= 0 and masses.sum() > 0):
            raise InputError("the URDF's moving links need finite <inertial> entries, with a mass")
        self.armature = np.array(body.armature)
        self.friction, self.damping = np.abs([model.friction[columns], model.damping[columns]])

        places = [model.idx_qs[i] for i in ids]
        lower, upper = model.lowerPositionLimit[places], model.upperPositionLimit[places]
        is_free = (
            np.array([model.nqs[i] == 2 for i in ids]) | (lower >= upper) | (upper > _NO_LIMIT)
        )
        self.is_continuous = is_free & self.tree.screws[:, 0].any(axis=1)
        self.lower, self.upper = np.where(is_free, -np.inf, lower), np.where(is_free, np.inf, upper)
        limits = np.array([model.velocityLimit[columns], model.effortLimit[columns]])
        self.top_speed, self.top_effort = np.where(
            (limits > 0) & (limits < _NO_LIMIT), limits, np.inf
        )

        last = max(ids, key=lambda i: len(model.supports[i]))
        ends = [frame.placement.translation for frame in model.frames if frame.parentJoint == last]
        tip = max([*ends, model.inertias[last].lever], key=lambda end: float(end @ end))
        links = [model.jointPlacements[i].translation for i in list(model.supports[last])[2:]]
        reach = max(np.linalg.norm([*links, tip], axis=1).sum(), _SHORTEST_REACH)
        self.link_spread = block_diag(
            *(_link_spread(model.inertias[i], LINK_SHIFT * reach) for i in ids)
        )
        self.payload_mass = PAYLOAD_MASS * float(masses.sum())
        self.payload_spread = np.zeros((len(self.nominal), PER_BODY))
        start = PER_BODY * ids.index(last)
        self.payload_spread[start : start + PER_BODY] = self.payload_mass * _mass_spread(
            tip, PAYLOAD_SHIFT * reach
        )

    def regressor(self, q: ArrayLike, v: ArrayLike, a: ArrayLike) -> Array:
        """Return Y (..., n, 10·n) for positions, velocities and accelerations (..., n)."""
        motion = np.array(np.broadcast_arrays(q, v, a), float)
        if motion.shape[1:][-1:] != (self.size,):
            raise InputError(f"expected rows of {self.size} joints, not shape {motion.shape[1:]}")
        rows = motion.reshape(3, -1, self.size)
        regressors = np.zeros((rows.shape[1], self.size, len(self.nominal)))
        fill_regressors(self.tree, *rows, regressors)
        return regressors.reshape(*motion.shape[1:], -1)

    def efforts(self, q: ArrayLike, v: ArrayLike, a: ArrayLike) -> Array:
        """Return the commands (..., n) that this motion needs by the URDF, without friction."""
        efforts = self.regressor(q, v, a) @ self.nominal + self.armature * np.asarray(a)
        return np.asarray(efforts - self.weight(q) if self.body.compensates_gravity else efforts)

    def weight(self, q: ArrayLike) -> Array:
        """Return the efforts (..., n) that carry the URDF's links."""
        return np.asarray(self.regressor(q, 0.0, 0.0) @ self.nominal)

    def inertia(self, q: ArrayLike) -> Array:
        """Return M (n, n) at one pose (n,), with the armature."""
        pose, inertia = np.array(q, float).reshape(self.size), np.empty((self.size, self.size))
        fill_regressor(self.tree, pose, pose, pose, np.zeros((self.size, len(self.nominal))))
        fill_inertia(self.tree, self.nominal, inertia)
        return inertia + np.diag(self.armature)

    def configuration(self, q: Array) -> Array:
        """Return Pinocchio's q for these positions (n,): cos and sin for a continuous joint."""
        ordered = np.empty(self.size)
        ordered[self.columns] = q
        if self.model.nq == self.size:
            return ordered
        pin = pinocchio()
        return np.asarray(pin.integrate(self.model, pin.neutral(self.model), ordered))

    def random_motions(self, count: int, seed: int = 0) -> Array:
        """Return q, q̇ and q̈ (3, count, n): anywhere within the limits, at everyday speeds."""
        random, shape = np.random.default_rng(seed), (count, self.size)
        low = np.where(np.isfinite(self.lower), self.lower, -np.pi)
        high = np.where(np.isfinite(self.upper), self.upper, np.pi)
        speed = np.minimum(self.top_speed / 2, 1.0)
        rates = speed * random.normal(size=shape), 2 * speed * random.normal(size=shape)
        return np.array([random.uniform(low, high, shape), *rates])

    def drive_sizes(self) -> Array:
        """Return the efforts (n,) that the drives are built for, which their friction follows."""
        q, v, a = self.random_motions(200)
        effects = self.regressor(q, v, a) @ (self.nominal + self.payload_spread[:, 0])
        loads = _OVERSIZE * np.abs(effects + self.armature * a).max(axis=0)
        limits = np.where(np.isfinite(self.top_effort), self.top_effort, loads)
        return np.asarray(np.maximum(limits * min((loads / limits).max(), 1.0), 1e-9))

    def usual_inertia(self) -> Array:
        """Return the diagonal (n,) of M, averaged over the workspace."""
        poses = self.random_motions(32)[0]
        return np.asarray(np.mean([np.diag(self.inertia(q)) for q in poses], axis=0))

    def armature_spread(self) -> Array:
        """Return how far (n,) the armature may be off. A geared rotor can outweigh its link."""
        return np.asarray(np.maximum(self.armature, ARMATURE * self.usual_inertia()))

    def identifiable(self) -> Array:
        """Return orthonormal columns V (10·n + 10, r) that span the z which show in the efforts.

        z is that of [link_spread, payload_spread]. With z = V·y, y is standard normal too.
        """
        spread = np.hstack([self.link_spread, self.payload_spread])
        effects = self.regressor(*self.random_motions(200)) @ spread
        sizes = np.sqrt((effects**2).sum(axis=(0, 2)))
        effects /= np.maximum(sizes, 1e-9 * sizes.max())[:, None]
        _, values, directions = np.linalg.svd(
            effects.reshape(-1, spread.shape[1]), full_matrices=False
        )
        directions = directions[values > _NEGLIGIBLE]
        largest = directions[np.arange(len(directions)), np.abs(directions).argmax(axis=1)]
        return np.asarray(directions.T * np.sign(largest))  # the same signs on any machine


def _locked_model(body: RigidBody) -> Any:
    pin = pinocchio()
    try:
        model = pin.buildModelFromXML(body.urdf)
    except (ValueError, RuntimeError, TypeError) as error:
        raise InputError(f"Pinocchio cannot read the URDF: {error}") from None
    names = list(model.names)[1:]
    for name in body.joints:
        if name not in names:
            raise unknown_name("movable joint of the URDF", name, names)
        if model.nvs[model.getJointId(name)] != 1:
            raise InputError(f"joint {name!r} must be revolute, continuous or prismatic")
    locked = [model.getJointId(name) for name in names if name not in body.joints]
    pose = pin.neutral(model)
    for place in (model.idx_qs[i] for i in locked if model.nqs[i] == 1):
        pose[place] = min(
            max(0.0, model.lowerPositionLimit[place]), model.upperPositionLimit[place]
        )
    return pin.buildReducedModel(model, locked, pose) if locked else model


def _tree(model: Any, ids: list[int]) -> Tree:
    pin, data, count = pinocchio(), model.createData(), len(ids)
    pin.computeJointJacobians(model, data, pin.neutral(model))
    jacobians = [pin.getJointJacobian(model, data, i, pin.LOCAL).reshape(6, -1) for i in ids]
    screws = [
        each[:, model.idx_vs[i]].reshape(2, 3) for i, each in zip(ids, jacobians, strict=True)
    ]
    placements = np.array([model.jointPlacements[i].homogeneous[:3].T for i in ids], order="C")
    if not (np.isfinite(placements).all() and np.allclose(np.square(screws).sum(axis=(1, 2)), 1)):
        raise InputError("each of the URDF's joints needs a finite origin and an axis")
    return Tree(
        np.argsort(ids).astype(np.int64),
        np.array([ids.index(p) if (p := model.parents[i]) else -1 for i in ids], np.int64),
        placements,
        np.array(screws)[:, ::-1].copy(),
        np.zeros((count, 4, 3)),
        np.zeros((count, count, 2, 3)),
    )


def _point_mass(place: Array) -> Array:
    """Return the parameters (10,) of 1 kg at this place."""
    inertia = place @ place * np.eye(3) - np.outer(place, place)
    return np.concatenate([[1.0], place, inertia[np.tril_indices(3)]])


def _mass_spread(place: Array, shift: float) -> Array:
    """Return columns (10, 10): 1 kg here, its shift along each axis, and its own inertia."""
    shifts = [(_point_mass(place + s) - _point_mass(place - s)) / 2 for s in shift * np.eye(3)]
    return np.column_stack([_point_mass(place), *shifts, shift**2 * np.eye(PER_BODY, 6, -4)])


def _link_spread(inertia: Any, shift: float) -> Array:
    spread = inertia.mass * _mass_spread(inertia.lever, shift)
    spread[:, 0] = LINK_MASS * inertia.toDynamicParameters()
    spread[4:, 4:] += LINK_MASS * np.trace(inertia.inertia) / 3 * np.eye(6)
    return np.asarray(spread)
