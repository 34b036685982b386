"""The Kalman filters of the law `ensemble`, which are its members.

Each predicts the network's residual as θᵀ·g. The last entry of θ is an offset that fades between
labels, and the others drift. The outputs share a member's covariance. The last member is no
filter: it stands for the network as it was loaded, with an arm's physics as adapted.
"""

import math
from typing import NamedTuple

import numpy as np

from ct_adapt.adaptation.kalman import TINY, find_gain
from ct_adapt.adaptation.laws.ensemble import constants
from ct_adapt.adaptation.laws.ensemble.constants import DRIFT_TIME, KIND, LOSS_DECAYS, OFFSET_TIME
from ct_adapt.adaptation.laws.ensemble.features import CONSTANTS, OWN, SMOOTH, Basis
from ct_adapt.adaptation.vectors import add_scaled, copy, dot
from ct_adapt.arrays import Array
from ct_adapt.jit import inner
from ct_adapt.jit.state import Record, record

STEADY, LOADED = 0, -1  # members

# Two losses of the issued predictions, and one of weights that are 100 to 200 labels old.
LATEST, RECENT, LASTING = range(3)


class Bank(NamedTuple):
    """The members' weights are (members, targets, features)."""

    filters: Array  # a row of constants for each member but the last
    theta: Array
    snapshots: Array  # two earlier θ, without their offsets
    covariance: Array
    prior: Array
    losses: Array  # (targets, 3, members)
    fading: Array  # (filters, 2): the shares of the weights and of the offset that are left
    decay: Array
    work: Array
    scalars: Record


def new_bank(filters: Array, basis: Basis, targets: int) -> Bank:
    """Return members that all predict zero."""
    size, components, members = len(basis.own), len(basis.smooth), len(filters) + 1
    prior = np.repeat(filters[:, :3], [components, size - components - 1, 1], axis=1)
    return Bank(
        filters,
        theta=np.zeros((members, targets, size)),
        snapshots=np.zeros((2, members, targets, size)),
        covariance=prior[:, None, :] * np.eye(size),
        prior=np.ascontiguousarray(prior),
        losses=np.zeros((targets, len(LOSS_DECAYS), members)),
        fading=np.zeros((len(filters), 2)),
        decay=np.zeros(size),
        work=np.zeros((2, size)),
        scalars=record(labels=0, tick=-np.inf),
    )


@inner(lean=True)
def _kind(bank: Bank, member: int) -> float:
    return bank.filters[member, KIND] if member < len(bank.filters) else constants.KEPT


@inner(lean=True)
def is_kept(bank: Bank, member: int) -> bool:
    """Return True if this member builds on the adapted physics, and can be saved with it."""
    return _kind(bank, member) == constants.KEPT


@inner(lean=True)
def _feature_set(bank: Bank, member: int) -> int:
    return SMOOTH if _kind(bank, member) == constants.SMOOTH else OWN


@inner(lean=True)
def _drift(bank: Bank, member: int, ticks: float) -> float:
    return math.exp(-min(ticks, constants.LONGEST_DRIFT) / bank.filters[member, DRIFT_TIME])


@inner(lean=True)
def find_fading(bank: Bank, tick: float) -> None:
    """Fill `bank.fading` for a prediction at this tick."""
    ticks = tick - bank.scalars.tick
    for member in range(len(bank.filters)):
        fades = _kind(bank, member) == constants.FADING
        bank.fading[member, 0] = _drift(bank, member, ticks) if fades else 1.0
        bank.fading[member, 1] = math.exp(-ticks / bank.filters[member, OFFSET_TIME])


@inner(lean=True)
def predict_each(
    bank: Bank, features: Array, is_faded: bool, target: int, physics: float, values: Array
) -> None:
    """Fill `values` with each member's residual, against the model as loaded plus `physics`.

    physics: what the adapted physics adds to the model as loaded.
    """
    last = features.shape[1] - 1
    loaded = dot(bank.theta[LOADED, target], features[OWN])
    values[LOADED], low, high = 0.0, min(-loaded, 0.0), max(-loaded, 0.0)
    for member in range(len(bank.filters)):
        theta = bank.theta[member, target]
        value = bank.fading[member, 0] * dot(theta[:last], features[_feature_set(bank, member)])
        value += 0.0 if is_faded else bank.fading[member, 1] * theta[last]
        value -= loaded if is_kept(bank, member) else loaded + physics
        if _kind(bank, member) == constants.SMOOTH:  # it can be far off at new inputs
            margin = constants.PRECISE_MARGIN * (high - low)
            value = min(max(value, low - margin), high + margin)
        values[member], low, high = value, min(low, value), max(high, value)


@inner(lean=True)
def score(bank: Bank, features: Array, target: int, residuals: Array, errors: Array) -> None:
    """Add to the losses the issued predictions' `errors`, and those of the old weights.

    residuals (2, targets): with the adapted physics, and without.
    """
    losses = bank.losses[target]
    for member in range(len(bank.theta)):
        old_error = residuals[0 if is_kept(bank, member) else 1, target]
        old_error -= dot(bank.snapshots[0, member, target], features[_feature_set(bank, member)])
        for kind in range(len(LOSS_DECAYS)):
            loss = (old_error if kind == LASTING else errors[member]) ** 2 + TINY
            losses[kind, member] = LOSS_DECAYS[kind] * losses[kind, member] + loss


@inner(lean=True)
def shift(bank: Bank, target: int, leap: float) -> None:
    """Move each filter's bias, so that a leap of the labels is not put down to the inputs."""
    bias = bank.decay.size - CONSTANTS
    for member in range(len(bank.filters)):
        bank.theta[member, target, bias] += leap
        for age in range(2):
            bank.snapshots[age, member, target, bias] += leap


@inner(lean=True)
def learn(bank: Bank, features: Array, tick: float, residuals: Array) -> None:
    """Update each filter with the residuals at this tick, as in `score`; NaN stands for none."""
    scalars, last = bank.scalars, bank.decay.size - 1
    gap, lateness = max(tick - scalars.tick, 0.0), max(scalars.tick - tick, 0.0)
    scalars.tick = max(scalars.tick, tick)
    for member in range(len(bank.filters)):
        g, offset_time = features[_feature_set(bank, member)], bank.filters[member, OFFSET_TIME]
        bank.decay[:] = _drift(bank, member, gap)
        bank.decay[last] = math.exp(-gap / offset_time)
        g[last] = math.exp(-lateness / offset_time)  # an old label says less of the offset
        find_gain(bank.covariance[member], bank.prior[member], bank.decay, g, 1.0, 1.0, bank.work)
        first_fading = 0 if _kind(bank, member) == constants.FADING else last
        for target, residual in enumerate(residuals[0 if is_kept(bank, member) else 1]):
            theta = bank.theta[member, target]
            for i in range(first_fading, last + 1):
                theta[i] *= bank.decay[i]
            if not math.isnan(residual):
                add_scaled(theta, residual - dot(theta, g), bank.work[0])
    scalars.labels += 1
    if scalars.labels % constants.SNAPSHOT_LABELS == 0:
        copy(bank.snapshots[1], bank.snapshots[0])
        copy(bank.theta, bank.snapshots[1])
        for i in range(last, bank.theta.size, last + 1):
            bank.snapshots[1].flat[i] = 0.0
