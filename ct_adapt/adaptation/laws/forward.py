"""The law `ensemble` for a forward model, whose forecasts feed on themselves.

Kalman filters learn the residual as θᵀ·g, with g linear in the network's units. What predicts one
step best can be unstable over many. So each filter is judged as a forecast would be: its weights
are held for some steps, while its errors build up. All that is learned fits in the read-out, so
predictions, forecasts and the saved model are one and the same.

A surprising label waits for the next. If the states have then come back, it was a spike, and both
are left out, since it was also the next one's input.
"""

import math
from typing import NamedTuple

import numpy as np

from ct_adapt.adaptation import timeline
from ct_adapt.adaptation.basis import apply_basis, principal_components
from ct_adapt.adaptation.kalman import TINY, find_gain
from ct_adapt.adaptation.laws.base import Law
from ct_adapt.adaptation.saved_state import restore_state, with_state
from ct_adapt.adaptation.settings import LawSettings
from ct_adapt.adaptation.stream import FROZEN, PREDICTED, REASONS, Stream
from ct_adapt.adaptation.vectors import add_scaled, copy, dot
from ct_adapt.arrays import Array
from ct_adapt.jit import inner
from ct_adapt.jit.state import Record, record
from ct_adapt.network.model import Network
from ct_adapt.network.rollout import output_matrix

# Set with `python -m benchmarks.forecasts accuracy`, on all but the cases that it marks held out.
# Prior variances, in units of the noise, for each group of features; then the share of the prior
# that drifts in with each label, and the pole of a low-pass on features and labels alike.
#    inputs, hidden units, bends, changes, bias, drift, pole
_FILTERS = np.array(
    [
        (0.03, 0.003, 0.03, 0.003, 0.1, 1e-4, 0.0),  # cautious
        (1.0, 0.1, 1.0, 0.1, 3.0, 1e-4, 0.0),  # steady
        (1.0, 0.1, 1.0, 3.0, 5.0, 1e-2, 0.0),  # quick: follows a plant that changes
        (5.0, 0.5, 5.0, 0.5, 15.0, 1e-3, 0.8),  # slow motions, which noisy states bias less
    ]
)
_MEMBERS, _DRIFT, _POLE = len(_FILTERS), 5, 6
_HELD_LABELS, _BUILD_UP = 10, 0.8  # of a trial forecast: its length, and how its errors persist
_LOSS_DECAY, _POWER = 0.98, 4  # a member's weight is its loss to the minus this power
_SURPRISE, _ERROR_MEMORY = 5.0, 50.0  # RMS errors; labels
_CAME_BACK = 0.4  # of a surprise
_MOST_INPUTS, _MOST_HIDDEN, _MOST_OUTPUTS = 64, 24, 16  # components
_SPREAD_ROWS, _SPREAD_SHARE, _HIDDEN_FLOOR = 1024, 0.7, 0.01
_OUTLIER = next(code for code, why in REASONS.items() if why == "label outlier")


class State(NamedTuple):
    """Weights are (members, targets, features), and count from the model as loaded."""

    basis: Array
    features: Array  # by slot
    theta: Array
    held: Array  # θ at the start of the trial forecast
    mixed: Array  # (targets, features)
    covariance: Array
    prior: Array
    decay: Array
    smoothed: Array  # by member: the features, and then the residuals
    trial_errors: Array  # (targets, members)
    losses: Array  # (targets, members)
    square_errors: Array  # (targets,), a running mean
    waiting: Array  # (2, targets): the label that waits, and what was predicted for it
    work: Array
    scalars: Record


def _predict(state: State, stream: Stream, slot: int) -> None:
    features = state.features[slot]
    apply_basis(state.basis, stream.model.units, features)
    for target in range(stream.y.size):
        learned = dot(state.mixed[target], features)
        stream.latest[PREDICTED, target] = stream.latest[FROZEN, target] + learned


def _learn(state: State, stream: Stream, number: int) -> None:
    slot = timeline.slot_of(stream.line, number)
    scalars, waited, expected = state.scalars, state.waiting[0], state.waiting[1]
    oldest = stream.line.kept.count - timeline.spare_slot(stream.line)
    has_waited, scalars.is_waiting = scalars.is_waiting, False
    if has_waited and scalars.waiting_number >= oldest:
        earlier, is_spike = timeline.slot_of(stream.line, scalars.waiting_number), False
        for target, y in enumerate(stream.y):
            surprise = waited[target] - expected[target]
            if _is_surprise(state, target, surprise):
                is_spike |= abs(y - expected[target]) < _CAME_BACK * abs(surprise)
        if is_spike:
            stream.dropped[_OUTLIER] += 2
            return
        _take(state, stream.issued[earlier], state.features[earlier], waited)
    for target, y in enumerate(stream.y):
        scalars.is_waiting |= _is_surprise(
            state, target, y - stream.issued[slot, PREDICTED, target]
        )
    if scalars.is_waiting:
        scalars.waiting_number = number
        copy(stream.y, waited)
        copy(stream.issued[slot, PREDICTED], expected)
    else:
        _take(state, stream.issued[slot], state.features[slot], stream.y)


@inner(lean=True)
def _is_surprise(state: State, target: int, error: float) -> bool:
    return error**2 > _SURPRISE**2 * state.square_errors[target]


@inner(lean=True, forceinline=False)
def _take(state: State, issued: Array, features: Array, label: Array) -> None:
    """Update the filters, their losses and their mix. `label` is NaN for a target without one."""
    size = len(state.basis)
    if state.scalars.labels % _HELD_LABELS == 0:
        copy(state.theta, state.held)
        state.trial_errors[:] = 0.0
    state.scalars.labels += 1
    for member in range(_MEMBERS):
        smoothed, share = state.smoothed[member], 1.0 - _FILTERS[member, _POLE]
        g, p = smoothed[:size], state.covariance[member]
        for i in range(size):
            g[i] += share * (features[i] - g[i])
        find_gain(p, state.prior[member], state.decay[member], g, 1.0, 1.0, state.work)
        for target, y in enumerate(label):
            theta, residual = state.theta[member, target], y - issued[FROZEN, target]
            if math.isnan(y):
                smoothed[size + target] = dot(theta, g)
                continue
            error = residual - dot(state.held[member, target], features)
            error += _BUILD_UP * state.trial_errors[target, member]
            state.trial_errors[target, member] = error
            state.losses[target, member] *= _LOSS_DECAY
            state.losses[target, member] += error**2 + TINY
            smoothed[size + target] += share * (residual - smoothed[size + target])
            add_scaled(theta, smoothed[size + target] - dot(theta, g), state.work[0])
    for target, y in enumerate(label):
        if not math.isnan(y):
            change = (y - issued[PREDICTED, target]) ** 2 - state.square_errors[target]
            state.square_errors[target] += change / min(state.scalars.labels + 1, _ERROR_MEMORY)
            _mix(state, target)


@inner(lean=True)
def _mix(state: State, target: int) -> None:
    losses, least, total = state.losses[target], np.inf, 0.0
    for loss in losses:
        least = min(least, loss)
    for loss in losses:
        total += (least / loss) ** _POWER
    state.mixed[target] = 0.0
    for member in range(_MEMBERS):
        weight = (least / losses[member]) ** _POWER / total
        add_scaled(state.mixed[target], weight, state.theta[member, target])


def _feature_groups(network: Network, typical: Array) -> list[Array]:
    """Return the maps from [units; 1] to each group of features, in the order of `_FILTERS`.

    The hidden units and the outputs' bends are what a linear fit on the inputs leaves of them.
    """
    width, states = network.sizes[0], network.sizes[-1]
    # Under a shift the inputs leave the paths that they kept to in training, so spread them.
    first, second = typical[np.random.default_rng(0).integers(len(typical), size=(2, _SPREAD_ROWS))]
    units = network.units(first + _SPREAD_SHARE * (second - typical.mean(axis=0)))[:, :-states]
    units = np.column_stack([units, np.ones(len(units))])
    each = np.eye(units.shape[1])
    gain = _inverse_spread(typical) / math.sqrt(network.features.size)
    axes = principal_components(typical, _MOST_INPUTS, gain)[0]
    inputs, bias = axes @ each[[*range(width), -1]], each[-1:]
    linear = np.vstack([inputs, bias])
    bends = each - np.linalg.lstsq(units @ linear.T, units, rcond=1e-9)[0].T @ linear

    hidden = bends[width:-1]
    if len(hidden):
        axes, spreads = principal_components(units @ hidden.T, _MOST_HIDDEN)
        divisors = spreads**2 + _HIDDEN_FLOOR * spreads[0] ** 2 + TINY
        divisors *= np.sum(spreads**2 / divisors) + TINY
        is_bent = spreads[0] > 1e-9 * np.abs(units[:, width:-1]).max()
        hidden = axes[:, :-1] @ hidden * (is_bent / np.sqrt(divisors))[:, None]
    output = output_matrix(network.weights[-1], network.biases[-1], network.readout, len(each) - 1)
    changes = (output - each[:states])[:_MOST_OUTPUTS]
    changes *= _inverse_spread(units @ changes.T)[:, None]
    return [inputs, hidden, changes @ bends, changes, bias]


def _inverse_spread(rows: Array) -> Array:
    spread = rows.std(axis=0)
    return 1.0 / np.where(spread > 1e-10 * np.abs(rows).max(axis=0), spread, np.inf)


class ForwardEnsemble(Law):
    """Leaves the mix of its filters in the network's read-out, with the filters to resume from."""

    state_class, predict, learn = State, _predict, _learn

    def __init__(self, network: Network, typical: Array, settings: LawSettings) -> None:
        super().__init__(network, typical, settings)
        groups, targets = _feature_groups(network, typical), len(network.targets)
        prior = np.repeat(_FILTERS[:, :_DRIFT], [len(group) for group in groups], axis=1)
        size = prior.shape[1]
        self.state = State(
            basis=np.ascontiguousarray(np.vstack(groups)),
            features=np.zeros((settings.history + 1, size)),
            theta=np.zeros((_MEMBERS, targets, size)),
            held=np.zeros((_MEMBERS, targets, size)),
            mixed=np.zeros((targets, size)),
            covariance=np.ascontiguousarray(prior[:, None, :] * np.eye(size)),
            prior=np.ascontiguousarray(prior),
            decay=np.sqrt(1.0 - _FILTERS[:, [_DRIFT]]) * np.ones(size),
            smoothed=np.zeros((_MEMBERS, size + targets)),
            trial_errors=np.zeros((targets, _MEMBERS)),
            losses=np.zeros((targets, _MEMBERS)),
            square_errors=typical[:, :targets].var(axis=0) / _SURPRISE**2,
            waiting=np.zeros((2, targets)),
            work=np.zeros((2, size)),
            scalars=record(labels=0, is_waiting=False, waiting_number=0),
        )
        restore_state(network, "forward", self._learned())

    def last_layer(self) -> tuple[Array, Array, Array | None]:
        """Return the last layer with the mixed weights in its bias and read-out."""
        weight, bias, readout = super().last_layer()
        change = self.state.mixed @ self.state.basis
        return weight, bias + change[:, -1], change[:, :-1] + (0.0 if readout is None else readout)

    def adapted_network(self) -> Network:
        """Return the model that predicts now."""
        network = self.network
        if self.state.scalars["labels"] == 0:
            return network
        saved = self._learned() | {"theta": self.state.theta - self.state.mixed}
        origin = network.origin or network.fingerprint
        return with_state(network, "forward", saved, gamma=None, origin=origin, **self._layers())

    def _learned(self) -> dict[str, Array]:
        names = "basis", "theta", "covariance", "losses"
        return {name: getattr(self.state, name) for name in names}
