"""A Kalman filter on an arm's parameters, for each possible delay.

All joints' equations update one θ, since they share the links. All delays share its covariance P,
since they share the regressor. Each joint's weights in the network have a covariance of their own.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ct_adapt.adaptation.arm import physics as terms
from ct_adapt.adaptation.arm.cholesky import factor, invert, whiten
from ct_adapt.adaptation.arm.model import ArmModel
from ct_adapt.adaptation.arm.physics import OWN_TERMS, Physics, Values
from ct_adapt.adaptation.arm.windows import (
    BODIES,
    BREAKAWAY,
    OWN,
    SPEED,
    STICKING,
    UNPLANNED,
    Windows,
)
from ct_adapt.adaptation.vectors import add_scaled, copy, dot
from ct_adapt.arrays import Array
from ct_adapt.jit import inner
from ct_adapt.jit.state import Record, record
from ct_adapt.robot.newton_euler import fill_regressor

# Set on the UR5 and the Panda of `python -m benchmarks.arms`, with seeds that it does not report.
LEAST_ERROR, FIRST_ERROR = 0.0004, 0.004  # of an equation, as shares of the drive's size
ERROR_MEMORY = 1.0  # s
OUTLIER = 2.5  # standard deviations, past which an equation counts for less
CLEAR = 3.0  # standard deviations, past which a measured acceleration is no noise
TIMING = 0.03  # samples by which a command may act off its time
STICKING_DOUBT, SLOW_DOUBT = 1.1, 0.05  # of the dry friction, on a joint that sticks or is slow
FRICTION_SEEN = 0.5  # s of sliding, in which the friction becomes known
# The share of the prior variance that returns each second. The first grows with the usual error.
DRIFT, MOST_DRIFT, UNIT_DRIFT = 1e-5, 0.1, 0.005
SURPRISED = 6.0  # mean squared innovation, over that expected, past which the whole arm has changed
SURPRISE_DRIFT, MOST_SURPRISE = 0.002, 10.0  # in each window, for each multiple of that up to this
JUMP = 0.25  # a change of payload, in its prior standard deviations
JUMP_EVIDENCE = 5.0  # the log of the likelihood ratio that shows one
JUMP_ECHO = 0.07  # of its variance, in each further window: the first saw only a part of it
DELAY_MEMORY = 10.0  # s of motion
MOVING = 0.02  # rad/s or m/s

USUAL_ERROR, SLID = range(2)


class Filter(NamedTuple):
    """What has been learned of p parameters and the last layer, and scratch space."""

    thetas: Array  # (delays, p + n·hidden)
    covariance: Array  # (p, p)
    unit_covariances: Array  # (n, hidden, hidden)
    levels: Array  # (2, n): the usual squared innovation, and the seconds of sliding
    losses: Array  # (delays,)
    payload: Array  # (10, r)
    sizes: Array  # (n,)
    rows: Array  # (n, r + OWN_TERMS): the part of H that is not zero
    units: Array  # (n, hidden), likewise
    spread: Array  # (n, p): H·P
    unit_spread: Array  # (n, hidden), likewise
    innovations: Array  # (n, delays)
    noise: Array  # (n,)
    effects: Array  # (n, 10): of the payload's parameters
    matrices: Array  # (4, n, n)
    column: Array  # (n, 1)
    now: Record


def new_filter(model: ArmModel, delays: int) -> Filter:
    """Return a filter whose arrays are all zero."""
    (joints, hidden), shared = model.physics.unit_spread.shape, len(model.physics.spread)
    size = shared + joints * OWN_TERMS
    learned: list[Any] = [
        (delays, model.size),
        (size, size),
        (joints, hidden, hidden),
        (2, joints),
        delays,
    ]
    scratch: list[Any] = [
        (joints, shared + OWN_TERMS),
        (joints, hidden),
        (joints, size),
        (joints, hidden),
    ]
    scratch += [
        (joints, delays),
        joints,
        (joints, len(model.payload)),
        (4, joints, joints),
        (joints, 1),
    ]
    fields: list[Any] = [
        *map(np.zeros, learned),
        model.payload,
        model.sizes,
        *map(np.zeros, scratch),
        record(echo=0.0),
    ]
    return Filter(*fields)


@inner(lean=True, forceinline=False)
def learn(kalman: Filter, windows: Windows, physics: Physics, values: Values, delay: int) -> None:
    """Take in the window that is whole. `values` are those of the `delay` found so far."""
    seconds, window = windows.now.span * windows.now.dt, windows.sums[0]
    _form_equations(kalman, windows, physics, values)
    if not _weigh_equations(kalman, windows, physics, delay):
        return
    _project(kalman)
    kalman.now.echo *= JUMP_ECHO
    if _has_jumped(kalman, delay):
        kalman.now.echo = JUMP**2
    _widen_payload(kalman, kalman.now.echo)

    root = kalman.matrices[0]
    _fill_innovation_covariance(kalman, root)
    for j in range(len(root)):
        _note_error(kalman, j, delay, window[j, STICKING], root[j, j], seconds)
    copy(root, kalman.matrices[1])
    surprise = _surprise(kalman, kalman.matrices[1], delay)[0] / len(root)
    _discount_outliers(kalman, root, delay)
    if not factor(root):
        return
    _correct_network(kalman, root, seconds)
    whiten(root, kalman.spread)
    whiten(root, kalman.innovations)
    misfit = 0.0
    for j in range(len(root)):
        misfit += kalman.levels[USUAL_ERROR, j] / (LEAST_ERROR * kalman.sizes[j]) ** 2 / len(root)
    drift = min(DRIFT * max(misfit, 1.0), MOST_DRIFT) * seconds
    drift += SURPRISE_DRIFT * min(max(surprise / SURPRISED - 1.0, 0.0), MOST_SURPRISE)
    _correct_physics(kalman, drift)
    _keep_positive(kalman, physics)
    if max(window[:, SPEED]) > MOVING:
        _score_delays(kalman, seconds)


@inner(lean=True)
def _form_equations(kalman: Filter, windows: Windows, physics: Physics, values: Values) -> None:
    """Turn the window's sums into means, and those into H and the innovations."""
    window, inertia = windows.sums[0], kalman.matrices[0]
    (joints, hidden), shared = kalman.units.shape, len(physics.spread)
    for j in range(joints):
        for i in range(window.shape[1]):
            window[j, i] *= 1.0 / windows.now.span
    stride = windows.now.span * windows.now.dt
    _use_measured_accelerations(windows, physics, stride)
    terms.fill_safe_inertia(physics, values, inertia)
    for j in range(joints):
        own, bodies = window[j, OWN:BODIES], window[j, BODIES : BODIES + physics.nominal.size]
        rest, row = window[j, BODIES + bodies.size :], kalman.rows[j]
        for k in range(shared):
            row[k] = dot(bodies, physics.spread[k])
        for i in range(OWN_TERMS):
            row[shared + i] = own[i] * physics.own_spread[j, i]
        for i in range(hidden):
            kalman.units[j, i] = rest[i] * physics.unit_spread[j, i]
        declared = dot(bodies, physics.nominal) + dot(own, physics.own_nominal[j])
        kalman.noise[j] = 0.0
        for k in range(joints):
            declared += inertia[j, k] * window[k, UNPLANNED]
            kalman.noise[j] += 6 * (inertia[j, k] * windows.noise[0, k] / stride**2) ** 2
        for d in range(len(kalman.thetas)):
            theta = kalman.thetas[d]
            learned = _row_times(kalman, j, theta)
            learned += dot(kalman.units[j], theta[len(kalman.covariance) + j * hidden :])
            kalman.innovations[j, d] = rest[hidden + d] - declared - learned


@inner(lean=True)
def _use_measured_accelerations(windows: Windows, physics: Physics, stride: float) -> None:
    """Move the unplanned acceleration into the regressor, as far as it stands out of its noise.

    So a loop that swings, because it takes the arm for heavier than it is, learns better.
    """
    window, motion = windows.sums[0], windows.motion
    for j in range(len(window)):
        unplanned, noise = window[j, UNPLANNED], CLEAR * 6**0.5 * windows.noise[0, j] / stride**2
        clear = unplanned * max(1.0 - noise**2 / (unplanned**2 + 1e-300), 0.0)
        motion[0, j], motion[1, j], motion[2, j] = windows.centre[j], 0.0, clear
        window[j, UNPLANNED] -= clear
        window[j, OWN + terms.ARMATURE] += clear
    for sign in (1.0, -1.0):  # the second pass takes gravity out again
        fill_regressor(physics.tree, motion[0], motion[1], motion[2], physics.regressor)
        for j, row in enumerate(physics.regressor):
            add_scaled(window[j, BODIES : BODIES + row.size], sign, row)
            motion[2, j] = 0.0


@inner(lean=True)
def _row_times(kalman: Filter, j: int, vector: Array) -> float:
    """Return row j of H, times a vector (p,)."""
    row, shared = kalman.rows[j], kalman.payload.shape[1]
    return dot(row[:shared], vector) + dot(row[shared:], vector[shared + j * OWN_TERMS :])


@inner(lean=True)
def _weigh_equations(kalman: Filter, windows: Windows, physics: Physics, delay: int) -> bool:
    """Set each equation's variance, and return False if none says anything.

    A joint that sticks bears any effort within its dry friction. That teaches nothing, however
    long it lasts, and learning from it would integrate the error until the joint breaks away.
    """
    is_informative = False
    for j, window in enumerate(windows.sums[0]):
        unseen = math.exp(-kalman.levels[SLID, j] / FRICTION_SEEN)
        friction = window[BREAKAWAY] + unseen * physics.own_spread[j, terms.COULOMB]
        least = kalman.noise[j] + (LEAST_ERROR * kalman.sizes[j]) ** 2
        variance = max(least, kalman.levels[USUAL_ERROR, j])
        bearable = friction + OUTLIER * math.sqrt(variance)
        if (
            window[STICKING] > 0.99
            and window[OWN + terms.COULOMB] == 0.0
            and abs(kalman.innovations[j, delay]) < bearable
        ):
            variance = (1e3 * kalman.sizes[j]) ** 2
        else:
            is_informative = True
        labels = window[window.size - kalman.losses.size :]
        slope = labels[min(delay + 1, labels.size - 1)] - labels[max(delay - 1, 0)]
        variance += (TIMING * slope / 2) ** 2
        variance += (SLOW_DOUBT * friction * window[OWN + terms.STRIBECK + 1]) ** 2
        kalman.noise[j] = variance + (STICKING_DOUBT * window[STICKING] * friction) ** 2
    return is_informative


@inner(lean=True)
def _project(kalman: Filter) -> None:
    """Fill H·P, and the effects of a payload."""
    shared = kalman.payload.shape[1]
    for j, row in enumerate(kalman.rows):
        spread = kalman.spread[j]
        spread[:] = 0.0
        for i, times in enumerate(row):
            add_scaled(spread, times, kalman.covariance[i if i < shared else i + j * OWN_TERMS])
        for i, covariances in enumerate(kalman.unit_covariances[j]):
            kalman.unit_spread[j, i] = dot(covariances, kalman.units[j])
        for k in range(len(kalman.payload)):
            kalman.effects[j, k] = dot(row[:shared], kalman.payload[k])


@inner(lean=True, forceinline=False)
def _fill_innovation_covariance(kalman: Filter, matrix: Array) -> None:
    """Write the lower triangle of S = H·P·Hᵀ + R."""
    for j, units in enumerate(kalman.units):
        for k in range(j + 1):
            matrix[j, k] = _row_times(kalman, k, kalman.spread[j])
        matrix[j, j] += kalman.noise[j] + dot(units, kalman.unit_spread[j])


@inner(lean=True)
def _has_jumped(kalman: Filter, delay: int) -> bool:
    """Return True if a change of payload explains the innovations far better than none."""
    steady, changed = kalman.matrices[0], kalman.matrices[1]
    _fill_innovation_covariance(kalman, steady)
    for j in range(len(steady)):
        for k in range(j + 1):
            changed[j, k] = steady[j, k] + JUMP**2 * dot(kalman.effects[j], kalman.effects[k])
    without, with_it = _surprise(kalman, steady, delay), _surprise(kalman, changed, delay)
    return (without[0] + without[1] - with_it[0] - with_it[1]) / 2 > JUMP_EVIDENCE


@inner(lean=True, forceinline=False)
def _surprise(kalman: Filter, covariance: Array, delay: int) -> tuple[float, float]:
    """Return eᵀ·S⁻¹·e and log det S, for the innovations e. It spoils their covariance S."""
    if not factor(covariance):
        return math.inf, 0.0
    for j in range(len(covariance)):
        kalman.column[j, 0] = kalman.innovations[j, delay]
    whiten(covariance, kalman.column)
    squares = volume = 0.0
    for j in range(len(covariance)):
        squares, volume = (
            squares + kalman.column[j, 0] ** 2,
            volume + 2 * math.log(covariance[j, j]),
        )
    return squares, volume


@inner(lean=True)
def _widen_payload(kalman: Filter, variance: float) -> None:
    """Add this multiple of a payload's prior covariance to P, and keep H·P in step."""
    if variance < 1e-6:
        return
    for k, direction in enumerate(kalman.payload):
        for i in range(direction.size):
            add_scaled(kalman.covariance[i, : direction.size], variance * direction[i], direction)
        for j in range(len(kalman.spread)):
            add_scaled(
                kalman.spread[j, : direction.size], variance * kalman.effects[j, k], direction
            )


@inner(lean=True)
def _note_error(
    kalman: Filter, j: int, delay: int, sticking: float, expected: float, seconds: float
) -> None:
    """Update joint j's usual error from a window in which it slid, less what P accounts for."""
    if sticking == 0.0:
        levels, noise = kalman.levels[:, j], kalman.noise[j]
        error = min(kalman.innovations[j, delay] ** 2 / expected, OUTLIER**2) * noise
        levels[USUAL_ERROR] += (error - levels[USUAL_ERROR]) * seconds / ERROR_MEMORY
        levels[SLID] += seconds


@inner(lean=True)
def _discount_outliers(kalman: Filter, covariance: Array, delay: int) -> None:
    for j in range(len(covariance)):
        least = (kalman.innovations[j, delay] / OUTLIER) ** 2
        covariance[j, j] = max(covariance[j, j], least)


@inner(lean=True)
def _correct_network(kalman: Filter, root: Array, seconds: float) -> None:
    inverse, hidden = kalman.matrices[2], kalman.units.shape[1]
    invert(root, kalman.matrices[3], inverse)
    drift = UNIT_DRIFT * seconds
    for j, gain in enumerate(kalman.unit_spread):
        for i, row in enumerate(kalman.unit_covariances[j]):
            times = inverse[j, j] * gain[i]
            for k in range(hidden):
                row[k] = (1.0 - drift) * (row[k] - times * gain[k])
            row[i] += drift
        start = len(kalman.covariance) + j * hidden
        for d, theta in enumerate(kalman.thetas):
            step = dot(inverse[j], kalman.innovations[:, d])
            add_scaled(theta[start : start + hidden], step, gain)


@inner(lean=True)
def _correct_physics(kalman: Filter, drift: float) -> None:
    """With W = L⁻¹·H·P: θ += Wᵀ·L⁻¹·e and P −= Wᵀ·W. Then a share of the prior returns to P."""
    size, spread, last = len(kalman.covariance), kalman.spread, len(kalman.spread) - 1
    for d, theta in enumerate(kalman.thetas):
        for j in range(len(spread)):
            add_scaled(theta[:size], kalman.innovations[j, d], spread[j])
    for i, row in enumerate(kalman.covariance):
        for j in range(0, len(spread), 4):  # four at a time, since memory is what limits this
            w, x, y, z = (
                spread[j],
                spread[min(j + 1, last)],
                spread[min(j + 2, last)],
                spread[min(j + 3, last)],
            )
            a, b, e, f = w[i], x[i] * (j < last), y[i] * (j + 1 < last), z[i] * (j + 2 < last)
            kept = 1.0 - drift if j + 4 > last else 1.0
            for k in range(size):
                row[k] = kept * (row[k] - a * w[k] - b * x[k] - e * y[k] - f * z[k])
        row[i] += drift


@inner(lean=True)
def _keep_positive(kalman: Filter, physics: Physics) -> None:
    """Move each θ to the likeliest one with no negative armature, viscous or Coulomb friction."""
    shared, size = len(physics.spread), len(kalman.covariance)
    for j in range(len(kalman.rows)):
        for term in (terms.ARMATURE, terms.VISCOUS, terms.COULOMB):
            i = shared + j * OWN_TERMS + term
            least, row = (
                -physics.own_nominal[j, term] / physics.own_spread[j, term],
                kalman.covariance[i],
            )
            for theta in kalman.thetas:
                if theta[i] < least:
                    add_scaled(theta[:size], (least - theta[i]) / (row[i] + 1e-12), row)


@inner(lean=True)
def _score_delays(kalman: Filter, seconds: float) -> None:
    """Add each delay's squared innovations to its loss. A window that fits none counts for less."""
    innovations, least = kalman.innovations, math.inf
    for d in range(kalman.losses.size):
        least = min(least, dot(innovations[:, d], innovations[:, d]))
    weight = 1.0 / max(least / len(innovations), 1.0)
    for d in range(kalman.losses.size):
        kalman.losses[d] *= 1.0 - seconds / DELAY_MEMORY
        kalman.losses[d] += weight * dot(innovations[:, d], innovations[:, d])
