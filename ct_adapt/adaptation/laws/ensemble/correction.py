"""The stage of the law `ensemble` that corrects the mixed prediction B from the recent past.

A Kalman filter for each target learns `a` in S = B + aᵀ·z. z holds how far each of these lies from
B: the members, the recent labels, and the network plus its recent residuals. Then come the recent
changes of the network's output, and the inputs' changes since the newest label. That picks up what
one sample's inputs do not explain: vibration, a smooth disturbance, coloured noise, feedback. The
output moves from B to S as far as S has lately done better.
"""

import math
from typing import NamedTuple

import numpy as np

from ct_adapt.adaptation import ages
from ct_adapt.adaptation.kalman import TINY, find_gain
from ct_adapt.adaptation.laws.ensemble import constants, mixing
from ct_adapt.adaptation.laws.ensemble.constants import (
    LABEL_SHIFTS,
    OUTPUT_BLENDS,
    RESIDUAL_SHIFTS,
    Tuning,
)
from ct_adapt.adaptation.vectors import add_scaled, copy, dot
from ct_adapt.arrays import Array
from ct_adapt.jit import inner
from ct_adapt.jit.state import Record, record

MIXED, _CORRECTED = -2, -1  # places of B and S, after z


class Inputs(NamedTuple):
    """The raw inputs, if they are few."""

    kept: Array  # by slot
    labelled: Array  # those of the newest label
    squares: Array  # the mean square of the changes since then
    changes: Array  # of the latest input, in usual changes


class Correction(NamedTuple):
    """Per target, but for `inputs` and what follows it."""

    labels: Array
    residuals: Array
    outputs: Array  # the network's, smoothed
    in_a_row: Array  # labels since the last outage or leap
    weights: Array
    covariance: Array
    variances: Array  # of the errors of B, and of the filter
    seen: Array  # labels that went into each of those
    losses: Array  # of B and of S
    log_ratios: Array  # of those
    issued: Array  # by slot: z, B and S; S is NaN where there was none
    inputs: Inputs
    prior: Array
    decay: Array
    work: Array
    scalars: Record


def new_correction(tuning: Tuning, slots: int, inputs: int, targets: int) -> Correction:
    """Return a correction of zero."""
    members = len(tuning.filters) + 1
    inputs = inputs if inputs <= constants.MOST_INPUTS else 0
    counts = [members + len(LABEL_SHIFTS), len(RESIDUAL_SHIFTS) + len(OUTPUT_BLENDS), inputs]
    priors = np.array([constants.CORRECTION_PRIOR] * 2 + [constants.CHANGE_PRIOR])
    prior = np.repeat(priors * [1.0, tuning.history, tuning.history], counts)
    return Correction(
        labels=np.zeros((targets, len(LABEL_SHIFTS))),
        residuals=np.zeros((targets, len(RESIDUAL_SHIFTS))),
        outputs=np.zeros((targets, len(OUTPUT_BLENDS))),
        in_a_row=np.zeros(targets),
        weights=np.zeros((targets, len(prior))),
        covariance=np.tile(np.diag(prior), (targets, 1, 1)),
        variances=np.zeros((targets, 2)),
        seen=np.zeros((targets, 2)),
        losses=np.zeros((targets, 2)),
        log_ratios=np.zeros(targets),
        issued=np.zeros((slots, targets, len(prior) + 2)),
        inputs=Inputs(np.zeros((slots, inputs)), *np.zeros((3, inputs))),
        prior=prior,
        decay=np.full(len(prior), constants.CORRECTION_DECAY),
        work=np.zeros((2, len(prior))),
        scalars=record(changes=0.0, mean_log_ratio=0.0),
    )


@inner(lean=True)
def take_input(state: Correction, slot: int, x: Array, is_usual: bool) -> None:
    """Begin a prediction. Only a usual input, whose newest label is not overdue, sets the scale."""
    inputs, scalars = state.inputs, state.scalars
    copy(x, inputs.kept[slot])
    scalars.changes += is_usual
    for i in range(inputs.changes.size):
        change = x[i] - inputs.labelled[i]
        if is_usual:
            memory = min(scalars.changes, constants.CHANGE_MEMORY)
            inputs.squares[i] += (change**2 - inputs.squares[i]) / memory
        change /= math.sqrt(inputs.squares[i] + TINY)
        inputs.changes[i] = min(max(change, -constants.LARGEST_CHANGE), constants.LARGEST_CHANGE)
    total = count = 0.0
    for target, log_ratio in enumerate(state.log_ratios):
        total += log_ratio
        count += state.seen[target, 1] > 0.0
    scalars.mean_log_ratio = total / max(count, 1.0)


@inner(lean=True)
def fill(
    state: Correction, slot: int, target: int, frozen: float, physics: float, mixed: float
) -> None:
    """Complete z, which begins with each member's residual, and put B after it.

    B is the sum of the `frozen` output, what an arm's adapted `physics` adds, and `mixed`.
    """
    total = frozen + physics + mixed
    z, outputs = state.issued[slot, target], state.outputs[target]
    i = state.prior.size - state.inputs.changes.size
    i -= len(LABEL_SHIFTS) + len(RESIDUAL_SHIFTS) + len(OUTPUT_BLENDS)
    for member in range(i):
        z[member] -= mixed
    for label in state.labels[target]:
        z[i] = label - total
        i += 1
    for residual in state.residuals[target]:
        z[i] = frozen + residual - total
        i += 1
    is_kept = slot < len(state.issued) - 1
    for k, blend in enumerate(OUTPUT_BLENDS):
        z[i] = outputs[k] - frozen
        if is_kept:
            outputs[k] -= z[i] * (blend if state.in_a_row[target] > 0.0 else 1.0)
        i += 1
    spread = math.sqrt(state.variances[target, 0])
    for change in state.inputs.changes:
        z[i] = spread * change
        i += 1
    z[MIXED], z[_CORRECTED] = total, np.nan


@inner(lean=True)
def corrected(state: Correction, tuning: Tuning, age: ages.Ages, slot: int, target: int) -> float:
    """Return the output, after `fill`."""
    z, usual = state.issued[slot, target], age.usual[target]
    # The weights hold only for labels as old as those that they were learned on.
    tolerance = constants.AGE_TOLERANCE + constants.AGE_TOLERANCE_SHARE * usual
    is_unusual = abs(age.issued[slot, target] - usual) > tolerance
    if state.in_a_row[target] < len(LABEL_SHIFTS) or is_unusual:
        return z[MIXED]
    step = dot(state.weights[target], z)
    z[_CORRECTED] = z[MIXED] + step
    if state.seen[target, 1] < constants.WARM_UP + constants.WARM_UP_PER_TICK * usual:
        return z[MIXED]
    ratio = mixing.pooled(state.log_ratios[target], state.scalars.mean_log_ratio, tuning.pooling)
    cost = constants.CORRECTION_POWER * ratio + tuning.caution * math.log(max(usual, 1.0))
    return z[MIXED] + step / (1.0 + math.exp(cost))


@inner(lean=True)
def learn(state: Correction, slot: int, target: int, y: float) -> None:
    """Score and learn from the label `y` of the input in this slot."""
    issued, weights, losses = (
        state.issued[slot, target],
        state.weights[target],
        state.losses[target],
    )
    z = issued[: weights.size]
    _average(state, target, 0, y - issued[MIXED], constants.ERROR_MEMORY)
    if np.isnan(issued[_CORRECTED]):
        return
    for i in range(2):
        loss = (y - issued[z.size + i]) ** 2 + TINY
        losses[i] = constants.CORRECTION_LOSS_DECAY * losses[i] + loss
    state.log_ratios[target] = math.log(losses[1] / losses[0])
    error = y - issued[MIXED] - dot(weights, z)
    _average(state, target, 1, error, constants.NOISE_MEMORY)
    p, noise = state.covariance[target], state.variances[target, 1]
    find_gain(p, state.prior, state.decay, z, noise, 1.0, state.work)
    add_scaled(weights, error, state.work[0])


@inner(lean=True)
def _average(state: Correction, target: int, which: int, error: float, memory: float) -> None:
    state.seen[target, which] += 1.0
    change = error**2 + TINY - state.variances[target, which]
    state.variances[target, which] += change / min(state.seen[target, which], memory)


@inner(lean=True)
def keep_label(
    state: Correction, slot: int, target: int, y: float, residual: float, is_after_break: bool
) -> None:
    """Take in a label that is the newest of its target."""
    is_first = is_after_break or state.in_a_row[target] == 0.0
    _push(state.labels[target], LABEL_SHIFTS, y, is_first)
    _push(state.residuals[target], RESIDUAL_SHIFTS, residual, is_first)
    copy(state.inputs.kept[slot], state.inputs.labelled)
    state.in_a_row[target] = 1.0 if is_first else state.in_a_row[target] + 1.0


@inner(lean=True)
def _push(recent: Array, shifts: Array, value: float, is_first: bool) -> None:
    for i in range(recent.size - 1, 0, -1):
        recent[i] = value if is_first else recent[i] + shifts[i] * (recent[i - 1] - recent[i])
    recent[0] = value
