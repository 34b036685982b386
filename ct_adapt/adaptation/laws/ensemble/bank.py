"""The Kalman filters of the law `ensemble`, and the weights by which they are mixed.

Each member predicts the network's residual as θᵀ·g. The last entry of θ is an offset that fades
between labels, and the others drift. The outputs share a member's covariance. The last member is
no filter: it stands for the network as it was loaded.
"""

import math
from typing import NamedTuple

import numpy as np

from ct_adapt.adaptation.kalman import TINY, find_gain
from ct_adapt.adaptation.laws.ensemble import constants
from ct_adapt.adaptation.laws.ensemble.constants import (
    DRIFT_TIME,
    FILTERS,
    LOSS_DECAYS,
    OFFSET_TIME,
)
from ct_adapt.adaptation.laws.ensemble.features import CONSTANTS, OWN, SMOOTH, Basis
from ct_adapt.adaptation.vectors import add_scaled, copy, dot
from ct_adapt.arrays import Array
from ct_adapt.jit import inner
from ct_adapt.jit.state import Record, record

PRECISE, LOADED, MEMBERS = 3, 4, 5
_SETS = np.array([OWN, OWN, OWN, SMOOTH, OWN])  # each member's features

# Two losses of the issued predictions, and one of weights that are 100 to 200 labels old.
LATEST, RECENT, LASTING = range(3)


class Bank(NamedTuple):
    """The members' weights are (members, targets, features)."""

    theta: Array
    snapshots: Array  # two earlier θ, without their offsets
    covariance: Array
    prior: Array
    losses: Array  # (targets, 3, members)
    decay: Array
    work: Array
    scalars: Record


def new_bank(basis: Basis, targets: int) -> Bank:
    """Return members that all predict zero."""
    size, components = len(basis.own), len(basis.smooth)
    prior = np.repeat(FILTERS[:, :3], [components, size - components - 1, 1], axis=1)
    return Bank(
        theta=np.zeros((MEMBERS, targets, size)),
        snapshots=np.zeros((2, MEMBERS, targets, size)),
        covariance=prior[:, None, :] * np.eye(size),
        prior=np.ascontiguousarray(prior),
        losses=np.zeros((targets, len(LOSS_DECAYS), MEMBERS)),
        decay=np.zeros(size),
        work=np.zeros((2, size)),
        scalars=record(labels=0, tick=-np.inf),
    )


@inner(lean=True)
def find_fading(ticks: float, fading: Array) -> None:
    """Fill in, by member, the share of its offset that is gone after this long."""
    for member in range(LOADED):
        fading[member] = 1.0 - math.exp(-ticks / FILTERS[member, OFFSET_TIME])


@inner(lean=True)
def predict_each(
    bank: Bank, features: Array, fading: Array, is_faded: bool, target: int, values: Array
) -> None:
    """Fill `values` with each member's residual, against the network as it was loaded."""
    last = features.shape[1] - 1
    loaded = dot(bank.theta[LOADED, target], features[OWN])
    values[LOADED], low, high = 0.0, min(-loaded, 0.0), max(-loaded, 0.0)
    for member in range(LOADED):
        theta = bank.theta[member, target]
        faded = theta[last] * (1.0 if is_faded else fading[member])
        value = dot(theta, features[_SETS[member]]) - faded - loaded
        if member == PRECISE:  # it can be far off at inputs unlike any that it has seen
            margin = constants.PRECISE_MARGIN * (high - low)
            value = min(max(value, low - margin), high + margin)
        values[member], low, high = value, min(low, value), max(high, value)


@inner(lean=True)
def _costs_to_weights(costs: Array, power: int) -> None:
    """Turn costs into weights in proportion to cost^−power, or pick LOADED before any label."""
    least, total = np.inf, 0.0
    for cost in costs:
        least = min(least, cost)
    for member in range(MEMBERS):
        if least > 0.0:
            costs[member] = (least / costs[member]) ** power
        else:
            costs[member] = 1.0 if member == LOADED else 0.0
        total += costs[member]
    for member in range(MEMBERS):
        costs[member] /= total


@inner(lean=True)
def find_recent_weights(losses: Array, weights: Array) -> None:
    """Fill in the weights for a prediction whose newest label is of the usual age."""
    for member in range(MEMBERS):
        weights[member] = losses[RECENT, member] * math.sqrt(math.sqrt(losses[LATEST, member]))
    _costs_to_weights(weights, constants.RECENT_POWER)


@inner(lean=True)
def find_lasting_weights(losses: Array, is_own_only: bool, weights: Array) -> None:
    """Fill in the weights for doing without labels; a read-out can hold only the own features."""
    copy(losses[LASTING], weights)
    if is_own_only:
        weights[PRECISE] = np.inf
    _costs_to_weights(weights, constants.LASTING_POWER)


@inner(lean=True)
def score(bank: Bank, features: Array, target: int, residual: float, errors: Array) -> None:
    """Add to the losses the issued predictions' `errors`, and those of the old weights."""
    losses = bank.losses[target]
    for member in range(MEMBERS):
        old = dot(bank.snapshots[0, member, target], features[_SETS[member]])
        for kind in range(len(LOSS_DECAYS)):
            loss = (residual - old if kind == LASTING else errors[member]) ** 2 + TINY
            losses[kind, member] = LOSS_DECAYS[kind] * losses[kind, member] + loss


@inner(lean=True)
def shift(bank: Bank, target: int, leap: float) -> None:
    """Move each filter's bias, so that a leap of the labels is not put down to the inputs."""
    bias = bank.decay.size - CONSTANTS
    for member in range(LOADED):
        bank.theta[member, target, bias] += leap
        for age in range(2):
            bank.snapshots[age, member, target, bias] += leap


@inner(lean=True)
def learn(bank: Bank, features: Array, tick: float, residuals: Array) -> None:
    """Update each filter with the residuals (targets,) at this tick; NaN stands for none."""
    scalars, last = bank.scalars, bank.decay.size - 1
    gap, lateness = max(tick - scalars.tick, 0.0), max(scalars.tick - tick, 0.0)
    scalars.tick, drift_gap = max(scalars.tick, tick), min(gap, constants.LONGEST_DRIFT)
    for member in range(LOADED):
        g = features[_SETS[member]]
        bank.decay[:] = math.exp(-drift_gap / FILTERS[member, DRIFT_TIME])
        bank.decay[last] = math.exp(-gap / FILTERS[member, OFFSET_TIME])
        # An old label says less of the offset.
        g[last] = math.exp(-lateness / FILTERS[member, OFFSET_TIME])
        find_gain(bank.covariance[member], bank.prior[member], bank.decay, g, 1.0, 1.0, bank.work)
        for target in range(residuals.size):
            theta = bank.theta[member, target]
            theta[last] *= bank.decay[last]
            if not math.isnan(residuals[target]):
                add_scaled(theta, residuals[target] - dot(theta, g), bank.work[0])
    scalars.labels += 1
    if scalars.labels % constants.SNAPSHOT_LABELS == 0:
        copy(bank.snapshots[1], bank.snapshots[0])
        copy(bank.theta, bank.snapshots[1])
        for i in range(last, bank.theta.size, last + 1):
            bank.snapshots[1].flat[i] = 0.0
