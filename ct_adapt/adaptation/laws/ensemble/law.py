"""The law `ensemble`: the network as feed-forward, and a bank of Kalman filters on its residual.

The members' predictions are mixed by how well each has lately done, and the mix is corrected from
the latest labels. While labels are overdue, the mix leans to the members whose old weights have
held up best. Those are also the model that is kept.
"""

import math
from typing import NamedTuple

import numpy as np

from ct_adapt.adaptation import ages, timeline
from ct_adapt.adaptation.laws.base import Law
from ct_adapt.adaptation.laws.ensemble import bank as banks
from ct_adapt.adaptation.laws.ensemble import constants, correction
from ct_adapt.adaptation.laws.ensemble.bank import LOADED, MEMBERS, PRECISE
from ct_adapt.adaptation.laws.ensemble.correction import LAGS
from ct_adapt.adaptation.laws.ensemble.features import OWN, Basis, find_features, new_basis
from ct_adapt.adaptation.saved_state import restore_state, with_state
from ct_adapt.adaptation.settings import LawSettings
from ct_adapt.adaptation.stream import FROZEN, PREDICTED, Stream
from ct_adapt.adaptation.vectors import dot
from ct_adapt.arrays import Array
from ct_adapt.jit import jit
from ct_adapt.network.model import Network


class State(NamedTuple):
    """The stages, and by slot the features that a late label needs."""

    basis: Basis
    bank: banks.Bank
    correction: correction.Correction
    features: Array
    residuals: Array
    unscored: Array  # per target: the inputs before this number were predicted across a leap
    work: Array  # (2, members)


def _predict(state: State, stream: Stream, slot: int) -> None:
    bank, features, age = state.bank, state.features[slot], stream.ages
    fading, weights = state.work[0], state.work[1]
    find_features(state.basis, stream.model.units, bank.work[0], features)
    banks.find_fading(stream.line.ticks[slot] - bank.scalars.tick, fading)
    for target in range(stream.y.size):
        overdue = ages.overdue(age, slot, target)
        is_kept_model = overdue > constants.LONG_OUTAGE or not stream.status.learning
        values = state.correction.issued[slot, target, LAGS : LAGS + MEMBERS]
        banks.predict_each(bank, features, fading, is_kept_model, target, values)
        if not stream.status.learning:
            state.correction.in_a_row[target] = 0.0
        banks.find_recent_weights(bank.losses[target], weights)
        mixed = dot(weights, values)
        if overdue > 0.0 or is_kept_model:
            banks.find_lasting_weights(bank.losses[target], is_kept_model, weights)
            mixed += (1.0 if is_kept_model else overdue) * (dot(weights, values) - mixed)
        if bank.scalars.labels == 0:  # resumed losses would mix the loaded model anew
            mixed = 0.0
        frozen = stream.latest[FROZEN, target]
        for member in range(MEMBERS):
            values[member] -= mixed
        stream.latest[PREDICTED, target] = correction.corrected(
            state.correction, age, slot, target, frozen + mixed
        )


def _learn(state: State, stream: Stream, number: int) -> None:
    slot = timeline.slot_of(stream.line, number)
    bank, features, tick = state.bank, state.features[slot], stream.line.ticks[slot]
    errors = state.work[0]
    for target, y in enumerate(stream.y):
        # After a resume the filters go on with the residual of the network as first trained.
        loaded = dot(bank.theta[LOADED, target], features[OWN])
        state.residuals[target] = y - stream.issued[slot, FROZEN, target] + loaded
        if math.isnan(y):
            continue
        issued = state.correction.issued[slot, target]
        for member in range(MEMBERS):
            errors[member] = y - issued[LAGS + MEMBERS] - issued[LAGS + member]
        leap = stream.label_gate.leap[target]
        # If the label itself has hardly moved, it was the network that leapt.
        step = y - state.correction.recent[target, 0]
        if abs(step - leap) < constants.LEAP_AGREEMENT * abs(leap):
            banks.shift(bank, target, leap)
            state.unscored[target] = stream.line.kept.count
        if number >= state.unscored[target]:
            banks.score(bank, features, target, state.residuals[target], errors)
            correction.learn(state.correction, slot, target, y)
        if tick == stream.ages.newest[target]:
            is_after_break = (
                number < state.unscored[target] or ages.overdue(stream.ages, slot, target) > 0.0
            )
            correction.keep_label(state.correction, target, y, is_after_break)
    banks.learn(bank, features, tick, state.residuals)


@jit(lean=True)
def _find_kept_weights(losses: Array, weights: Array) -> None:
    for target in range(len(weights)):
        banks.find_lasting_weights(losses[target], True, weights[target])


class Ensemble(Law):
    """Leaves what it learns in the network's read-out, with its filters to resume from."""

    state_class, predict, learn = State, _predict, _learn

    def __init__(self, network: Network, typical: Array, settings: LawSettings) -> None:
        super().__init__(network, typical, settings)
        targets, slots = len(network.targets), settings.history + 1
        basis = new_basis(network, typical)
        bank = banks.new_bank(basis, targets)
        self.state = State(
            basis,
            bank,
            correction.new_correction(slots, targets, MEMBERS),
            features=np.zeros((slots, 2, len(basis.own))),
            residuals=np.zeros(targets),
            unscored=np.zeros(targets),
            work=np.zeros((2, MEMBERS)),
        )
        if restore_state(network, "ensemble", self._learned()):
            bank.snapshots[..., :-1] = bank.theta[..., :-1]
        self._kept_theta()  # compiles its kernel, or loads it

    def _learned(self) -> dict[str, Array]:
        bank = self.state.bank
        filters = {"theta": bank.theta, "covariance": bank.covariance, "losses": bank.losses}
        return self.state.basis._asdict() | filters

    def _kept_theta(self) -> Array:
        """Return the weights (targets, features) of the model to keep."""
        bank = self.state.bank
        weights = np.empty((len(bank.losses), MEMBERS))
        _find_kept_weights(bank.losses, weights)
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
        if self.state.bank.scalars["labels"] == 0:
            return self.network
        saved = {name: part.copy() for name, part in self._learned().items()}
        saved["theta"][LOADED] = self._kept_theta()
        losses = saved["losses"]
        losses[..., LOADED] = losses[..., :PRECISE].max(axis=-1)  # until it has earned its own
        return with_state(self.network, "ensemble", saved, gamma=None, **self._layers())
