"""An arm's state and unexplained efforts from its positions, and its state one delay ahead.

    q̈ = r̈ + M⁻¹·(excess − dry friction − disturbance)

The excess is what a command holds beyond the model's effort for the reference, without dry
friction. That friction is simulated with sticking, so that a joint at rest is predicted to stay.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ct_adapt.adaptation.arm import physics as terms
from ct_adapt.adaptation.arm.cholesky import factor, whiten
from ct_adapt.adaptation.arm.model import ArmModel
from ct_adapt.adaptation.settings import MAX_DELAY
from ct_adapt.adaptation.vectors import copy, dot
from ct_adapt.arrays import Array
from ct_adapt.jit import inner
from ct_adapt.jit.state import Record, record
from ct_adapt.samples.wrap import short_way

# Set on the UR5 and the Panda of `python -m benchmarks.arms`, with seeds that it does not report.
LONGEST_STEP = 0.005  # s, of the simulation
CREEP = 0.006  # rad/s or m/s, at which a joint that sticks has its whole dry friction
LEAK = 2.0  # 1/s, of the disturbance on a joint that sticks
CAUTION = 0.15  # of a change in the model that the disturbance had not shown, held back at first
# A jump in the load:
SURPRISE, SURPRISE_MEMORY = 5.0, 0.3  # times the usual change in an innovation, over this many s
LEAST_JUMP, MOST_JUMP = 0.7, 60.0  # rad/s² or m/s²; one sample beyond the second is a glitch
JUMP_GAIN, FOLLOW_GAIN, FOLLOW = 0.8, 0.6, 2  # on its first sample, and on this many more
CALM = 0.2  # s before the next
SLIDING = 0.015  # rad/s or m/s, from which it has overcome the dry friction,
JUMP_FRICTION, SLIDING_DOUBT = 0.5, 0.1  # of which this share counts as load, and this is unsure
OTHER_LOAD = 0.004  # of a drive's size: how far it may be from a payload's pattern

POSITION, VELOCITY, FRICTION = range(3)
EXCESS, PLANNED = range(2)
LONGEST_GAP = 8  # samples
_KEPT = MAX_DELAY + LONGEST_GAP + 2  # commands


class Observer(NamedTuple):
    """All rows are (n,). The caller keeps `inertia`, `mobility`, `own` and `loads` up to date."""

    present: Array  # (3, n): position, velocity and dry friction at the latest sample
    ahead: Array  # (3, n): those when the next command begins to act
    disturbance: Array
    sent: Array  # (_KEPT, 2, n), a ring: each command's excess, and the reference's acceleration
    innovations: Array
    usual: Array  # the recent squared innovation
    inertia: Array  # (n, n)
    mobility: Array  # (n, n), its inverse
    own: Array  # (n, OWN_TERMS)
    loads: Array  # (2, n), on which the friction depends
    work: Array  # (2, n)
    payload: Array  # (n, 4): the efforts of a payload's mass and its shifts, in prior deviations
    matrices: Array  # (2, n, n)
    seen: Array  # (n, 1)
    sizes: Array  # of the drives
    is_angle: NDArray[np.bool_]
    now: Record


def new_observer(model: ArmModel, own: Array) -> Observer:
    """Return an observer that reads the joints' friction from `own`."""
    n = len(own)
    shapes: list[Any] = [(3, n), (3, n), n, (_KEPT, 2, n), n, n, (n, n), (n, n)]
    now = record(dt=model.dt, newest=0, delay=0.0, since_jump=0, jump=0.0, has_skipped=False)
    more: list[Any] = [(2, n), (2, n), (n, 4), (2, n, n), (n, 1)]
    fields: list[Any] = [
        *map(np.zeros, shapes),
        own,
        *map(np.zeros, more),
        model.sizes,
        model.is_angle,
        now,
    ]
    return Observer(*fields)


@inner(lean=True)
def remainder(effort: float, explained: float) -> float:
    """Return what is left of an effort, once the model has taken over as much as it explains."""
    return min(max(effort - explained, min(effort, 0.0)), max(effort, 0.0))


@inner(lean=True)
def start(observer: Observer, state: Array) -> None:
    """Begin at a measured state (2n,), with no command on its way."""
    joints = observer.usual.size
    observer.sent[:] = 0.0
    for j in range(joints):
        observer.present[POSITION, j], observer.present[VELOCITY, j] = state[j], state[joints + j]
        observer.present[FRICTION, j] = observer.disturbance[j] = 0.0
        observer.usual[j] = observer.innovations[j] = observer.now.jump = 0.0


@inner(lean=True)
def earlier(observer: Observer, samples: int) -> int:
    """Return the place in `sent` of the command this many samples before the newest."""
    return int(observer.now.newest - samples) % _KEPT


@inner(lean=True)
def hold(observer: Observer) -> None:
    """Add a command that repeats the last, as a robot does when none comes."""
    last, observer.now.newest = observer.sent[earlier(observer, 0)], earlier(observer, -1)
    copy(last, observer.sent[observer.now.newest])


@inner(lean=True)
def explain(observer: Observer, j: int, smooth: float, dry: float) -> None:
    """Take in that the model's effort for joint j has grown, which leaves less unexplained."""
    left = remainder(observer.disturbance[j], smooth + dry)
    observer.disturbance[j] = left + CAUTION * (observer.disturbance[j] - smooth - dry - left)
    for samples in range(int(observer.now.delay) + 3):
        observer.sent[earlier(observer, samples), EXCESS, j] -= smooth


@inner(lean=True)
def advance(observer: Observer) -> None:
    """Move the present on by one sample, to the one after the newest command."""
    whole = int(observer.now.delay)
    part = observer.now.delay - whole
    _simulate(observer, observer.present, whole + 1, part)
    _simulate(observer, observer.present, whole, 1.0 - part)


@inner(lean=True)
def predict(observer: Observer) -> None:
    """Run the commands that are on their way."""
    whole, ahead = int(observer.now.delay), observer.ahead
    for i in range(len(ahead)):
        for j in range(ahead.shape[1]):
            ahead[i, j] = observer.present[i, j]
    _simulate(observer, ahead, whole, observer.now.delay - whole)
    for samples in range(whole - 1, -1, -1):
        _simulate(observer, ahead, samples, 1.0)


@inner(lean=True, forceinline=False)
def _simulate(observer: Observer, state: Array, age: int, samples: float) -> None:
    """Step by implicit Euler in the friction, which two sweeps over the joints solve for."""
    command, seconds = observer.sent[earlier(observer, age)], samples * observer.now.dt
    steps = math.ceil(seconds / LONGEST_STEP - 1e-6)
    position, velocity, friction = state[POSITION], state[VELOCITY], state[FRICTION]
    net, dry, mobility, joints = (
        observer.work[0],
        observer.work[1],
        observer.mobility,
        len(position),
    )
    for _ in range(steps):
        h = seconds / steps
        for j in range(joints):
            net[j] = command[EXCESS, j] - observer.disturbance[j] - friction[j]
            dry[j] = dry_friction(observer, j, velocity[j])
        for _ in range(2):
            for j in range(joints):
                speed = velocity[j] + h * (command[PLANNED, j] + dot(mobility[j], net))
                free = speed + h * mobility[j, j] * friction[j]
                share = free / (h * mobility[j, j] * dry[j] + CREEP)
                solved = dry[j] * min(max(share, -1.0), 1.0)
                net[j] -= solved - friction[j]
                friction[j] = solved
        for j in range(joints):
            change = h * (command[PLANNED, j] + dot(mobility[j], net))
            position[j] += h * (velocity[j] + 0.5 * change)
            velocity[j] += change


@inner(lean=True)
def correct(observer: Observer, state: Array, rates: Array, alertness: float, noise: Array) -> None:
    """Take in the measured positions, by an α-β-γ filter of these bandwidths (n,), in rad/s.

    Innovations far beyond the recent ones are taken for a step in the load, and with an
    `alertness` of 1 made up at once. That needs a calm before it, so it cannot keep up a swing.
    """
    present, now, dt = observer.present, observer.now, observer.now.dt
    innovations, sudden, pushes, surprise = (
        observer.innovations,
        observer.work[0],
        observer.work[1],
        0.0,
    )
    is_glitch = False
    for j in range(pushes.size):
        change = short(observer, j, state[j] - present[POSITION, j]) - innovations[j]
        is_glitch |= abs(change) > 0.5 * MOST_JUMP * dt**2 + 4.0 * SURPRISE * abs(noise[j])
    now.has_skipped = is_glitch and not now.has_skipped
    if now.has_skipped:
        return
    for j in range(pushes.size):
        innovation = short(observer, j, state[j] - present[POSITION, j])
        present[POSITION, j] = state[j] - innovation
        sudden[j], innovations[j] = innovation - innovations[j], innovation
        usual = max(observer.usual[j], 4.0 * noise[j] ** 2)
        bound = SURPRISE * math.sqrt(usual) + 0.5 * LEAST_JUMP * dt**2
        surprise = max(surprise, abs(sudden[j]) / bound)
        observer.usual[j] += (sudden[j] ** 2 - observer.usual[j]) * dt / SURPRISE_MEMORY
    now.since_jump += 1
    if surprise > 1.0 and now.since_jump * dt > CALM:
        now.since_jump, now.jump = 0, JUMP_GAIN * alertness * (1.0 - 1.0 / surprise**2)
        _take_jump(observer, now.jump, 2.0, 2.0)
    elif now.since_jump <= FOLLOW:
        _take_jump(observer, now.jump * FOLLOW_GAIN, 1.5, 1.0)
    for j in range(pushes.size):
        remains = math.exp(-rates[j] * dt)
        alpha, beta = 1.0 - remains**2, 2.0 * (1.0 - remains) ** 2
        present[POSITION, j] += alpha * innovations[j]
        present[VELOCITY, j] += beta * innovations[j] / dt
        pushes[j] = beta**2 / (2.0 * alpha) * innovations[j] / dt**2
    for j in range(pushes.size):
        if abs(present[VELOCITY, j]) < CREEP:
            observer.disturbance[j] *= 1.0 - LEAK * alertness * dt
        observer.disturbance[j] -= dot(observer.inertia[j], pushes)


@inner(lean=True, forceinline=False)
def _take_jump(observer: Observer, share: float, beta: float, gamma: float) -> None:
    """Put this share of the sudden innovations down to a new load, with these gains.

    A joint that still sticks hides its part of that load, which a payload's pattern fills in.
    """
    present, dt = observer.present, observer.now.dt
    sudden, joints = observer.work[0], observer.usual.size
    prior, total, seen = observer.matrices[0], observer.matrices[1], observer.seen
    for j in range(joints):
        before = terms.mean_direction(present[VELOCITY, j], present[VELOCITY, j], SLIDING)
        observer.innovations[j] -= share * sudden[j]
        present[POSITION, j] += share * sudden[j]
        present[VELOCITY, j] += share * beta * sudden[j] / dt
        speed = present[VELOCITY, j]
        dry = dry_friction(observer, j, speed)
        direction = terms.mean_direction(speed, speed, SLIDING)
        seen[j, 0] = -share * gamma * dot(observer.inertia[j], sudden) / dt**2
        seen[j, 0] -= JUMP_FRICTION * (gamma - 1.0) * (direction - before) * dry
        for k in range(j + 1):
            prior[j, k] = prior[k, j] = dot(observer.payload[j], observer.payload[k])
            total[j, k] = prior[j, k]
        prior[j, j] += (OTHER_LOAD * observer.sizes[j]) ** 2
        total[j, j] = prior[j, j] + (dry * (SLIDING_DOUBT + 1.0 - abs(direction))) ** 2
    if factor(total):
        whiten(total, seen)
        whiten(total, prior)
        for j in range(joints):
            observer.disturbance[j] += dot(prior[:, j], seen[:, 0])


@inner(lean=True)
def short(observer: Observer, j: int, change: float) -> float:
    """Return a change in joint j's position, the short way round if that wraps."""
    return short_way(change) if observer.is_angle[j] else change


@inner(lean=True)
def dry_friction(observer: Observer, j: int, speed: float) -> float:
    """Return the size of joint j's dry friction, under its present loads."""
    return terms.dry_friction(observer.own[j], speed, observer.loads[0, j], observer.loads[1, j])
