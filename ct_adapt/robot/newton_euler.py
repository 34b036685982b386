"""The torque regressor and the inertia matrix of a tree of rigid bodies, as kernels.

    τ = Y(q, q̇, q̈)·π,   π = (m, m·c, Ixx, Ixy, Iyy, Ixz, Iyz, Izz) of each body, about its joint

They give what Pinocchio gives, and other kernels can call them. Body i is the one that joint i
moves. Vectors are tuples, which stay in registers.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ct_adapt.arrays import Array
from ct_adapt.jit import inner, jit

GRAVITY = 9.81  # m/s², along −z of the root
PER_BODY = 10  # parameters

Vector = tuple[float, float, float]
Rotation = tuple[Vector, Vector, Vector]  # its columns

_SPIN, _SPIN_RATE, _ACCELERATION, _UP = range(4)


class Tree(NamedTuple):
    """The geometry of n joints, and the scratch space that `fill_regressor` leaves a pose in."""

    order: NDArray[np.int64]  # (n,), parents before their children
    parents: NDArray[np.int64]  # (n,), −1 for the root
    placements: Array  # (n, 4, 3): each joint's axes and origin in its parent's frame, at q = 0
    screws: Array  # (n, 2, 3): angular and linear velocity for q̇ = 1; one of them is zero
    motions: Array  # (n, 4, 3), scratch: ω, ω̇, the origin's acceleration less gravity, and −gravity
    axes: Array  # (n, n, 2, 3), scratch: the screw of joint j in the frame of body i, at [i, j]


@inner(lean=True)
def _get(values: Array) -> Vector:
    return values[0], values[1], values[2]


@inner(lean=True)
def _put(values: Array, a: Vector) -> None:
    values[0], values[1], values[2] = a


@inner(lean=True)
def _add(a: Vector, b: Vector, times: float) -> Vector:
    return a[0] + times * b[0], a[1] + times * b[1], a[2] + times * b[2]


@inner(lean=True)
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inner(lean=True)
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inner(lean=True)
def _into(frame: Rotation, a: Vector) -> Vector:
    return _dot(frame[0], a), _dot(frame[1], a), _dot(frame[2], a)


@inner(lean=True)
def _out_of(frame: Rotation, a: Vector) -> Vector:
    return _add(_add(_add((0.0, 0.0, 0.0), frame[0], a[0]), frame[1], a[1]), frame[2], a[2])


@inner(lean=True)
def _turned(a: Vector, axis: Vector, sine: float, versine: float) -> Vector:
    across = _cross(axis, a)
    return _add(_add(a, across, sine), _cross(axis, across), versine)


@jit(lean=True)
def fill_regressor(tree: Tree, q: Array, v: Array, a: Array, regressor: Array) -> None:
    """Write Y into the first 10·n columns of `regressor` (n, at least 10·n), which start as 0."""
    zero = (0.0, 0.0, 0.0)
    for place, i in enumerate(tree.order):
        parent, placement = tree.parents[i], tree.placements[i]
        turn, slide = _get(tree.screws[i, 0]), _get(tree.screws[i, 1])
        fixed = (_get(placement[0]), _get(placement[1]), _get(placement[2]))
        axis, sine, versine = _out_of(fixed, turn), math.sin(q[i]), 1.0 - math.cos(q[i])
        frame = (
            _turned(fixed[0], axis, sine, versine),
            _turned(fixed[1], axis, sine, versine),
            _turned(fixed[2], axis, sine, versine),
        )
        origin = _add(_get(placement[3]), _out_of(fixed, slide), q[i])

        spin, spin_rate, linear, up = zero, zero, (0.0, 0.0, GRAVITY), (0.0, 0.0, GRAVITY)
        if parent >= 0:
            above = tree.motions[parent]
            spin, spin_rate, up = _get(above[_SPIN]), _get(above[_SPIN_RATE]), _get(above[_UP])
            linear = _add(_get(above[_ACCELERATION]), _cross(spin_rate, origin), 1.0)
            linear = _add(linear, _cross(spin, _cross(spin, origin)), 1.0)
        spin = _into(frame, spin)
        linear = _add(_add(_into(frame, linear), slide, a[i]), _cross(spin, slide), 2 * v[i])
        spin_rate = _add(_add(_into(frame, spin_rate), turn, a[i]), _cross(spin, turn), v[i])
        spin = _add(spin, turn, v[i])
        _put(tree.motions[i, _SPIN], spin)
        _put(tree.motions[i, _SPIN_RATE], spin_rate)
        _put(tree.motions[i, _ACCELERATION], linear)
        _put(tree.motions[i, _UP], _into(frame, up))

        for j in tree.order[: place + 1]:
            angular, along = (turn, slide) if j == i else (zero, zero)
            if j != i and parent >= 0:
                angular = _get(tree.axes[parent, j, 0])
                along = _add(_get(tree.axes[parent, j, 1]), _cross(angular, origin), 1.0)
                angular, along = _into(frame, angular), _into(frame, along)
            _put(tree.axes[i, j, 0], angular)
            _put(tree.axes[i, j, 1], along)
            _fill_row(angular, along, spin, spin_rate, linear, regressor[j, PER_BODY * i :])


@inner(lean=True)
def _fill_row(s: Vector, along: Vector, w: Vector, dw: Vector, linear: Vector, row: Array) -> None:
    """Write what each of a body's parameters adds to the effort of the joint (s, along)."""
    row[0] = _dot(along, linear)
    moment = _add(_cross(along, dw), _cross(w, _cross(w, along)), 1.0)
    row[1], row[2], row[3] = _add(moment, _cross(linear, s), 1.0)
    c = _cross(s, w)
    row[4] = s[0] * dw[0] + c[0] * w[0]
    row[5] = s[0] * dw[1] + s[1] * dw[0] + c[0] * w[1] + c[1] * w[0]
    row[6] = s[1] * dw[1] + c[1] * w[1]
    row[7] = s[0] * dw[2] + s[2] * dw[0] + c[0] * w[2] + c[2] * w[0]
    row[8] = s[1] * dw[2] + s[2] * dw[1] + c[1] * w[2] + c[2] * w[1]
    row[9] = s[2] * dw[2] + c[2] * w[2]


@jit(lean=True)
def fill_inertia(tree: Tree, parameters: Array, inertia: Array) -> None:
    """Write M (n, n) of these parameters (10·n,), at the pose of the last `fill_regressor`."""
    inertia[:] = 0.0
    for place, i in enumerate(tree.order):
        p = parameters[PER_BODY * i :]
        moment = (p[1], p[2], p[3])
        rotational = ((p[4], p[5], p[7]), (p[5], p[6], p[8]), (p[7], p[8], p[9]))
        for column in range(place + 1):
            j = tree.order[column]
            angular, along = _get(tree.axes[i, j, 0]), _get(tree.axes[i, j, 1])
            force = _add(_cross(angular, moment), along, p[0])
            torque = _add(_into(rotational, angular), _cross(moment, along), 1.0)
            for k in tree.order[: column + 1]:
                other = tree.axes[i, k]
                inertia[j, k] += _dot(_get(other[0]), torque) + _dot(_get(other[1]), force)
                inertia[k, j] = inertia[j, k]


@jit(lean=True)
def fill_weight(tree: Tree, parameters: Array, weight: Array) -> None:
    """Write the efforts (n,) that carry these bodies, at the pose of the last `fill_regressor`."""
    weight[:] = 0.0
    for place, i in enumerate(tree.order):
        p, up = parameters[PER_BODY * i :], _get(tree.motions[i, _UP])
        torque = _cross((p[1], p[2], p[3]), up)
        for j in tree.order[: place + 1]:
            axis = tree.axes[i, j]
            weight[j] += _dot(_get(axis[0]), torque) + p[0] * _dot(_get(axis[1]), up)


@jit(lean=True)
def fill_regressors(tree: Tree, q: Array, v: Array, a: Array, regressors: Array) -> None:
    """Run `fill_regressor` on each row of q, v and a (rows, n)."""
    for k in range(len(q)):
        fill_regressor(tree, q[k], v[k], a[k], regressors[k])
