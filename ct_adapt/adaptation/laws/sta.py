"""The law `sta`: super-twisting updates of the last layer (Elkins and Fahimi, arXiv 2402.00761).

With e = ŷ − y, φ the last hidden layer and Γ = W·φ̇, the paper's law is

    ḃ = ½(−k₁|e|^½·sign e + z − Γ),   Ẇ = ḃ·φᵀ/‖φ‖²,   ż = −k₂·sign e.

Each step has two halves. A label *corrects* the output at its own input by the terms in e. Once
the input after that one is known, the output *advances* to it by (z − Γ)·dt. So the law runs on
the labels' time, however late they are, and the layer stands still when there are none.

Two things keep W bounded, and b makes up for both, so neither changes the output at φ: a cap on
its norm and, unless both gains are given, a leak towards the trained weights.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ct_adapt.adaptation import timeline
from ct_adapt.adaptation.laws.base import Law
from ct_adapt.adaptation.laws.spectral import norm_bound
from ct_adapt.adaptation.saved_state import restore_state, with_state
from ct_adapt.adaptation.settings import LawSettings
from ct_adapt.adaptation.stream import FROZEN, PREDICTED, Stream
from ct_adapt.adaptation.vectors import add_scaled, copy, dot
from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.jit import inner
from ct_adapt.jit.state import Record, record
from ct_adapt.network.model import Network

# Check a change with `python -m benchmarks.adaptation` and `benchmarks.paper_adaptation`.
_FREE_CAP = 3.0  # times the last layer's norm, for a network trained without γ
_LONGEST_STEP = 5.5  # ticks; the output does not advance across a longer pause
_WILD_DRIFT = 8.0  # usual sizes of the target; a larger step of the output comes from a wild input
# The rest apply where the gains are not given.
_LEAK = 0.05  # per label
_K1_FACTOR, _K2_FACTOR = 1.5, 1.1  # the usual choice for a super-twisting differentiator
_FIRST_GAIN_SCALE, _LEAST_GAIN_SCALE, _MOST_GAIN_SCALE = 0.2, 1e-3, 20.0
_MOST_EXPLICIT_GAIN_SCALE = 0.25  # above it, the explicit step's chatter would feed itself
_GAIN_STEERING = 0.05  # per label, of the gain scale's logarithm
_ERROR_BLEND = 0.05  # per label, of the mean error


class Twist(NamedTuple):
    """Per target: the integral term z, and what the gains are set from when they are not given."""

    z: Array
    error: Array
    mean_error: Array
    gain_scale: Array


class State(NamedTuple):
    """The last layer, and by slot what a late label needs of its input."""

    weight: Array
    bias: Array  # the change from the trained one
    trained_weight: Array
    hidden: Array  # by slot: φ
    rest: Array  # by slot: the frozen output less W₀·φ, which is the bias and any read-out
    hidden_rates: Array  # by slot: φ̇, then the rate of `rest`; NaN first if ẋ was not given
    change: Array  # of the output at the newest label's input, yet to be made
    is_due: NDArray[np.bool_]  # the targets that have such a change
    work: Array
    twist: Twist
    scalars: Record


@inner(lean=True)
def _output(state: State, slot: int, target: int) -> float:
    offset = state.bias[target] + state.rest[slot, target]
    return dot(state.weight[target], state.hidden[slot]) + offset


@inner(lean=True)
def _gains(state: State, target: int, error: float, period: float) -> tuple[float, float]:
    """Return k₁ = 1.5·√D and k₂ = 1.1·D, where not given, with D = gain scale·mean|e|/period².

    Errors that keep their sign mean that the law lags, and errors that alternate mean that it
    follows noise. So the gain scale is steered until they do neither.
    """
    twist, scalars = state.twist, state.scalars
    steering = math.exp(_GAIN_STEERING * np.sign(error * twist.error[target]))
    most = _MOST_EXPLICIT_GAIN_SCALE if scalars.explicit else _MOST_GAIN_SCALE
    twist.gain_scale[target] = min(
        max(twist.gain_scale[target] * steering, _LEAST_GAIN_SCALE), most
    )
    twist.error[target] = error
    mean = twist.mean_error[target]
    twist.mean_error[target] += _ERROR_BLEND * (abs(error) - mean) if mean > 0.0 else abs(error)
    bound = twist.gain_scale[target] * twist.mean_error[target] / period**2
    k1 = scalars.k1 if scalars.k1 > 0.0 else _K1_FACTOR * math.sqrt(bound)
    return k1, scalars.k2 if scalars.k2 > 0.0 else _K2_FACTOR * bound


@inner(lean=True)
def implicit_step(error: float, a: float, b: float) -> tuple[float, float]:
    """Return ẽ − e and s, where ẽ = e − (a·|ẽ|^½ + b)·s and s ∈ Sign(ẽ); a = k₁·dt, b = k₂·dt²."""
    if abs(error) <= b:
        return -error, error / b if b > 0.0 else 0.0
    excess = abs(error) - b
    root = 2.0 * excess / (a + math.sqrt(a * a + 4.0 * excess))
    return -np.sign(error) * (a * root + b), np.sign(error)


@inner(lean=True)
def _correct(stream: Stream, state: State, slot: int) -> None:
    """Set `change` from the terms in e, and integrate z if the output advanced to this label."""
    dt = state.scalars.dt
    for target in range(stream.y.size):
        if math.isnan(stream.y[target]):
            continue
        state.is_due[target] = True
        error = _output(state, slot, target) - stream.y[target]
        k1, k2 = _gains(state, target, error, stream.line.clock.period)
        if state.scalars.explicit:
            sign = np.sign(error)
            # The last term undoes the new z in the advance: the explicit step takes the old one.
            state.change[target] = sign * dt * (k2 * dt - k1 * math.sqrt(abs(error)))
        else:
            state.change[target], sign = implicit_step(error, k1 * dt, k2 * dt * dt)
        if state.scalars.is_consecutive:
            state.twist.z[target] -= k2 * dt * sign


@inner(lean=True)
def _advance(stream: Stream, state: State, slot: int, following: int) -> None:
    """Add (z − Γ)·dt to `change`. Without ẋ, Γ·dt is the output's own step between the inputs."""
    line, rates, width = stream.line, state.hidden_rates[slot], state.hidden.shape[1]
    if line.ticks[following] - line.ticks[slot] > _LONGEST_STEP:
        return
    dt = line.stamps[following] - line.stamps[slot]
    for target in range(stream.y.size):
        if math.isnan(rates[0]):
            drift = _output(state, following, target) - _output(state, slot, target)
        else:
            drift = dt * (dot(state.weight[target], rates) + rates[width + target])
        usual = stream.label_gate.scale[target] + stream.band.frozen_error[target]
        if state.is_due[target] and abs(drift) < _WILD_DRIFT * usual:
            state.change[target] += dt * state.twist.z[target] - drift


@inner(lean=True)
def _move_output(state: State, hidden: Array) -> None:
    """Move the output at φ by `change`, half through W and half through b, keeping ‖W‖₂ ≤ cap.

    If φ is too small for its half, b takes it all. If W passes its cap, it is scaled back and b
    makes up for that, so the output at φ is the same as without the cap.
    """
    scalars, square = state.scalars, dot(hidden, hidden)
    size = 0.5 * math.sqrt(dot(state.change, state.change))
    share = 0.5 if size < scalars.cap * math.sqrt(square) else 0.0
    for target, change in enumerate(state.change):
        state.bias[target] += (1.0 - share) * change
        add_scaled(state.weight[target], share * change / square if share else 0.0, hidden)
    if share == 0.0:
        return
    scalars.norm_bound += size / math.sqrt(square)
    if scalars.norm_bound > scalars.cap:
        bound = norm_bound(state.weight, scalars.cap, scalars.norm_bound, state.work)
        scale, scalars.norm_bound = scalars.cap / bound, min(bound, scalars.cap)
        if scale < 1.0:
            for target in range(state.change.size):
                state.bias[target] += (1.0 - scale) * dot(state.weight[target], hidden)
                for i in range(hidden.size):
                    state.weight[target, i] *= scale


@inner(lean=True)
def _leak(state: State, hidden: Array) -> None:
    """Move W a little towards the trained one, and b so that the output at φ stays."""
    scalars, leak = state.scalars, state.scalars.leak
    if leak == 0.0:
        return
    scalars.norm_bound += leak * (scalars.trained_norm - scalars.norm_bound)
    for target in range(state.bias.size):
        weight, trained = state.weight[target], state.trained_weight[target]
        state.bias[target] -= leak * (dot(trained, hidden) - dot(weight, hidden))
        for i in range(hidden.size):
            weight[i] += leak * (trained[i] - weight[i])


@inner(lean=True)
def _keep_input(stream: Stream, state: State, slot: int) -> None:
    """Keep φ and, if ẋ is given and believable, φ̇."""
    model, width, targets = stream.model, state.hidden.shape[1], stream.y.size
    start = model.units.size - targets - width
    copy(model.units[start:], state.hidden[slot])
    for target in range(targets):
        through_weight = dot(state.trained_weight[target], state.hidden[slot])
        state.rest[slot, target] = stream.latest[FROZEN, target] - through_weight
    rates = state.hidden_rates[slot]
    rates[0] = np.nan
    if stream.status.has_rates:
        copy(model.rates[start:], rates)
        for target in range(targets):
            rates[width + target] -= dot(state.trained_weight[target], rates)


@inner(lean=True)
def _finish_step(stream: Stream, state: State) -> None:
    """Advance from the newest label and move the layer, once the input after it is known."""
    line, number = stream.line, state.scalars.newest
    if state.scalars.is_pending and number + 1 < line.kept.count:
        slot = timeline.slot_of(line, number)
        if state.scalars.is_consecutive:
            _advance(stream, state, slot, timeline.slot_of(line, number + 1))
        if stream.status.learning:
            _leak(state, state.hidden[slot])
            _move_output(state, state.hidden[slot])
        state.change[:], state.is_due[:], state.scalars.is_pending = 0.0, False, False


def _predict(state: State, stream: Stream, slot: int) -> None:
    _keep_input(stream, state, slot)
    _finish_step(stream, state)
    for target in range(stream.y.size):
        stream.latest[PREDICTED, target] = _output(state, slot, target)


def _learn(state: State, stream: Stream, number: int) -> None:
    line, scalars = stream.line, state.scalars
    if number < scalars.newest or line.clock.period == 0.0:
        return  # the law cannot step back in time, nor without a period
    slot = timeline.slot_of(line, number)
    if number > scalars.newest:  # otherwise these are more targets of the newest label
        ticks = line.ticks[slot] - scalars.newest_tick
        scalars.is_consecutive = number == scalars.newest + 1 and ticks <= _LONGEST_STEP
        if ticks > _LONGEST_STEP:
            state.twist.z[:] = 0.0
        if not scalars.is_consecutive:  # the explicit step's chatter grows with dt
            ticks = min(ticks, 1.0 if scalars.explicit else _LONGEST_STEP)
        scalars.dt = ticks * line.clock.period
    _correct(stream, state, slot)
    scalars.newest, scalars.newest_tick, scalars.is_pending = number, line.ticks[slot], True
    _finish_step(stream, state)


class SuperTwisting(Law):
    """Adapts the last layer, under a cap on its norm that keeps a trained γ."""

    state_class, predict, learn = State, _predict, _learn
    takes_rates = True

    def __init__(self, network: Network, typical: Array, settings: LawSettings) -> None:
        if network.physics:
            raise InputError("the law sta cannot adapt a model trained with a URDF; use ensemble")
        super().__init__(network, typical, settings)
        weight, slots = np.array(network.weights[-1]), settings.history + 1
        targets, width = weight.shape
        norm = float(np.linalg.norm(weight, 2))
        self.state = State(
            weight=weight,
            bias=np.zeros(targets),
            trained_weight=weight.copy(),
            hidden=np.zeros((slots, width)),
            rest=np.zeros((slots, targets)),
            hidden_rates=np.zeros((slots, width + targets)),
            change=np.zeros(targets),
            is_due=np.zeros(targets, dtype=np.bool_),
            work=np.zeros((2, targets, targets)),
            twist=Twist(*np.outer([0.0, 0.0, 0.0, _FIRST_GAIN_SCALE], np.ones(targets))),
            scalars=record(
                k1=settings.k1 or 0.0,
                k2=settings.k2 or 0.0,
                explicit=settings.step == "explicit",
                cap=self._cap(norm),
                trained_norm=norm,
                norm_bound=norm,
                leak=0.0 if settings.k1 and settings.k2 else _LEAK,
                dt=0.0,
                newest=-1,
                newest_tick=-np.inf,
                is_pending=False,
                is_consecutive=False,
            ),
        )

    def _cap(self, norm: float) -> float:
        network = self.network
        if network.gamma is not None:
            left = network.gamma * norm / max(network.lipschitz_bound(), 1e-300)
            return max(norm, min(network.gamma ** (1 / len(network.weights)), left))
        # A resumed model keeps its first cap, which would otherwise grow with each save.
        cap = np.array(_FREE_CAP * norm)
        restore_state(network, "sta", {"cap": cap})
        return max(norm, float(cap))

    def adapted_network(self) -> Network:
        """Return the network with its present last layer."""
        cap = np.array(self.state.scalars.cap)
        return with_state(self.network, "sta", {"cap": cap}, **self._layers())

    def last_layer(self) -> tuple[Array, Array, Array | None]:
        """Return the adapted weights and bias, and the read-out as loaded."""
        _, bias, readout = super().last_layer()
        return self.state.weight, bias + self.state.bias, readout
