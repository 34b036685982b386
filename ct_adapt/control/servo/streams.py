"""A plan for one delay ahead, made from a reference that gives no preview.

How boldly to extrapolate depends on how clean the stream is: a policy's targets may be smooth,
while a leader arm's or a planner's come in steps. So a bank of filters runs on it. Each fits a
polynomial with a fading memory, extrapolates it, and steers a smooth path towards the result. The
plan is a mixture of those paths, which favours a small product of recent error and roughness.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ct_adapt.adaptation.servo.features import BASE, VELOCITY
from ct_adapt.arrays import Array
from ct_adapt.jit import inner, jit

# Each filter's degree, its memory and its path's time constant in seconds, and the share of the
# delay over which it extrapolates.
FILTERS = np.array(
    [(0, 0.005, settling, 1.0) for settling in (0.03, 0.06, 0.12)]
    + [(1, 0.005, 0.03, 0.0), (1, 0.005, 0.03, 0.5), (1, 0.005, 0.06, 0.5), (1, 0.005, 0.03, 1.0)]
    + [(1, 0.015, 0.04, 1.0), (1, 0.03, 0.06, 1.0), (1, 0.06, 0.08, 1.0), (1, 0.12, 0.12, 1.0)]
    + [(2, 0.005, 0.02, 1.0), (2, 0.005, 0.06, 1.0), (2, 0.012, 0.04, 1.0), (2, 0.025, 0.06, 1.0)]
    + [(2, 0.05, 0.1, 1.0), (2, 0.1, 0.15, 1.0)]
)
SCORE_MEMORY = 3.0  # s of motion
STILL = 0.1  # s without a change, after which a stream is at rest
CALM = 0.03  # s, the paths' time constant when nothing is extrapolated
ROUNDING = 1e-7
# `python -m benchmarks.servos` measures what these give.
JOINT_ROUGHNESS, BASE_ROUGHNESS = 0.5, 0.15  # the power of the roughness in a filter's score
SHARPNESS = 4.0  # a filter's share is its score to minus this power


class Plan(NamedTuple):
    """Where each axis is to be one delay from now. Each array is (..., axes).

    ahead (3, axes): that position or speed, and its derivatives.
    expected: the error now of a robot that has kept to the plan.
    jitter: the RMS third difference of a stream.
    is_resting: whether the reference has stopped, now and ahead.
    is_easing: whether it is on its way to a goal that has stepped.
    The law fills in the last two. lags (2, axes): the robot's, in s and s². shortfall: by which a
    limit on the last command keeps a base behind the plan.
    """

    ahead: Array
    expected: Array
    jitter: Array
    is_resting: Any
    is_easing: Any
    lags: Array
    shortfall: Array


FILTER = np.dtype(
    [
        ("fit", float, 3),  # the polynomial's value and derivatives, at the last update
        ("path", float, 3),  # the path's, in the middle of this sample
        ("place", float),  # and at its end
        ("speed", float),
        ("command", float),  # what the path asked of the robot, by its lags
        ("error", float),  # mean square
        ("roughness", float),  # mean square
    ],
    align=True,
)
STREAM = np.dtype(
    [
        ("recent", float, 3),  # the last three values that differed, the latest first
        ("since_change", float),
        ("since_update", float),
        ("since_step", float),
        ("gap", float),  # s between changes
        ("jitter", float),  # mean square of the third difference
        ("samples", np.int64),
    ],
    align=True,
)


@jit()
def extrapolate(
    reference: Array,
    step_left: Array,
    delay: float,
    elapsed: float,
    dt: float,
    kind: int,
    least_step: Array,
    streams: Any,
    filters: Any,
    aims: Array,
    plan: Plan,
) -> None:
    """Update the plan. aims (axes, samples, filters + 1) is a ring of the paths and the plan.

    A step of more than `least_step` is no stream, and will end. While it is eased, the robot
    follows it one delay late, so as not to overshoot.
    """
    power, periods = BASE_ROUGHNESS if kind == BASE else JOINT_ROUGHNESS, round(elapsed / dt)
    for j, value in enumerate(reference):
        stream, bank, past = streams[j], filters[j], aims[j]
        if not stream.samples:
            past[:], stream.recent[:], stream.since_change = value, value, math.inf
            for row in bank:
                row.place, row.speed, row.command = value, 0.0, 0.0 if kind == VELOCITY else value
        if abs(step_left[j]) > least_step[j]:
            plan.is_easing[j], stream.since_step = True, 0.0
        stream.since_step += elapsed
        plan.is_easing[j] &= stream.since_step < 2 * STILL
        interval = _listen(stream, value, elapsed, dt, kind == BASE)
        plan.is_resting[j] = stream.since_change >= STILL + 2 * (stream.gap - dt)
        horizon = delay + stream.since_update - stream.gap / 2
        for _ in range(min(periods, len(past))):  # across lost samples the robot held its command
            past[(stream.samples + 1) % len(past)] = past[stream.samples % len(past)]
            stream.samples += 1
        now, then = stream.samples % len(past), (stream.samples - round(delay / dt)) % len(past)
        blend = (
            dt / SCORE_MEMORY if stream.since_change < 3 * STILL and not plan.is_easing[j] else 0.0
        )
        scores, (lag, inertia) = np.zeros(len(bank)), plan.lags[:, j]
        for i, row in enumerate(bank):
            degree, memory, settling, reach = FILTERS[i]
            if plan.is_resting[j] or plan.is_easing[j]:
                row.fit[0], row.fit[1], row.fit[2] = value, 0.0, 0.0
                settling = CALM
            elif interval:
                _update(row.fit, value, interval, degree, memory)
            row.place += row.speed * (elapsed - dt) - plan.shortfall[j]
            _steer(row, horizon - (1 - reach) * delay, settling, dt, kind == BASE)
            past[now, i], speed, acceleration = row.path
            command = past[now, i] + lag * speed + inertia * acceleration
            if kind == VELOCITY:
                command = speed + lag * acceleration
            row.error += blend * ((past[then, i] - value) ** 2 - row.error)
            row.roughness += blend * ((command - row.command) ** 2 - row.roughness)
            row.command = command
            scores[i] = math.log(row.error + 1e-30) + power * math.log(row.roughness + 1e-30)

        shares, ahead = np.exp(SHARPNESS * (scores.min() - scores)), plan.ahead[:, j]
        shares /= shares.sum()
        ahead[0], ahead[1], ahead[2] = value, 0.0, 0.0
        for i, row in enumerate(bank):
            ahead[0] += shares[i] * (row.path[0] - value)
            ahead[1] += shares[i] * row.path[1]
            ahead[2] += shares[i] * row.path[2]
        past[now, -1] = ahead[0]
        plan.expected[j], plan.jitter[j] = past[then, -1] - value, math.sqrt(stream.jitter)


@inner()
def _listen(stream: Any, value: float, elapsed: float, dt: float, has_steps: bool) -> float:
    """Return the seconds over which the filters are to be updated, or 0 between two messages.

    A base's reference keeps the steps of its messages, while a joint's has been joined up.
    """
    recent = stream.recent
    stream.since_change += elapsed
    stream.since_update += elapsed
    stream.gap = max(stream.gap, dt)
    is_news = abs(value - recent[0]) > ROUNDING
    if is_news:
        if stream.since_change < STILL + dt / 2:
            stream.gap += 0.1 * (stream.since_change - (elapsed - dt) - stream.gap) * has_steps
            third = value - 3 * recent[0] + 3 * recent[1] - recent[2]
            stream.jitter += 3 * dt / SCORE_MEMORY * (third**2 - stream.jitter)
        recent[2], recent[1], recent[0], stream.since_change = recent[1], recent[0], value, 0.0
    if not is_news and stream.since_update < 1.25 * stream.gap - 0.3 * dt:
        return 0.0
    stream.since_update = 0.0
    return stream.gap if stream.gap > 1.2 * dt else elapsed


@inner(lean=True)
def _update(fit: Array, value: float, interval: float, degree: float, memory: float) -> None:
    """Take one step of a least-squares polynomial whose memory fades."""
    place, speed = _ahead(fit, interval)
    kept, surprise = math.exp(-interval / memory), value - place
    fit[0] = value - kept ** (degree + 1) * surprise
    if degree == 1:
        fit[1] = speed + (1 - kept) ** 2 * surprise / interval
    elif degree == 2:
        fit[1] = speed + 1.5 * (1 - kept) ** 2 * (1 + kept) * surprise / interval
        fit[2] += (1 - kept) ** 3 * surprise / interval**2


@inner(lean=True)
def _steer(row: Any, horizon: float, settling: float, dt: float, is_speed: bool) -> None:
    """Take the path one sample further. A base's speed may turn corners; a joint's position not."""
    place, speed = _ahead(row.fit, horizon)
    kept, miss, acceleration = math.exp(-dt / settling), place - row.place, 0.0
    if abs(miss) + (abs(speed) + abs(row.speed)) * dt < ROUNDING:
        row.place, row.speed = place, 0.0
    elif is_speed:
        row.speed = speed + row.fit[2] * dt / 2 + (1 - kept) * miss / dt
    else:
        pull = (1 - kept) * miss / dt + (3 + kept) / 2 * (speed - row.speed)
        acceleration = row.fit[2] + (1 - kept) * pull / dt
    row.path[0] = row.place + (row.speed + acceleration * dt / 4) * dt / 2
    row.path[1], row.path[2] = row.speed + acceleration * dt / 2, acceleration
    row.place += row.path[1] * dt
    row.speed += acceleration * dt


@inner(lean=True)
def _ahead(fit: Array, seconds: float) -> tuple[float, float]:
    change = fit[2] * seconds
    return fit[0] + (fit[1] + change / 2) * seconds, fit[1] + change
