"""The weights by which the law `ensemble` mixes its members.

A member's weight is in proportion to exp(−cost), and its cost is a multiple of the logarithm of its
loss. Late labels say little of which member is best, so the targets share their evidence.
"""

import math

import numpy as np

from ct_adapt.adaptation.laws.ensemble import bank as banks
from ct_adapt.adaptation.laws.ensemble import constants
from ct_adapt.adaptation.laws.ensemble.bank import LASTING, LATEST, LOADED, RECENT, STEADY, Bank
from ct_adapt.adaptation.laws.ensemble.constants import Tuning
from ct_adapt.arrays import Array
from ct_adapt.jit import inner


@inner(lean=True)
def pooled(own: float, mean: float, share: float) -> float:
    """Return a target's logarithm of a ratio of losses, drawn to the mean over all targets."""
    return own + share * min(max(mean - own, -constants.LARGEST_POOLING), constants.LARGEST_POOLING)


@inner(lean=True)
def compare_members(bank: Bank, tuning: Tuning, ratios: Array) -> None:
    """Fill `ratios` (targets + 1, members) with log(loss / the steady one's), and their mean."""
    targets, latest_share = len(bank.losses), tuning.latest_power / tuning.recent_power
    ratios[:] = 0.0
    scored = 0
    for target in range(targets):
        losses = bank.losses[target]
        if losses[RECENT, STEADY] > 0.0:
            scored += 1
            for member in range(1, ratios.shape[1]):
                ratio = math.log(losses[RECENT, member] / losses[RECENT, STEADY])
                ratio += latest_share * math.log(losses[LATEST, member] / losses[LATEST, STEADY])
                ratios[target, member] = ratio
                ratios[targets, member] += (ratio - ratios[targets, member]) / scored


@inner(lean=True)
def find_recent_weights(
    bank: Bank, tuning: Tuning, ratios: Array, target: int, age: float, weights: Array
) -> None:
    """Fill in the weights for a prediction whose newest label is of the usual `age`."""
    for member in range(weights.size):
        ratio = pooled(ratios[target, member], ratios[-1, member], tuning.pooling)
        weights[member] = tuning.recent_power * ratio
    caution = tuning.caution * math.log(max(age, 1.0))
    weights[STEADY] -= caution
    weights[LOADED] -= caution
    _costs_to_weights(weights, bank.losses[target, RECENT, STEADY] > 0.0)


@inner(lean=True)
def find_lasting_weights(bank: Bank, target: int, is_kept_only: bool, weights: Array) -> None:
    """Fill in the weights for doing without labels, or for the model that is kept."""
    losses = bank.losses[target, LASTING]
    for member in range(weights.size):
        is_left_out = is_kept_only and not banks.is_kept(bank, member)
        weights[member] = (
            np.inf if is_left_out else constants.LASTING_POWER * np.log(losses[member])
        )
    _costs_to_weights(weights, losses[STEADY] > 0.0)


@inner(lean=True)
def _costs_to_weights(costs: Array, is_scored: bool) -> None:
    """Turn costs into weights that add up to 1, or pick LOADED before any label."""
    if not is_scored:
        costs[:] = np.inf
        costs[LOADED] = 0.0
    least, total = np.inf, 0.0
    for cost in costs:
        least = min(least, cost)
    for member in range(costs.size):
        costs[member] = math.exp(least - costs[member])
        total += costs[member]
    for member in range(costs.size):
        costs[member] /= total
