"""The Kalman filters of the law `ensemble`, and the weights by which they are mixed.

Each member predicts the network's residual as θᵀ·g. The last entry of θ is an offset that fades
between labels, and the others drift. The outputs share a member's covariance. The last member is
no filter: it stands for the network as it was loaded.
"""

import math
from typing import NamedTuple

import numpy as np

from ct_adapt.adaptation.basis import OWN, SMOOTH, Basis
from ct_adapt.adaptation.compiled import Record, kernel, record
from ct_adapt.adaptation.kalman import TINY, find_gain
from ct_adapt.adaptation.vectors import add_scaled, copy, dot
from ct_adapt.arrays import Array

# Prior variances are in units of the labels' noise, and times are in ticks.
#    components, outputs and bias, offset, drift time, the offset's time
_FILTERS = np.array(
    [
        (0.1, 0.3, 0.015, 1e6, 100.0),  # steady: nearly a plain regression
        (3.0, 100.0, 20.0, 1e7, 10.0),  # steady, under a disturbance that it follows
        (100.0, 900.0, 1.5, 2e3, 1000.0),  # quick: follows a plant that changes
        (1e5, 1e3, 0.01, 1e10, 10.0),  # precise, on the smooth features
    ]
)
PRECISE, LOADED, MEMBERS = 3, 4, 5
_SETS = np.array([OWN, OWN, OWN, SMOOTH, OWN])
RECENT, LASTING = range(2)  # the losses of the issued predictions, and of old weights

_LOSS_DECAY = 0.998
_SNAPSHOT_LABELS = 100
_LONGEST_DRIFT = 1000.0  # ticks


class Bank(NamedTuple):
    """The members' weights are (members, targets, features)."""

    theta: Array
    snapshots: Array  # two earlier θ, without their offsets
    covariance: Array
    prior: Array
    losses: Array  # (2, targets, members)
    decay: Array
    work: Array
    scalars: Record


def new_bank(basis: Basis, targets: int) -> Bank:
    """Return members that all predict zero."""
    size, components = len(basis.own), len(basis.smooth)
    prior = np.repeat(_FILTERS[:, :3], [components, size - components - 1, 1], axis=1)
    return Bank(
        theta=np.zeros((MEMBERS, targets, size)),
        snapshots=np.zeros((2, MEMBERS, targets, size)),
        covariance=prior[:, None, :] * np.eye(size),
        prior=np.ascontiguousarray(prior),
        losses=np.zeros((2, targets, MEMBERS)),
        decay=np.zeros(size),
        work=np.zeros((2, size)),
        scalars=record(labels=0, tick=-np.inf),
    )


@kernel
def find_fading(ticks: float, fading: Array) -> None:
    """Fill in, by member, the share of its offset that is gone after this long."""
    for member in range(LOADED):
        fading[member] = 1.0 - math.exp(-ticks / _FILTERS[member, 4])


@kernel
def predict_each(
    bank: Bank, features: Array, fading: Array, is_faded: bool, target: int, values: Array
) -> None:
    """Fill `values` with each member's residual, against the network as it was loaded."""
    last = features.shape[1] - 1
    loaded = dot(bank.theta[LOADED, target], features[OWN])
    values[LOADED] = low = high = 0.0
    for member in range(LOADED):
        theta = bank.theta[member, target]
        faded = theta[last] * (1.0 if is_faded else fading[member])
        value = dot(theta, features[_SETS[member]]) - faded - loaded
        if member == PRECISE:  # it can be far off at inputs unlike any that it has seen
            value = min(max(value, low - 0.5 * (high - low)), high + 0.5 * (high - low))
        values[member], low, high = value, min(low, value), max(high, value)


@kernel
def find_weights(losses: Array, kind: int, is_own_only: bool, weights: Array) -> None:
    """Fill in weights that sum to one: as loss⁻⁸ if the losses are recent, or else loss⁻⁴."""
    least, total, left_out = np.inf, 0.0, PRECISE if is_own_only else -1
    for member in range(MEMBERS):
        least = least if member == left_out else min(least, losses[member])
    for member in range(MEMBERS):
        weight = least / losses[member] if least > 0.0 else 1.0 * (member == LOADED)
        weight = weight**8 if kind == RECENT else weight**4
        weights[member] = 0.0 if member == left_out else weight
        total += weights[member]
    for member in range(MEMBERS):
        weights[member] /= total


@kernel
def score(bank: Bank, features: Array, target: int, residual: float, errors: Array) -> None:
    """Add to the losses the issued predictions' `errors`, and those of the old weights."""
    for member in range(MEMBERS):
        old = dot(bank.snapshots[0, member, target], features[_SETS[member]])
        for kind in range(2):
            loss = (errors[member] if kind == RECENT else residual - old) ** 2 + TINY
            loss += _LOSS_DECAY * bank.losses[kind, target, member]
            bank.losses[kind, target, member] = loss


@kernel
def learn(bank: Bank, features: Array, tick: float, residuals: Array) -> None:
    """Update each filter with the residuals (targets,) at this tick; NaN stands for none."""
    scalars, last = bank.scalars, bank.decay.size - 1
    gap, lateness = max(tick - scalars.tick, 0.0), max(scalars.tick - tick, 0.0)
    scalars.tick = max(scalars.tick, tick)
    for member in range(LOADED):
        g = features[_SETS[member]]
        # A pause counts as no longer than this, so a restart does not undo what was learned.
        bank.decay[:] = math.exp(-min(gap, _LONGEST_DRIFT) / _FILTERS[member, 3])
        bank.decay[last] = math.exp(-gap / _FILTERS[member, 4])
        g[last] = math.exp(-lateness / _FILTERS[member, 4])  # an old label says less of the offset
        find_gain(bank.covariance[member], bank.prior[member], bank.decay, g, 1.0, bank.work)
        for target in range(residuals.size):
            theta = bank.theta[member, target]
            theta[last] *= bank.decay[last]
            if not math.isnan(residuals[target]):
                add_scaled(theta, residuals[target] - dot(theta, g), bank.work[0])
    scalars.labels += 1
    if scalars.labels % _SNAPSHOT_LABELS == 0:
        copy(bank.snapshots[1], bank.snapshots[0])
        copy(bank.theta, bank.snapshots[1])
        for i in range(last, bank.theta.size, last + 1):
            bank.snapshots[1].flat[i] = 0.0
