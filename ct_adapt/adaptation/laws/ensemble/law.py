"""The law `ensemble`: the network as feed-forward, and a bank of Kalman filters on its residual.

The members' predictions are mixed by how well each has lately done, and the mix is corrected from
the latest labels. While labels are overdue, the mix leans to the members whose old weights have
held up best. Those are also the model that is kept. A model with an arm's physics adapts that too.
"""

import math
from typing import NamedTuple

import numpy as np

from ct_adapt.adaptation import ages, timeline
from ct_adapt.adaptation.laws.base import Law
from ct_adapt.adaptation.laws.ensemble import bank as banks
from ct_adapt.adaptation.laws.ensemble import constants, correction, mixing, physics, shrinkage
from ct_adapt.adaptation.laws.ensemble.bank import LOADED, STEADY
from ct_adapt.adaptation.laws.ensemble.features import (
    OWN,
    Basis,
    find_features,
    new_basis,
    scale_features,
    squared_length,
)
from ct_adapt.adaptation.saved_state import restore_state, with_state
from ct_adapt.adaptation.settings import LawSettings
from ct_adapt.adaptation.stream import FROZEN, PREDICTED, Stream
from ct_adapt.adaptation.vectors import copy, dot
from ct_adapt.arrays import Array
from ct_adapt.jit import inner, jit
from ct_adapt.jit.state import Record, record
from ct_adapt.network.model import Network


class State(NamedTuple):
    """The stages, and by slot the features that a late label needs."""

    tuning: constants.Tuning
    basis: Basis
    physics: physics.Filter
    bank: banks.Bank
    correction: correction.Correction
    shrinkage: shrinkage.Shrinkage
    features: Array
    unscored: Array  # per target: the inputs before this number were predicted across a leap
    usual: Record  # the features' squared length
    residuals: Array  # (2, targets), scratch as the next two are
    ratios: Array  # (targets + 1, members)
    work: Array  # (members,)


def _predict(state: State, stream: Stream, slot: int) -> None:
    bank, features, age, tuning = state.bank, state.features[slot], stream.ages, state.tuning
    is_learning = stream.status.learning
    find_features(state.basis, stream.model.units, bank.work[0], features)
    novelty = squared_length(features) / max(state.usual.length, 1.0)
    if is_learning and novelty > tuning.largest_novelty:
        scale_features(features, math.sqrt(tuning.largest_novelty / novelty))
    boldness = tuning.bold_novelty / novelty if novelty > tuning.bold_novelty else 1.0
    banks.find_fading(bank, stream.line.ticks[slot])
    mixing.compare_members(bank, tuning, state.ratios)
    copy(stream.arm.rows, state.physics.rows[slot])
    is_usual = False
    for target in range(stream.y.size):
        is_usual |= ages.overdue(age, slot, target) == 0.0
    is_usual &= is_learning and slot != timeline.spare_slot(stream.line)
    correction.take_input(state.correction, slot, stream.x, is_usual)

    for target in range(stream.y.size):
        overdue = ages.overdue(age, slot, target)
        is_kept_model = overdue > constants.LONG_OUTAGE or not is_learning
        values = state.correction.issued[slot, target, : len(bank.theta)]
        frozen, added = stream.latest[FROZEN, target], physics.change(state.physics, slot, target)
        banks.predict_each(bank, features, is_kept_model, target, added, values)
        if boldness < 1.0 and not is_kept_model:
            for member in range(values.size):
                values[member] = values[STEADY] + boldness * (values[member] - values[STEADY])
        mixed = _mix(state, target, age.usual[target], overdue, is_kept_model, values)
        if not is_learning:
            state.correction.in_a_row[target] = 0.0
        correction.fill(state.correction, slot, target, frozen, added, mixed)
        change = correction.corrected(state.correction, tuning, age, slot, target) - frozen
        share = shrinkage.share(state.shrinkage, tuning, slot, target, change)
        stream.latest[PREDICTED, target] = frozen + (change if is_kept_model else share * change)


@inner(lean=True)
def _mix(
    state: State, target: int, age: float, overdue: float, is_kept_model: bool, values: Array
) -> float:
    bank, weights = state.bank, state.work
    if bank.scalars.labels == 0:  # resumed losses would mix the loaded model anew
        return 0.0
    mixing.find_recent_weights(bank, state.tuning, state.ratios, target, age, weights)
    mixed = dot(weights, values)
    if overdue > 0.0 or is_kept_model:
        mixing.find_lasting_weights(bank, target, is_kept_model, weights)
        mixed += (1.0 if is_kept_model else overdue) * (dot(weights, values) - mixed)
    return mixed


def _learn(state: State, stream: Stream, number: int) -> None:
    slot = timeline.slot_of(stream.line, number)
    bank, features, tick = state.bank, state.features[slot], stream.line.ticks[slot]
    residuals, errors, has_physics = state.residuals, state.work, state.physics.levels.size > 0
    for target, y in enumerate(stream.y):
        residuals[1, target] = y - stream.issued[slot, FROZEN, target]
    if has_physics:
        physics.learn(state.physics, slot, tick, residuals[1])
    for target, y in enumerate(stream.y):
        residual = residuals[1, target]
        left = residual - physics.change(state.physics, slot, target)
        # After a resume the filters go on with the residual of the network as first trained.
        loaded = dot(bank.theta[LOADED, target], features[OWN])
        residuals[0, target], residuals[1, target] = left + loaded, residual + loaded
        if math.isnan(y):
            continue
        leap = stream.label_gate.leap[target]
        # If the label itself has hardly moved, it was the network that leapt. In an arm it is a
        # new payload, which the physics takes up.
        step = y - state.correction.labels[target, 0]
        if not has_physics and abs(step - leap) < constants.LEAP_AGREEMENT * abs(leap):
            banks.shift(bank, target, leap)
            state.unscored[target] = stream.line.kept.count
        is_scored = number >= state.unscored[target]
        if is_scored:
            issued = state.correction.issued[slot, target]
            for member in range(errors.size):
                errors[member] = y - issued[correction.MIXED] - issued[member]
            banks.score(bank, features, target, residuals, errors)
            correction.learn(state.correction, slot, target, y)
            shrinkage.score(state.shrinkage, slot, target, residual)
        if tick == stream.ages.newest[target]:
            is_after_break = not is_scored or ages.overdue(stream.ages, slot, target) > 0.0
            correction.keep_label(state.correction, slot, target, y, residual, is_after_break)
    banks.learn(bank, features, tick, residuals)
    usual = state.usual
    length = min(squared_length(features), constants.NOVELTY_CLIP * max(usual.length, 1.0))
    usual.length += (length - usual.length) / min(bank.scalars.labels + 1, constants.NOVELTY_MEMORY)


@jit(lean=True)
def _find_kept_weights(bank: banks.Bank, weights: Array) -> None:
    for target in range(len(weights)):
        mixing.find_lasting_weights(bank, target, True, weights[target])


def _tuning_for(network: Network) -> constants.Tuning:
    if network.physics:
        return constants.PHYSICS_TUNING
    saved_members = network.adaptation.get("ensemble_theta", np.zeros(0)).shape[:1]
    is_first_release = saved_members == (len(constants.FIRST_TUNING.filters) + 1,)
    return constants.FIRST_TUNING if is_first_release else constants.TUNING


class Ensemble(Law):
    """Leaves what it learns in the network's read-out, with its filters to resume from."""

    state_class, predict, learn = State, _predict, _learn

    def __init__(self, network: Network, typical: Array, settings: LawSettings) -> None:
        super().__init__(network, typical, settings)
        targets, slots, tuning = len(network.targets), settings.history + 1, _tuning_for(network)
        basis = new_basis(network, typical)
        bank = banks.new_bank(tuning.filters, basis, targets)
        self.state = State(
            tuning,
            basis,
            physics.new_filter(network.physics, slots),
            bank,
            correction.new_correction(tuning, slots, len(network.inputs), targets),
            shrinkage.new_shrinkage(slots, targets),
            features=np.zeros((slots, 2, len(basis.own))),
            unscored=np.zeros(targets),
            usual=record(length=1.0),
            residuals=np.zeros((2, targets)),
            ratios=np.zeros((targets + 1, len(bank.theta))),
            work=np.zeros(len(bank.theta)),
        )
        if restore_state(network, "ensemble", self._learned()):
            bank.snapshots[..., :-1] = bank.theta[..., :-1]
        self._kept_theta()  # compiles its kernel, or loads it

    def _learned(self) -> dict[str, Array]:
        bank, arm = self.state.bank, self.state.physics
        parts = {"theta": bank.theta, "covariance": bank.covariance, "losses": bank.losses}
        if self.network.physics:
            parts |= {"physics_covariance": arm.covariance, "physics_levels": arm.levels}
        return self.state.basis._asdict() | parts

    def _kept_theta(self) -> Array:
        """Return the weights (targets, features) of the model to keep."""
        bank = self.state.bank
        weights = np.empty((len(bank.losses), len(bank.theta)))
        _find_kept_weights(bank, weights)
        theta = np.einsum("tm,mtf->tf", weights, bank.theta)
        theta[:, -1] = 0.0
        return theta

    def last_layer(self) -> tuple[Array, Array, Array | None]:
        """Return the last layer with the kept weights in its bias and read-out."""
        weight, bias, readout = super().last_layer()
        if self.state.bank.scalars["labels"] == 0:
            return weight, bias, readout
        change = (self._kept_theta() - self.state.bank.theta[LOADED]) @ self.state.basis.own
        return weight, bias + change[:, -1], change[:, :-1] + (0.0 if readout is None else readout)

    def adapted_network(self) -> Network:
        """Return the model to keep. Its read-out is under no cap, so it has no γ."""
        network, bank = self.network, self.state.bank
        if bank.scalars["labels"] == 0:
            return network
        saved = {name: part.copy() for name, part in self._learned().items()}
        saved["theta"][LOADED] = self._kept_theta()
        losses, kept = (
            saved["losses"],
            np.flatnonzero(bank.filters[:, constants.KIND] == constants.KEPT),
        )
        losses[..., LOADED] = losses[..., kept].max(axis=-1)  # until it has earned its own
        changes = self._layers()
        if network.physics:  # its parameters are overwritten, so only the origin shows its descent
            parameters = self.state.physics.theta[: self.state.physics.loaded.size]
            changes["physics"] = network.physics.with_parameters(parameters)
            changes["origin"] = network.origin or network.fingerprint
        return with_state(network, "ensemble", saved, gamma=None, **changes)
