"""Turns an arm's samples into equations for θ, from the positions alone.

A position's second difference is the mean acceleration over two samples. A triangular window over
those is a second difference with a longer stride, so that its noise falls with the square of that.
Windows overlap by half. Each gives one equation for each joint and possible delay d:

    u[k − d] − M·(q̈ − r̈) = effort(q, q̇, r̈)

The regressor takes the reference's acceleration r̈, which has no noise that could bias θ. The
filter moves the rest of q̈ into it where that is well above the noise.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ct_adapt.adaptation.arm import physics as terms
from ct_adapt.adaptation.arm.model import ArmModel
from ct_adapt.adaptation.arm.physics import OWN_TERMS, Physics, Values
from ct_adapt.adaptation.vectors import add_scaled
from ct_adapt.arrays import Array
from ct_adapt.jit import inner
from ct_adapt.jit.state import Record, record
from ct_adapt.samples.wrap import short_way

# Set on the UR5 and the Panda of `python -m benchmarks.arms`, with seeds that it does not report.
SHORTEST_STRIDE, LONGEST_STRIDE = 0.03, 0.15  # s
ACCELERATION_NOISE = 0.1  # rad/s², to which a longer stride brings the positions' noise down
STICKING_SPEED = 0.009  # rad/s or m/s, below which the direction of friction is not known,
STALLED = 0.05  # unless the reference goes faster than this
FIRST_NOISE, LEAST_NOISE = 1e-4, 1e-7  # rad or m

# The columns that a window has for each joint, before the regressors.
UNPLANNED, STICKING, BREAKAWAY, SPEED, OWN = range(5)
BODIES = OWN + OWN_TERMS
_PAST = 5  # positions that are kept


class Windows(NamedTuple):
    """Sums (2, n, columns) of the window that ends next, and of the one after it.

    A row holds the columns above, then Y, the hidden units, and the label of each delay.
    """

    sums: Array
    row: Array  # (columns,), scratch
    steps: Array  # (_PAST, n): the latest changes in the measured position, the newest first
    errors: Array  # (_PAST, n), of the position
    wanted: Array  # (3, n): the reference's latest velocities
    lead: Array  # (n,): the measured velocity less the reference's, smoothed as its noise needs
    position: Array  # (n,)
    centre: Array  # (n,): the positions in the middle of the window that ends next
    commands: Array  # (delays + 1, n), the newest first
    motion: Array  # (3, n), scratch
    noise: Array  # (2, n): each position's standard deviation, and the samples that showed it
    is_angle: NDArray[np.bool_]
    now: Record


def new_windows(model: ArmModel, delays: int, noise: Array) -> Windows:
    """Return empty windows, which keep their estimate of the noise in `noise`."""
    joints, physics = model.commands, model.physics
    columns = BODIES + len(physics.nominal) + physics.unit_spread.shape[1] + delays
    shapes: list[Any] = [
        (2, joints, columns),
        columns,
        (_PAST, joints),
        (_PAST, joints),
        (3, joints),
    ]
    shapes += [joints, joints, joints, (delays + 1, joints), (3, joints)]
    now = record(dt=model.dt, samples=0, phase=0, stride=0, next_stride=0, span=0.0)
    fields: list[Any] = [*map(np.zeros, shapes), noise, model.is_angle, now]
    return Windows(*fields)


@inner(lean=True)
def take_sample(windows: Windows, reference: Array, error: Array, sent: Array) -> bool:
    """Take in a sample, and the command sent at the one before. Return True once enough are in."""
    now, joints = windows.now, sent.size
    for rows in (windows.steps, windows.errors, windows.wanted, windows.commands):
        _shift(rows)
    now.samples += 1
    for j in range(joints):
        position = reference[j] + error[j]
        step = position - windows.position[j]
        windows.steps[0, j] = short_way(step) if windows.is_angle[j] else step
        windows.errors[0, j], windows.wanted[0, j] = error[j], reference[joints + j]
        windows.motion[0, j], windows.position[j] = windows.position[j], position
        windows.commands[0, j] = sent[j]
        if now.samples > _PAST and abs(step) > 1e-12:  # a count that repeats shows no noise
            _track_noise(windows, j)
    if now.samples <= max(len(windows.commands), 2):
        now.stride = 0
        windows.lead[:] = 0.0
        return False
    return True


@inner(lean=True)
def _shift(rows: Array) -> None:
    for i in range(len(rows) - 1, 0, -1):
        for j in range(rows.shape[1]):
            rows[i, j] = rows[i - 1, j]


@inner(lean=True)
def _track_noise(windows: Windows, j: int) -> None:
    """Follow the median of the error's fourth difference, which for white noise is 5.64·σ."""
    e, noise = windows.errors[:, j], windows.noise[:, j]
    seen = abs(e[0] - 4 * e[1] + 6 * e[2] - 4 * e[3] + e[4]) / 5.64
    noise[1] += 1.0
    step = 1.0 + max(5.0 / (noise[1] + 10.0), 0.01)
    noise[0] = noise[0] * step if seen > noise[0] else max(noise[0] / step, LEAST_NOISE)


@inner(lean=True)
def add_equations(windows: Windows, physics: Physics, values: Values) -> bool:
    """Add the equations about the sample before the latest. Return True if a window is whole."""
    now, motion, steps, wanted = windows.now, windows.motion, windows.steps, windows.wanted
    joints, dt = motion.shape[1], now.dt
    if now.phase >= now.stride:
        _begin_stride(windows)
    for j in range(joints):
        share = min(0.5 * STICKING_SPEED * dt / windows.noise[0, j], 1.0)
        lead = (steps[0, j] + steps[1, j]) / (2 * dt) - wanted[1, j]
        windows.lead[j] += share * (lead - windows.lead[j])
        motion[1, j] = wanted[1, j] + windows.lead[j]
        motion[2, j] = (wanted[0, j] - wanted[2, j]) / (2 * dt)
    terms.place(physics, motion)
    now.phase += 1
    rising = now.phase / now.stride
    for j in range(joints):
        _fill_row(windows, physics, values, j)
        add_scaled(windows.sums[0, j], 1.0 - rising, windows.row)
        add_scaled(windows.sums[1, j], rising, windows.row)
    return now.phase == now.stride and now.span > 0


@inner(lean=True)
def _begin_stride(windows: Windows) -> None:
    """Choose its length. `span` is the weight that the window will have, or 0 for the first."""
    now, sums = windows.now, windows.sums
    seconds = math.sqrt(6**0.5 * max(windows.noise[0]) / ACCELERATION_NOISE)
    stride = max(round(min(max(seconds, SHORTEST_STRIDE), LONGEST_STRIDE) / now.dt), 1)
    now.span = (now.stride + stride) / 2 if now.stride else 0.0
    now.stride, now.phase = stride, 0
    for j in range(sums.shape[1]):
        windows.centre[j] = windows.motion[0, j] - windows.steps[1, j]
        for i in range(sums.shape[2]):
            sums[0, j, i], sums[1, j, i] = sums[1, j, i] if now.span else 0.0, 0.0


@inner(lean=True)
def _fill_row(windows: Windows, physics: Physics, values: Values, j: int) -> None:
    row, motion, dt = windows.row, windows.motion, windows.now.dt
    speed, change = motion[1, j], (windows.steps[0, j] - windows.steps[1, j]) / dt
    _, link_load, motor_load = terms.efforts(physics, values, motion, j)
    is_precise = windows.noise[0, j] < 0.5 * STICKING_SPEED * dt
    sticks = abs(speed) < STICKING_SPEED + abs(change if is_precise else motion[2, j] * dt)
    wanted = windows.wanted[1, j]
    # A joint that sticks while its reference moves on has at least this much friction that way.
    direction = np.sign(wanted) * (abs(wanted) > STALLED) if sticks else np.sign(speed)
    row[UNPLANNED], row[STICKING] = change / dt - motion[2, j], sticks
    row[BREAKAWAY] = terms.dry_friction(values.own[j], 0.0, link_load, motor_load)
    row[SPEED] = max(abs(wanted), abs(speed) / 4 * is_precise)

    own = row[OWN:]
    own[terms.ARMATURE], own[terms.VISCOUS], own[terms.OFFSET] = motion[2, j], speed, 1.0
    own[terms.COULOMB] = direction
    own[terms.LINK_LOAD], own[terms.MOTOR_LOAD] = direction * link_load, direction * motor_load
    for i in range(len(terms.STRIBECK_SPEEDS)):
        own[terms.STRIBECK + i] = direction * terms.stribeck(speed, i)

    regressor, hidden = physics.regressor[j], physics.hidden
    bodies, units = row[BODIES:], row[BODIES + regressor.size :]
    for i in range(regressor.size):
        bodies[i] = regressor[i]
    for i in range(hidden.size):
        units[i] = hidden[i]
    labels, known, commands = units[hidden.size :], terms.known_effort(physics, j), windows.commands
    for d in range(labels.size):
        labels[d] = 0.5 * (commands[d, j] + commands[d + 1, j]) - known
