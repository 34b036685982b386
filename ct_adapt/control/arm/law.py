"""One step of an arm's feed-forward, as a kernel.

    u = model(reference, one delay ahead) + disturbance + M·(K·e − K′·ê)

The loop adds the certified feedback −M·K·e on the measured error e. The last term replaces it with
a stiffer one on ê, the error predicted across the delay, as far as the delay and the noise allow.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ct_adapt.adaptation.arm import physics as terms
from ct_adapt.adaptation.arm.cholesky import factor, invert
from ct_adapt.adaptation.arm.model import DELAY, DELAY_DOUBT, NOISE, ArmModel
from ct_adapt.adaptation.arm.physics import Physics, Values, declared_values
from ct_adapt.adaptation.settings import MAX_DELAY
from ct_adapt.adaptation.vectors import dot
from ct_adapt.arrays import Array
from ct_adapt.control.arm import contact as contacts
from ct_adapt.control.arm import observer as observing
from ct_adapt.control.arm.contact import Contact
from ct_adapt.control.arm.observer import (
    CREEP,
    EXCESS,
    FRICTION,
    LONGEST_GAP,
    PLANNED,
    POSITION,
    VELOCITY,
    Observer,
)
from ct_adapt.jit import inner, jit
from ct_adapt.jit.state import Address, Record, record, state_at

# Set on the UR5 and the Panda of `python -m benchmarks.arms`, with seeds that it does not report.
# The bandwidth is at most REACH/lag. The lag in samples is the least, and shares of the delay and
# of the doubt about it.
REACH, LEAST_LAG, LAG_SHARE, DOUBT_LAG = 1.45, 2.0, 0.5, 3.0
NOISE_SHARE = 0.002  # of a drive's size, that a position's noise may put into its command
SLOWEST = 0.4  # of the certified bandwidth
DAMPING = 0.7  # ratio
OBSERVER, NOISE_OBSERVER = 1.7, 1.3  # its bandwidth over the feedback's, and over that by noise
FADE = 0.1  # s
RECOVERY = 120.0  # s, in which a bandwidth that was capped for an oscillation grows by a factor e
INTEGRAL = 0.4  # of the certified bandwidth: how fast a load is taken up with no faster feedback
TOLERANCE, TOLERANCE_NOISE = 0.004, 6.0  # of that action at rest: rad or m, and deviations
WIDTH, WIDTH_NOISE = 0.006, 10.0  # over which dry friction is faded in: rad/s, and deviations
STEERING = 0.7  # of the rate at which the feedback closes an error
PUSH = 0.65  # of the dry friction, the most that an error alone brings in
# The feedback rings if it steps by this share of a drive's size in 10 ms, in most samples of late.
RING, CERTIFIED_RING, RING_MEMORY = 0.015, 0.06, 0.25  # with the faster feedback, without it, and s
CALM_LOAD = 0.02  # of a drive's size


class Law(NamedTuple):
    """What the controller keeps. Vectors are (n,)."""

    physics: Physics
    declared: Values
    values: Values  # in use
    observer: Observer
    contact: Contact
    weights: Array  # that `values` came from
    certified: Array  # (n, 2n): the certified feedback's acceleration is −certified·e
    held: Array  # (2, n, n): the M in the problem's B, and its inverse
    payload: Array  # (4, 10·n): π of a payload's mass and its shifts, in prior deviations
    limit: Array  # on the correction
    quiet: Array  # the acceleration that noise may cause
    bandwidths: Array
    rates: Array  # the observer's bandwidths
    shares: Array  # of the faster feedback
    motion: Array  # (3, n): the reference's, in the sample in which the command acts
    smooth: Array  # the model's command without dry friction
    frozen: Array  # the URDF's command
    load: Array  # the part of the disturbance that is in the command
    correction: Array
    feedback: Array  # all of the command that depends on the state
    last_feedback: Array
    travel: Array  # (2, n): the latest position, and the step to it
    work: Array  # (3, n)
    matrices: Array  # (2, n, n)
    now: Record


def new_law(model: ArmModel, limit: Array, top_bandwidth: float) -> Law:
    """Return the law before anything has been learned."""
    physics, n = model.physics, model.commands
    values, push = declared_values(physics), np.linalg.inv(model.held_inertia)
    certified = push @ model.gain
    shapes: list[Any] = [n, n, n, (3, n), n, n, n, n, n, n, (2, n), (3, n), (2, n, n)]
    bandwidth = math.sqrt(max(np.trace(certified) / n, 1e-12))
    fields: list[Any] = [
        physics,
        model.declared,
        values,
        observing.new_observer(model, values.own),
        contacts.new_contact(model),
        np.zeros(model.prior.shape),
        certified,
        np.array([model.held_inertia, push]),
        model.dynamics.payload_spread.T[:4].copy(),
        limit,
        model.sizes / model.usual_inertia,
        *map(np.zeros, shapes),
        record(
            size=model.size,
            bandwidth=bandwidth,
            sent_at=-math.inf,
            engaged=0.0,
            top=float(top_bandwidth),
            cap=math.inf,
            ringing=0.0,
            replaces=not model.delay,
        ),
    ]
    return Law(*fields)


@jit(lean=True)
def step(
    address: Address,
    t: float,
    reference: Array,
    state: Array,
    start: Array,
    end: Array,
    weights: Array,
    is_adapting: bool,
    command: Array,
) -> None:
    """Write the feed-forward. `start` and `end` (2n,) are the reference while it will act."""
    law = state_at(address)
    motion, joints, dt = law.motion, command.size, law.observer.now.dt
    for j in range(joints):
        speed = 0.5 * (start[joints + j] + end[joints + j])
        change = end[joints + j] - start[joints + j]
        motion[0, j], motion[1, j], motion[2, j] = start[j] + 0.5 * dt * speed, speed, change / dt
    terms.place(law.physics, motion)
    _take_weights(law, weights)
    _evaluate(law, start, end)
    _choose_bandwidths(law, is_adapting)
    _observe(law, t, state)
    _steer(law, reference, state, start, end, command)
    contacts.allow(law.contact, command, law.observer.sizes, law.observer.payload)
    for j in range(joints):
        law.correction[j] = min(max(command[j] - law.frozen[j], -law.limit[j]), law.limit[j])
        command[j] = law.frozen[j] + law.correction[j]


@jit(lean=True)
def note_command(
    address: Address, t: float, error: Array, feedback: Array, command: Array
) -> float:
    """Take in what was sent for the last step. If blocked, return for how many samples."""
    law = state_at(address)
    observing.hold(law.observer)
    row, law.now.sent_at = law.observer.sent[law.observer.now.newest], t
    is_calm, noise = True, 0.0
    for j in range(command.size):
        row[EXCESS, j], row[PLANNED, j] = command[j] - law.smooth[j], law.motion[2, j]
        law.feedback[j] += feedback[j]
        is_calm &= abs(law.observer.disturbance[j]) < CALM_LOAD * law.observer.sizes[j]
        noise = max(noise, law.weights[law.now.size + NOISE + j])
    _note_ringing(law)
    return contacts.watch(
        law.contact, law.physics, law.weights, command, law.travel[1], error, noise, is_calm
    )


@jit(lean=True)
def rescale(address: Address, feedback: Array, to_pose: bool, result: Array) -> None:
    """Multiply by M(q)·M⁻¹, for the M in the problem's B, or else by the inverse of that."""
    law = state_at(address)
    first = law.held[1] if to_pose else law.observer.mobility
    second = law.observer.inertia if to_pose else law.held[0]
    for j in range(result.size):
        law.work[0, j] = dot(first[j], feedback)
    for j in range(result.size):
        result[j] = dot(second[j], law.work[0])


@inner(lean=True)
def _note_ringing(law: Law) -> None:
    """Follow the share of samples in which the feedback steps. An elastic mode takes it near 1."""
    dt, steps = law.observer.now.dt, False
    least = (RING if min(law.shares) > 0.5 else CERTIFIED_RING) * max(dt / 0.01, 0.5)
    for j, feedback in enumerate(law.feedback):
        steps |= abs(feedback - law.last_feedback[j]) > least * law.observer.sizes[j]
        law.last_feedback[j] = feedback
    law.now.ringing += (steps - law.now.ringing) * min(dt / RING_MEMORY, 0.1)


@inner(lean=True)
def _take_weights(law: Law, weights: Array) -> None:
    """Use new weights. What they explain leaves the disturbance, so the command makes no step."""
    changes = 0
    for i in range(weights.size):
        changes += weights[i] != law.weights[i]
    if not changes:
        return
    before = law.work
    for j in range(law.limit.size):
        before[0, j], before[1, j] = _smooth_and_sliding(law, j)
    for i in range(weights.size):
        law.weights[i] = weights[i]
    terms.unpack(law.physics, weights, law.values)
    law.observer.now.delay = min(max(weights[law.now.size + DELAY], 0.0), MAX_DELAY)
    for j in range(law.limit.size):
        smooth, dry = _smooth_and_sliding(law, j)
        observing.explain(law.observer, j, smooth - before[0, j], dry - before[1, j])
        law.load[j] = observing.remainder(law.load[j], smooth + dry - before[0, j] - before[1, j])


@inner(lean=True)
def _smooth_and_sliding(law: Law, j: int) -> tuple[float, float]:
    smooth, link_load, motor_load = terms.efforts(law.physics, law.values, law.motion, j)
    speed = law.observer.present[VELOCITY, j]
    dry = terms.dry_friction(law.values.own[j], speed, link_load, motor_load)
    return smooth, dry * terms.mean_direction(speed, speed, WIDTH)


@inner(lean=True)
def _evaluate(law: Law, start: Array, end: Array) -> None:
    """Fill in the model's efforts and M."""
    physics, observer, joints = law.physics, law.observer, law.limit.size
    has_moved = abs(law.weights[law.now.size + DELAY_DOUBT]) < MAX_DELAY
    is_watching = (has_moved and law.now.engaged > 0.5) or law.contact.now.is_blocked
    for j in range(joints):
        efforts = terms.efforts(physics, law.values, law.motion, j)
        law.smooth[j], observer.loads[0, j], observer.loads[1, j] = efforts
        direction = terms.mean_direction(start[joints + j], end[joints + j], WIDTH)
        law.frozen[j] = terms.efforts(physics, law.declared, law.motion, j)[0]
        law.frozen[j] += direction * law.declared.own[j, terms.COULOMB]
        proven = law.contact.values
        effort, link_load, motor_load = terms.efforts(physics, proven, law.motion, j)
        dry = terms.dry_friction(proven.own[j], law.motion[1, j], link_load, motor_load)
        law.contact.proven[j] = effort + direction * dry
        law.contact.friction[j] = dry if is_watching else math.inf
        for k, parameters in enumerate(law.payload):
            observer.payload[j, k] = dot(physics.regressor[j], parameters)
    terms.fill_safe_inertia(physics, law.values, observer.inertia)
    root = law.matrices[0]
    for i in range(joints):
        for j in range(joints):
            declared = physics.work[0, i, j]
            root[i, j] = declared + law.now.engaged * (observer.inertia[i, j] - declared)
            observer.inertia[i, j] = root[i, j]
    if factor(root):
        invert(root, law.matrices[1], observer.mobility)


@inner(lean=True)
def _choose_bandwidths(law: Law, is_adapting: bool) -> None:
    """Give each joint the highest bandwidth that the delay, its doubt and the noise allow."""
    found, dt, now = law.weights[law.now.size :], law.observer.now.dt, law.now
    blend = min(dt / FADE, 1.0)
    now.engaged += (is_adapting - now.engaged) * blend
    now.cap *= 1.0 + is_adapting * dt / RECOVERY
    lag = LEAST_LAG + LAG_SHARE * law.observer.now.delay + DOUBT_LAG * abs(found[DELAY_DOUBT])
    by_delay = min(REACH / (lag * dt), now.top, now.cap) if is_adapting else 0.0
    for j in range(law.limit.size):
        # White noise of σ in a position makes the feedback's acceleration about 7·σ·√dt·ω^2.5.
        noise = 7.0 * abs(found[NOISE + j]) * math.sqrt(dt) + 1e-30
        by_noise = (NOISE_SHARE * law.quiet[j] / noise) ** 0.4
        bandwidth = max(min(by_delay, by_noise), SLOWEST * now.bandwidth)
        law.bandwidths[j] += (bandwidth - law.bandwidths[j]) * blend
        law.shares[j] = min(max(2.0 * (law.bandwidths[j] / now.bandwidth - 1.0), 0.0), 1.0)
        rate = max(OBSERVER * law.bandwidths[j], 2.0 * now.bandwidth)
        law.rates[j] = max(min(rate, NOISE_OBSERVER * by_noise), law.bandwidths[j])
        if not now.replaces:  # a feedback that is certified for a delay is not −M·K·e
            law.bandwidths[j], law.shares[j] = min(law.bandwidths[j], now.bandwidth), 0.0


@inner(lean=True)
def _observe(law: Law, t: float, state: Array) -> None:
    """Bring the observer up to this sample, or start it afresh after a long gap, and predict."""
    observer, rates = law.observer, law.work[0]
    periods = (t - law.now.sent_at) / observer.now.dt
    if 0.0 < periods < LONGEST_GAP + 0.5:
        observing.advance(observer)
        for _ in range(round(periods) - 1):
            observing.hold(observer)
            observing.advance(observer)
        for j in range(rates.size):
            rates[j] = law.rates[j] / max(round(periods), 1)
            law.travel[1, j] = observing.short(observer, j, state[j] - law.travel[0, j])
        observing.correct(
            observer,
            state,
            rates,
            min(law.shares) if periods < 1.5 else 0.0,
            law.weights[law.now.size + NOISE :],
        )
    else:
        observing.start(observer, state)
        law.bandwidths[:] = SLOWEST * law.now.bandwidth
        law.shares[:] = 0.0
        law.load[:] = 0.0
        law.travel[:] = 0.0
    for j in range(rates.size):
        law.travel[0, j] = state[j]
        observer.disturbance[j] = min(max(observer.disturbance[j], -law.limit[j]), law.limit[j])
    observing.predict(observer)


@inner(lean=True)
def _steer(
    law: Law, reference: Array, state: Array, start: Array, end: Array, command: Array
) -> None:
    """Write the feed-forward."""
    observer, joints = law.observer, command.size
    wanted, measured = law.work[0], law.work[1]
    for j in range(joints):
        measured[j] = observing.short(observer, j, state[j] - reference[j])
    for j in range(joints):
        certified = dot(measured, law.certified[j])
        for i in range(joints, 2 * joints):
            certified += law.certified[j, i] * (state[i] - reference[i])
        error = observing.short(observer, j, observer.ahead[POSITION, j] - start[j])
        rate = observer.ahead[VELOCITY, j] - start[joints + j]
        stiffness, damping = _gains(law.bandwidths[j], DAMPING, observer.now.dt)
        wanted[j] = law.shares[j] * (certified - stiffness * error - damping * rate)
        closing = STEERING * law.shares[j] * stiffness / damping
        command[j] = law.smooth[j] + _friction(
            law, j, start[joints + j], end[joints + j], error, closing
        )
        _follow_load(law, j, start[joints + j], measured[j])
    for j in range(joints):
        law.feedback[j] = dot(observer.inertia[j], wanted) + law.now.engaged * law.load[j]
        command[j] += law.feedback[j]


@inner(lean=True)
def _friction(law: Law, j: int, first: float, last: float, error: float, closing: float) -> float:
    """Return the effort against dry friction, for the way in which joint j should go.

    That is the reference's velocity, from `first` to `last`, less `closing` (1/s) times the error.
    """
    observer, noise = law.observer, abs(law.weights[law.now.size + NOISE + j])
    planned = terms.mean_direction(first, last, WIDTH)
    first, last = first - closing * error, last - closing * error
    direction = terms.mean_direction(first, last, WIDTH + WIDTH_NOISE * closing * noise)
    direction = min(max(direction, min(planned, -PUSH)), max(planned, PUSH))
    # The friction may peak at rest, and the peak is gone before a command could answer that.
    speed = max(abs(first + last) / 2, abs(observer.ahead[VELOCITY, j]))
    return direction * observing.dry_friction(observer, j, speed)


@inner(lean=True)
def _follow_load(law: Law, j: int, wanted_speed: float, error: float) -> None:
    """Low-pass the disturbance, unless the feedback is fast. Free a joint that sticks far off."""
    observer, noise = law.observer, abs(law.weights[law.now.size + NOISE + j])
    load, share = observer.disturbance[j], law.shares[j]
    is_still = abs(wanted_speed) < WIDTH and abs(observer.present[VELOCITY, j]) < 2 * CREEP
    if is_still and abs(error) > TOLERANCE + TOLERANCE_NOISE * noise:
        load += (1.0 - share) * observer.present[FRICTION, j]
    blend = max(share**2, INTEGRAL * law.now.bandwidth * observer.now.dt)
    law.load[j] += (load - law.load[j]) * blend


@inner(lean=True)
def _gains(bandwidth: float, ratio: float, dt: float) -> tuple[float, float]:
    """Return the PD gains of a sampled double integrator with these poles, by Tustin's map."""
    x = bandwidth * dt
    shrink = 1.0 / (1.0 + ratio * x + 0.25 * x * x)
    return bandwidth**2 * shrink, bandwidth * (2.0 * ratio + 0.5 * x) * shrink
