"""The last stage of the law `ensemble`: a correction from the latest labels.

With B the mixed prediction and z = [recent labels − B; each member's prediction − B], a Kalman
filter learns `a` in S = B + aᵀ·z. That picks up what the inputs do not explain: vibration, a
smooth disturbance, coloured noise. The output moves from B to S as far as S has lately done better.
"""

from typing import NamedTuple

import numpy as np

from ct_adapt.adaptation import ages
from ct_adapt.adaptation.kalman import TINY, find_gain
from ct_adapt.adaptation.laws.ensemble import constants
from ct_adapt.adaptation.vectors import add_scaled, dot
from ct_adapt.arrays import Array
from ct_adapt.jit import inner

LAGS = len(constants.LAG_SHIFTS)


class Correction(NamedTuple):
    """Per target, but for the filter's prior and decay, and scratch."""

    recent: Array
    in_a_row: Array  # labels since the last outage or leap
    weights: Array
    covariance: Array
    noise: Array
    seen: Array
    losses: Array  # of B and of S
    issued: Array  # by slot: z, B and S; S is NaN where there was none
    prior: Array
    decay: Array
    work: Array


def new_correction(slots: int, targets: int, members: int) -> Correction:
    """Return a correction of zero."""
    size = LAGS + members
    return Correction(
        recent=np.zeros((targets, LAGS)),
        in_a_row=np.zeros(targets),
        weights=np.zeros((targets, size)),
        covariance=np.tile(constants.CORRECTION_PRIOR * np.eye(size), (targets, 1, 1)),
        noise=np.zeros(targets),
        seen=np.zeros(targets),
        losses=np.zeros((targets, 2)),
        issued=np.zeros((slots, targets, size + 2)),
        prior=np.full(size, constants.CORRECTION_PRIOR),
        decay=np.full(size, constants.CORRECTION_DECAY),
        work=np.zeros((2, size)),
    )


@inner(lean=True)
def corrected(state: Correction, age: ages.Ages, slot: int, target: int, mixed: float) -> float:
    """Return the output. The members' part of z must be in `issued` already."""
    z, usual = state.issued[slot, target], age.usual[target]
    size = z.size - 2
    for i in range(LAGS):
        z[i] = state.recent[target, i] - mixed
    z[size], z[size + 1] = mixed, np.nan
    # The weights hold only for labels as old as those that they were learned on.
    tolerance = constants.AGE_TOLERANCE + constants.AGE_TOLERANCE_SHARE * usual
    if state.in_a_row[target] < LAGS or abs(age.issued[slot, target] - usual) > tolerance:
        return mixed
    step = dot(state.weights[target], z)
    z[size + 1] = mixed + step
    if state.seen[target] < constants.WARM_UP + constants.WARM_UP_PER_TICK * usual:
        return mixed
    loss_ratio = state.losses[target, 1] / state.losses[target, 0]
    return mixed + step / (1.0 + loss_ratio**constants.CORRECTION_POWER)


@inner(lean=True)
def learn(state: Correction, slot: int, target: int, y: float) -> None:
    """Score and learn from the label `y` of the input in this slot."""
    issued, weights = state.issued[slot, target], state.weights[target]
    z = issued[: weights.size]
    if np.isnan(issued[z.size + 1]):
        return
    for i in range(2):
        loss = (y - issued[z.size + i]) ** 2 + TINY
        state.losses[target, i] = constants.CORRECTION_LOSS_DECAY * state.losses[target, i] + loss
    error = y - issued[z.size] - dot(weights, z)
    state.seen[target] += 1.0
    change = error**2 + TINY - state.noise[target]
    state.noise[target] += change / min(state.seen[target], constants.NOISE_MEMORY)
    p, noise = state.covariance[target], state.noise[target]
    find_gain(p, state.prior, state.decay, z, noise, 1.0, state.work)
    add_scaled(weights, error, state.work[0])


@inner(lean=True)
def keep_label(state: Correction, target: int, y: float, is_after_break: bool) -> None:
    """Take in a label that is the newest of its target."""
    recent = state.recent[target]
    is_first = is_after_break or state.in_a_row[target] == 0.0
    for i in range(LAGS - 1, 0, -1):
        shifted = recent[i] + constants.LAG_SHIFTS[i] * (recent[i - 1] - recent[i])
        recent[i] = y if is_first else shifted
    recent[0] = y
    state.in_a_row[target] = 1.0 if is_first else state.in_a_row[target] + 1.0
