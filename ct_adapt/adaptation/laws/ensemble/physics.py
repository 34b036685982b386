"""The member of the law `ensemble` that adapts an arm's physics: an extended Kalman filter.

Its state is the parameters of `network.physics.model`, and then a slow error of each joint. That
error keeps the filter from taking neighbouring labels for independent ones. All the joints tell of
one payload, so a few labels give its effect in poses that have not been seen.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ct_adapt.adaptation.laws.ensemble import constants
from ct_adapt.adaptation.vectors import add_scaled, copy, dot
from ct_adapt.arrays import Array
from ct_adapt.jit import inner
from ct_adapt.jit.state import Record, record
from ct_adapt.network.physics.model import (
    DOUBT,
    DOUBTFUL,
    FIRST_MOMENT,
    OWN,
    PAYLOAD,
    ROW,
    SHARED,
    SLOW,
    SLOW_TIME,
    WHITE,
    Physics,
    arrays_of,
    effort,
)


class Filter(NamedTuple):
    """For n joints and m parameters. A model without physics has no joints."""

    theta: Array  # (m + n,)
    loaded: Array  # (m,), the parameters of the model as loaded
    covariance: Array
    prior: Array  # (m,), variances
    of_payload: NDArray[np.bool_]  # (m,)
    noise: Array
    levels: Array  # (n,), the errors' variance now over that in training
    rows: Array  # by slot
    gradients: Array  # (n, SHARED + OWN), scratch as the next three are
    errors: Array
    variances: Array  # (n,), of the label's white error
    gains: Array
    scalars: Record


def new_filter(physics: Physics | None, slots: int) -> Filter:
    """Return a filter that starts from the model's parameters."""
    parts = arrays_of(physics)
    joints, prior, noise = len(parts["order"]), parts["spreads"] ** 2, parts["noise"]
    return Filter(
        theta=np.append(parts["parameters"], np.zeros(joints)),
        loaded=parts["parameters"],
        covariance=np.diag(np.append(prior, noise[SLOW])),
        prior=prior,
        of_payload=np.append(
            np.arange(SHARED) < PAYLOAD, np.tile(np.arange(OWN) >= FIRST_MOMENT, joints)
        ),
        noise=noise,
        levels=np.ones(joints),
        rows=np.zeros((slots, joints, ROW)),
        gradients=np.zeros((joints, SHARED + OWN)),
        errors=np.zeros(joints),
        variances=np.zeros(joints),
        gains=np.zeros((joints, len(prior) + joints)),
        scalars=record(tick=-np.inf),
    )


@inner(lean=True)
def change(state: Filter, slot: int, joint: int) -> float:
    """Return what the learned parameters add to a joint's effort, against those as loaded."""
    if state.levels.size == 0:
        return 0.0
    row, scratch = state.rows[slot, joint], state.gradients[joint]
    return effort(row, state.theta, joint, scratch) - effort(row, state.loaded, joint, scratch)


@inner(lean=True)
def learn(state: Filter, slot: int, tick: float, residuals: Array) -> None:
    """Take in the residuals (n,) of the model as loaded; NaN stands for none."""
    for j in range(residuals.size):
        row, gradient = state.rows[slot, j], state.gradients[j]
        state.errors[j] = residuals[j] + effort(row, state.loaded, j, gradient)
        state.errors[j] -= effort(row, state.theta, j, gradient)
        doubtful = constants.DOUBTFUL_LABELS * state.noise[DOUBTFUL, j] * row[DOUBT] ** 2
        state.variances[j] = state.levels[j] * state.noise[WHITE, j] + doubtful
    _drift(state, max(tick - state.scalars.tick, 0.0))
    state.scalars.tick = max(state.scalars.tick, tick)
    _allow_for_new_payload(state)
    for j in range(residuals.size):  # the linearised label, which holds as θ moves
        state.errors[j] += _product(state, j, state.theta, False)
    for j in range(residuals.size):
        state.gains[j] = 0.0
        if not math.isnan(residuals[j]):
            _measure(state, j)
    for i in range(state.theta.size):
        for j in range(residuals.size):
            add_scaled(state.covariance[i], -state.gains[j, i], state.gains[j])


@inner(lean=True)
def _drift(state: Filter, gap: float) -> None:
    """Let the parameters' variances creep back to the prior, and the slow errors fade."""
    p, size = state.covariance, state.prior.size
    for i in range(size):
        time = constants.PAYLOAD_DRIFT_TIME if state.of_payload[i] else constants.ARM_DRIFT_TIME
        p[i, i] += min(gap, constants.LONGEST_DRIFT) / time * max(state.prior[i] - p[i, i], 0.0)
    for j in range(state.levels.size):
        kept = math.exp(-gap / state.noise[SLOW_TIME, j])
        state.theta[size + j] *= kept
        for i in range(len(p)):
            p[i, size + j] *= kept
            p[size + j, i] *= kept
        p[size + j, size + j] += (1.0 - kept**2) * state.levels[j] * state.noise[SLOW, j]


@inner(lean=True)
def _allow_for_new_payload(state: Filter) -> None:
    """Widen the payload's covariance by the mass that explains the errors, if it is clear."""
    pull = information = 0.0
    for j in range(state.levels.size):
        if not math.isnan(state.errors[j]):
            variance = state.variances[j] + state.levels[j] * state.noise[SLOW, j]
            pull += state.gradients[j, 0] * state.errors[j] / variance
            information += state.gradients[j, 0] ** 2 / variance
    excess = pull**2 - constants.NEW_PAYLOAD * information
    if excess > 0.0:
        share = constants.NEW_PAYLOAD_SHARE * excess / information**2
        for i, prior in enumerate(state.prior):
            if state.of_payload[i]:
                room = max(prior - state.covariance[i, i], 0.0)
                state.covariance[i, i] += min(share * prior, room)


@inner(lean=True)
def _product(state: Filter, j: int, vector: Array, with_slow_error: bool) -> float:
    """Return joint j's gradient times a vector that is laid out like the state."""
    gradient = state.gradients[j]
    total = dot(gradient[:SHARED], vector) + dot(gradient[SHARED:], vector[SHARED + OWN * j :])
    return total + (vector[state.prior.size + j] if with_slow_error else 0.0)


@inner(lean=True)
def _measure(state: Filter, j: int) -> None:
    """Move θ by joint j's label, and leave in `gains[j]` the u for which P loses u·uᵀ."""
    gain, p = state.gains[j], state.covariance
    copy(p[state.prior.size + j], gain)
    variance = state.variances[j]
    for i, slope in enumerate(state.gradients[j]):
        place = i if i < SHARED else i + OWN * j
        add_scaled(gain, slope, p[place])
        variance += constants.LEAST_NOISE * state.prior[place] * slope**2
    for before in range(j):
        add_scaled(gain, -_product(state, j, state.gains[before], True), state.gains[before])
    error = state.errors[j] - _product(state, j, state.theta, True)
    variance += max(_product(state, j, gain, True), 0.0)
    surprise = error**2 / variance
    sureness = state.levels[j] * state.noise[WHITE, j] / state.variances[j]
    rise = sureness * (min(surprise, constants.LEVEL_CLIP) - 1.0) / constants.LEVEL_MEMORY
    state.levels[j] = min(max(state.levels[j] * (1.0 + rise), 1.0), constants.HIGHEST_LEVEL)
    variance *= max(1.0, surprise / constants.LARGEST_SURPRISE)
    add_scaled(state.theta, error / variance, gain)
    root = 1.0 / math.sqrt(variance)
    for i in range(gain.size):
        gain[i] *= root
