"""The outlier gate. Each channel is judged alone, in its own unit, on a residual from the caller.

A residual beyond the channel's tolerance is held back. If the next one lies on the same side, the
two are a real jump, and it passes.

From Python, at about a microsecond a call, for a sample that is believed whole or not at all:

    gate = Gate(least_scale)             # (n,), a step that is harmless in each state's unit
    step = state - believed              # with each angle taken the short way
    if gate.admits(step, periods):       # periods since `believed`; 1 unless samples were lost
        believed = state

A kernel keeps records of the type `CHANNEL`. With a tolerance of its own it calls `judge`, and then
`release` once it believes the sample. To have the tolerance found from the residuals, it calls
`judge_step` and then `accept_step`.
"""

import math
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ct_adapt.arrays import Array, finite_array
from ct_adapt.errors import InputError
from ct_adapt.jit import bind, jit, portable

TOO_LARGE = 1e15  # no signal is this large, and below it no product in a filter overflows

_MEMORY = 50.0  # samples, of the mean square
_LONGEST_GAP = 1000.0  # periods
_FIRST_JUMP = 3.0  # spreads; each further residual on the same side doubles the jump that may pass
_AGREEMENT = 10.0  # largest factor between two residuals of one jump

CHANNEL = np.dtype(
    [
        ("held", float),  # the latest residual, if it was beyond the tolerance; otherwise 0
        ("holds", float),  # such residuals in a row
        ("same_side", float),  # how many of the last of them had one sign
        # The rest is for `judge_step`.
        ("width", float),  # of the tolerance, in RMS steps
        ("least_scale", float),  # the RMS step counts as no smaller
        ("spread", float),  # the signal's standard deviation, or infinity if it is unknown
        ("mean_square", float),  # of the steps over one period
        ("seen", float),
    ],
    align=True,
)
Channel = Any  # one record of that type
Channels = Any  # an array of them


class Verdict(IntEnum):
    """What a residual is."""

    USUAL = 0  # within the tolerance
    CONFIRMED = 1  # beyond it, as the one before was
    LASTING = 2  # beyond it for so long that it must be real
    HELD = 3


class Gate:
    """Holds back a sample in which any channel makes a wild step, until the next confirms it.

    least_scale: (n,), in each channel's unit. A step of up to `width` times this always passes,
        so it must cover an encoder's count, and the first step of a motion from rest.
    width: a step is wild beyond this many times the channel's recent RMS step.
    """

    def __init__(self, least_scale: ArrayLike, width: float = 20.0) -> None:
        scale = finite_array("least_scale", least_scale, (None,))
        if not (scale > 0.0).all():
            raise InputError("least_scale must be positive")
        self._channels, self._step = new_channels(scale, width), np.zeros(len(scale))
        self._admit = bind(_admit_sample, self._channels, self._step, 1.0)

    def admits(self, step: ArrayLike, periods: float = 1.0) -> bool:
        """Return True to believe a sample that is `step` (n,) from the last one believed.

        `periods` is the time between the two; the tolerance grows with its square root. A step
        that is not finite never passes.
        """
        self._step[:] = step
        return self._admit(self._channels, self._step, periods)

    def restart(self) -> None:
        """Forget a step that is being held back. The usual size of the steps is kept."""
        for name in ("held", "holds", "same_side"):
            self._channels[name] = 0.0


def new_channels(least_scale: Array, width: float, spread: Array | None = None) -> Channels:
    """Return channels (n,) for `judge_step`. They start from `spread`, or else from `least_scale`.

    With a `spread`, a jump takes one more confirmation for each doubling beyond three spreads.
    """
    channels = np.zeros(len(least_scale), CHANNEL)
    channels["width"], channels["least_scale"] = width, least_scale
    channels["spread"] = math.inf if spread is None else spread
    channels["mean_square"] = (least_scale if spread is None else spread) ** 2
    return channels


@portable
def judge(
    channel: Channel, residual: float, tolerance: float, largest_jump: float, patience: float
) -> Verdict:
    """Return the verdict on a residual, and remember it if it is beyond `tolerance`.

    A second residual on the same side confirms a jump of up to `largest_jump`. After `patience`
    residuals in a row were held, any passes.
    """
    if abs(residual) <= tolerance:
        release(channel)
        return Verdict.USUAL
    is_same_side = residual * channel.held > 0.0
    channel.held = residual
    channel.holds += 1.0
    channel.same_side = channel.same_side + 1.0 if is_same_side else 1.0
    if is_same_side and abs(residual) <= largest_jump:
        return Verdict.CONFIRMED
    return Verdict.LASTING if channel.holds > patience else Verdict.HELD


@portable
def release(channel: Channel) -> None:
    """Forget the residuals that were held, because the caller now believes a sample."""
    channel.held = channel.holds = channel.same_side = 0.0


@portable
def judge_step(channel: Channel, step: float, periods: float) -> Verdict:
    """Judge a step from the last value believed, `periods` ago, against the recent steps."""
    tolerance, largest_jump = _tolerance(channel, periods), 0.0
    if channel.held != 0.0 and not abs(step) <= tolerance:
        ratio = step / channel.held
        if 1.0 / _AGREEMENT < ratio < _AGREEMENT:
            first = max(_FIRST_JUMP * channel.spread, 2.0 * tolerance)
            largest_jump = first * 2.0 ** (channel.same_side - 1.0)
        elif ratio < 0.0 and abs(step) < TOO_LARGE:
            channel.mean_square *= 4.0  # steps that go both ways, on and on, are noise
    return judge(channel, step, tolerance, largest_jump, math.inf)


@portable
def accept_step(channel: Channel, step: float, periods: float) -> None:
    """Take in a step that is believed. It counts as no more than the tolerance."""
    square = min(abs(step), _tolerance(channel, periods)) ** 2 / _gap(periods)
    channel.seen += 1.0
    # The first steps say little, so the scale that the gate started from fades over several.
    weight = max(min(1.0 / 3.0, 4.0 / channel.seen), 1.0 / _MEMORY)
    mean_square = channel.mean_square + weight * (square - channel.mean_square)
    channel.mean_square = max(mean_square, channel.least_scale**2)
    release(channel)


@portable
def _gap(periods: float) -> float:
    return min(max(periods, 1.0), _LONGEST_GAP)


@portable
def _tolerance(channel: Channel, periods: float) -> float:
    """Return width·RMS·√periods, which a gap widens to no more than width·spread."""
    usual = math.sqrt(channel.mean_square)
    return channel.width * min(usual * math.sqrt(_gap(periods)), max(usual, channel.spread))


@jit()
def _admit_sample(channels: Channels, steps: Array, periods: float) -> bool:
    """A channel's confirmed jump stays on record until the whole sample is believed."""
    is_believed = True
    for i in range(steps.size):
        is_believed &= judge_step(channels[i], steps[i], periods) != Verdict.HELD
    if is_believed:
        for i in range(steps.size):
            accept_step(channels[i], steps[i], periods)
    return is_believed
