"""An arm's state and unexplained efforts from its positions, and its state one delay ahead.

    q̈ = r̈ + M⁻¹·(excess − dry friction − disturbance)

The excess is what a command holds beyond the model's effort for the reference, without dry
friction. That friction is simulated with sticking, so that a joint at rest is predicted to stay.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ct_adapt.adaptation.arm import physics as terms
from ct_adapt.adaptation.settings import MAX_DELAY
from ct_adapt.adaptation.vectors import copy, dot
from ct_adapt.arrays import Array
from ct_adapt.jit import inner
from ct_adapt.jit.state import Record, record
from ct_adapt.samples.wrap import TURN

# Set with `python -m benchmarks.arms`, on one seed of the UR5 and the Panda.
LONGEST_STEP = 0.005  # s, of the simulation
CREEP = 0.004  # rad/s or m/s, at which a joint that sticks has its whole dry friction
SURPRISE = 5.0  # times the usual innovation, past which the load has jumped
JUMP_GAIN = 1.0
SURPRISE_MEMORY = 0.3  # s
SURPRISE_RISE = 0.02
LEAST_JUMP = 0.5  # rad/s² or m/s²
LEAK = 5.0  # 1/s, of the disturbance on a joint that sticks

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
    usual: Array  # the recent squared innovation
    inertia: Array  # (n, n)
    mobility: Array  # (n, n), its inverse
    own: Array  # (n, OWN_TERMS)
    loads: Array  # (2, n), on which the friction depends
    work: Array  # (2, n)
    is_angle: NDArray[np.bool_]
    now: Record
    c: Record


def new_observer(dt: float, own: Array, is_angle: NDArray[np.bool_]) -> Observer:
    """Return an observer that reads the joints' friction from `own`."""
    n = len(own)
    shapes = [(3, n), (3, n), n, (_KEPT, 2, n), n, (n, n), (n, n)]
    c = record(**{k: v for k, v in globals().items() if k.isupper() and type(v) is float})
    now = record(dt=dt, newest=0, delay=0.0)
    return Observer(
        *map(np.zeros, shapes), own, np.zeros((2, n)), np.zeros((2, n)), is_angle, now, c
    )


@inner(lean=True, forceinline=False)
def start(observer: Observer, state: Array) -> None:
    """Begin at a measured state (2n,), with no command on its way."""
    joints = observer.usual.size
    observer.sent[:] = 0.0
    for j in range(joints):
        observer.present[POSITION, j], observer.present[VELOCITY, j] = state[j], state[joints + j]
        observer.present[FRICTION, j] = observer.disturbance[j] = 0.0
        observer.usual[j] = 1e-6


@inner(lean=True)
def earlier(observer: Observer, samples: int) -> int:
    """Return the place in `sent` of the command this many samples before the newest."""
    return int(observer.now.newest - samples) % _KEPT


@inner(lean=True)
def hold(observer: Observer) -> None:
    """Add a command that repeats the last, as a robot does when none comes."""
    last, observer.now.newest = observer.sent[earlier(observer, 0)], earlier(observer, -1)
    copy(last, observer.sent[observer.now.newest])


@inner(lean=True, forceinline=False)
def explain(observer: Observer, j: int, smooth: float, dry: float) -> None:
    """Take in that the model's effort for joint j has grown, which leaves less unexplained."""
    observer.disturbance[j] -= smooth + dry
    for samples in range(int(observer.now.delay) + 3):
        observer.sent[earlier(observer, samples), EXCESS, j] -= smooth


@inner(lean=True, forceinline=False)
def advance(observer: Observer) -> None:
    """Move the present on by one sample, to the one after the newest command."""
    whole = int(observer.now.delay)
    part = observer.now.delay - whole
    _simulate(observer, observer.present, whole + 1, part)
    _simulate(observer, observer.present, whole, 1.0 - part)


@inner(lean=True, forceinline=False)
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
    c = observer.c
    command, seconds = observer.sent[earlier(observer, age)], samples * observer.now.dt
    steps = math.ceil(seconds / c.LONGEST_STEP - 1e-6)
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
            loads = observer.loads[0, j], observer.loads[1, j]
            dry[j] = terms.dry_friction(observer.own[j], velocity[j], *loads)
        for _ in range(2):
            for j in range(joints):
                speed = velocity[j] + h * (command[PLANNED, j] + dot(mobility[j], net))
                free = speed + h * mobility[j, j] * friction[j]
                share = free / (h * mobility[j, j] * dry[j] + c.CREEP)
                solved = dry[j] * min(max(share, -1.0), 1.0)
                net[j] -= solved - friction[j]
                friction[j] = solved
        for j in range(joints):
            change = h * (command[PLANNED, j] + dot(mobility[j], net))
            position[j] += h * (velocity[j] + 0.5 * change)
            velocity[j] += change


@inner(lean=True, forceinline=False)
def correct(observer: Observer, state: Array, rates: Array, alertness: Array, noise: Array) -> None:
    """Take in the measured positions, by an α-β-γ filter of these bandwidths (n,), in rad/s.

    The part of an innovation that is far beyond the recent ones is taken for a step in the load,
    and made up at once. A second one must be larger still, so that this cannot keep up a swing.
    """
    present, dt, c = observer.present, observer.now.dt, observer.c
    pushes = observer.work[0]
    for j in range(pushes.size):
        if observer.is_angle[j]:
            present[POSITION, j] += TURN * np.rint((state[j] - present[POSITION, j]) / TURN)
        innovation, remains = state[j] - present[POSITION, j], math.exp(-rates[j] * dt)
        alpha, beta = 1.0 - remains**2, 2.0 * (1.0 - remains) ** 2
        usual = max(observer.usual[j], noise[j] ** 2 / remains**2)
        bound = c.SURPRISE * math.sqrt(usual) + 0.5 * c.LEAST_JUMP * dt**2
        jump = c.JUMP_GAIN * alertness[j] * (innovation - min(max(innovation, -bound), bound))
        share = c.SURPRISE_RISE if innovation**2 > observer.usual[j] else 0.0
        observer.usual[j] += (innovation**2 - observer.usual[j]) * max(
            dt / c.SURPRISE_MEMORY, share
        )
        stuck = abs(present[VELOCITY, j]) < c.CREEP
        present[POSITION, j] += alpha * (innovation - jump) + jump
        present[VELOCITY, j] += (beta * (innovation - jump) + 2.0 * jump) / dt
        pushes[j] = (beta**2 / (2.0 * alpha) * (innovation - jump) + 2.0 * jump) / dt**2
        if stuck and abs(present[VELOCITY, j]) < 2 * c.CREEP:
            observer.disturbance[j] *= 1.0 - c.LEAK * alertness[j] * dt
        elif stuck and jump != 0.0:  # the load has overcome the friction too
            loads = observer.loads[0, j], observer.loads[1, j]
            dry = terms.dry_friction(observer.own[j], present[VELOCITY, j], *loads)
            dry *= np.sign(present[VELOCITY, j])
            observer.disturbance[j] -= dry - present[FRICTION, j]
            present[FRICTION, j] = dry
    for j in range(pushes.size):
        observer.disturbance[j] -= dot(observer.inertia[j], pushes)


@inner(lean=True)
def short(observer: Observer, j: int, change: float) -> float:
    """Return a change in joint j's position, the short way round if that wraps."""
    return change - TURN * np.rint(change / TURN) if observer.is_angle[j] else change
