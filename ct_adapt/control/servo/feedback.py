"""PID control of what the feed-forward leaves, with the gains that the learner has derived."""

import math
from typing import Any

from ct_adapt.adaptation.servo.features import DERIVATIVE, INTEGRAL, PROPORTIONAL
from ct_adapt.arrays import Array
from ct_adapt.control.servo.axis import clipped
from ct_adapt.jit import inner

# `python -m benchmarks.servos` measures what these give.
LARGEST_ERROR, LARGEST_INTEGRAL = 0.3, 1.2  # of a usual correction
SMOOTHING = 0.01  # s, of the derivative
CATCHING_UP = 1.0  # 1/s: a large error that shrinks this fast needs no integral
SETTLING, STILL = 1.0, 0.1  # s: the longest work on a joint at rest, and the shortest
WIDEST_SLACK = 0.02  # rad or m
SWINGS, DYING = 6, 0.8  # half periods in a row, and the share of a peak that must return
SLOWEST_SWING = 0.6  # s per half period
MOST_CAUTION, FORGIVING = 3.0, 30.0  # halvings of the gains, and s of motion that undo one


@inner()
def feed_back(
    axis: Any, gains: Array, error: float, surprise: float, scale: float, elapsed: float
) -> None:
    """Update `axis.feedback`. A large error counts as a modest one, since it may be a wall's.

    The derivative is that of `surprise`, the error from the plan, which a stream's jitter spares.
    """
    largest, before = LARGEST_ERROR * scale, axis.error
    axis.error += (surprise - before) * -math.expm1(-elapsed / SMOOTHING)
    if not (axis.trust and axis.freedom):
        axis.integral = axis.wound = axis.feedback = 0.0
    if axis.holding or axis.blocked:
        return
    modest, share = clipped(error, largest), 0.5**axis.caution
    is_catching_up = modest != error and abs(axis.error) < (1 - CATCHING_UP * elapsed) * abs(before)
    if not (is_catching_up or axis.strained) and axis.excess * error >= 0:
        wanted = axis.integral - axis.trust * share * gains[INTEGRAL] * modest * elapsed
        change = clipped(wanted, LARGEST_INTEGRAL * scale) - axis.integral
        axis.integral += change
        axis.wound += change if axis.settling else 0.0
    rate = (clipped(axis.error, largest) - clipped(before, largest)) / elapsed
    axis.feedback = axis.integral - share * (
        gains[PROPORTIONAL] * modest + gains[DERIVATIVE] * rate
    )


@inner()
def hand_over(axis: Any, learned: float) -> None:
    """Take out of the integral what the feed-forward has just `learned` to supply in its place."""
    if learned * axis.integral > 0:
        axis.integral -= clipped(learned, abs(axis.integral))


@inner()
def settle(axis: Any, error: float, is_resting: bool, elapsed: float) -> None:
    """Hold the feedback once a joint has come to rest, until something moves it.

    Against static friction it would hunt for ever, so each new start takes a larger error. What it
    gathers at rest only strains against that friction, and is taken back as the next move begins.
    """
    if not is_resting:
        axis.integral -= axis.wound
        axis.settling = axis.holding = axis.slack = axis.wound = 0.0
    elif axis.holding:
        if abs(error) > axis.holding:
            axis.settling = axis.holding = 0.0
    else:
        axis.settling += elapsed
        is_near = abs(error) + abs(axis.error) < 2 * axis.tolerance
        if (is_near and min(axis.stalled, axis.settling) > STILL) or axis.settling > SETTLING:
            axis.slack = max(min(2 * axis.slack, WIDEST_SLACK), 3 * axis.tolerance)
            axis.holding = abs(error) + axis.slack


@inner()
def back_off(axis: Any, error: float, elapsed: float) -> None:
    """Halve the gains when the error swings without dying out: the model has missed something."""
    axis.middle += (error - axis.middle) * min(2 * elapsed / SLOWEST_SWING, 1.0)
    swing, axis.half_period = error - axis.middle, axis.half_period + elapsed
    if abs(swing) > 2 * axis.tolerance and swing * axis.peak <= 0:
        peak = abs(axis.peak)
        goes_on = axis.half_period < SLOWEST_SWING and peak > DYING * axis.earlier_peak
        axis.swings = axis.swings + 1 if goes_on else 0.0
        axis.earlier_peak, axis.last_peak = axis.last_peak, peak
        axis.peak, axis.half_period = swing, 0.0
    elif swing * axis.peak > axis.peak**2:
        axis.peak = swing
    if axis.swings >= SWINGS:
        axis.caution, axis.swings = min(axis.caution + 1, MOST_CAUTION), 0.0
    elif not axis.holding:
        axis.caution = max(axis.caution - elapsed / FORGIVING, 0.0)
