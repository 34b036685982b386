"""The predictor's half of tracking with a URDF."""

import math
from typing import NamedTuple

import numpy as np

from ct_adapt.adaptation.arm import physics as terms
from ct_adapt.adaptation.arm.kalman import FIRST_ERROR, USUAL_ERROR, Filter, learn, new_filter
from ct_adapt.adaptation.arm.model import DELAY, DELAY_DOUBT, NOISE, ArmModel
from ct_adapt.adaptation.arm.physics import Physics, Values, declared_values
from ct_adapt.adaptation.arm.windows import (
    FIRST_NOISE,
    Windows,
    add_equations,
    new_windows,
    take_sample,
)
from ct_adapt.adaptation.laws.loop_learner import LoopLearner, Sample
from ct_adapt.adaptation.saved_state import restore_state
from ct_adapt.adaptation.settings import LearnerSettings
from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.jit import inner, jit
from ct_adapt.jit.state import Address, Handle, state_at

PLAUSIBLE_LOSS = 50.0  # a delay whose loss is within this of the least may be the true one
UNKNOWN = 1e3  # samples of doubt
_SLIDING = 0.5  # rad/s or m/s, at which the friction is reported


class _State(NamedTuple):
    physics: Physics
    values: Values  # at the delay that was found
    windows: Windows
    kalman: Filter
    found: Array  # the weights for the controller


class ArmLearner(LoopLearner[ArmModel]):
    """Finds the links' and the payload's parameters, friction, the delay and the sensors' noise."""

    def __init__(self, model: ArmModel, settings: LearnerSettings | None = None) -> None:
        super().__init__(model, settings)
        self._noise = np.zeros((2, model.commands))
        self._state = _State(
            model.physics,
            declared_values(model.physics),
            new_windows(model, self._delays, self._noise),
            new_filter(model, self._delays),
            np.zeros(model.prior.shape),
        )
        self._handle, still = Handle(self._state), np.zeros(model.states)
        self._step = self._handle.bind(_step, still, still, still, True)
        self._conclude = self._handle.bind(_conclude)
        self.reset()

    def reset(self) -> None:
        """Go back to the model as loaded, with what it had learned before it was saved."""
        model, kalman = self.model, self._state.kalman
        for values in self._learned().values():
            values[:] = 0.0
        np.fill_diagonal(kalman.covariance, 1.0)
        kalman.losses[:] = np.abs(np.arange(self._delays) - model.delay)
        kalman.unit_covariances[:] = np.eye(kalman.unit_covariances.shape[1])
        self._noise[0] = FIRST_NOISE
        kalman.levels[USUAL_ERROR] = (FIRST_ERROR * model.sizes) ** 2
        restore_state(model.network, self._owner, self._learned(), resizable=("weights", "losses"))
        if min(kalman.covariance.diagonal().min(), kalman.levels.min(), self._noise[0].min()) < 0:
            raise InputError("the model's learned state has a negative variance")
        # The robot may have been rewired since, so a saved delay is only the first guess.
        kalman.losses[:] = np.arange(self._delays) != kalman.losses.argmin()
        self._noise[0], self._noise[1] = np.maximum(self._noise[0], FIRST_NOISE), 0.0
        self.restart()

    def restart(self) -> None:
        """Forget the recent samples, and keep what was learned."""
        super().restart()
        self._state.kalman.now.echo = 0.0
        self.delay = self._conclude(self._handle.address)

    def found(self) -> dict[str, object]:
        """Return the delay in samples, and in SI units the payload and each joint's own terms."""
        model, found, own = self.model, self._state.found, self._state.values.own
        payload = model.payload[0] @ found[: model.payload.shape[1]]
        shapes = [(1 + _SLIDING / (4 * speed)) ** -4 for speed in terms.STRIBECK_SPEEDS]
        return {
            "delay": self.delay,
            "payload_mass": float(model.dynamics.payload_mass * payload),
            "dry_friction": (own[:, terms.COULOMB] + own[:, terms.STRIBECK :] @ shapes).tolist(),
            "load_friction": (own[:, terms.LINK_LOAD] + own[:, terms.MOTOR_LOAD]).tolist(),
            "viscous_friction": own[:, terms.VISCOUS].tolist(),
            "armature": own[:, terms.ARMATURE].tolist(),
            "position_noise": self._noise[0].tolist(),
        }

    def _learned(self) -> dict[str, Array]:
        kalman = self._state.kalman
        names = ("covariance", "unit_covariances", "levels", "losses")
        learned = {name: getattr(kalman, name) for name in names}
        return learned | {"weights": kalman.thetas, "noise": self._noise}

    def _weights_found(self) -> Array:
        return self._state.found.copy()

    def _take(self, last: Sample | None, sample: Sample) -> None:
        if not self.learning:
            self._last = None
            return
        reference = np.ascontiguousarray(sample.reference, float)
        error = np.ascontiguousarray(sample.error, float)
        sent = np.ascontiguousarray((last or sample).command, float)
        self.delay = self._step(self._handle.address, reference, error, sent, last is None)


@jit(lean=True)
def _step(address: Address, reference: Array, error: Array, sent: Array, is_first: bool) -> int:
    """Take in one sample, and return the delay in whole samples."""
    state = state_at(address)
    windows, kalman = state.windows, state.kalman
    if is_first:
        windows.now.samples = 0
    if take_sample(windows, reference, error, sent) and add_equations(
        windows, state.physics, state.values
    ):
        learn(kalman, windows, state.physics, state.values, _best(kalman.losses))
        _publish(state)
    return _best(kalman.losses)


@jit(lean=True)
def _conclude(address: Address) -> int:
    state = state_at(address)
    _publish(state)
    return _best(state.kalman.losses)


@inner(lean=True)
def _best(losses: Array) -> int:
    best = 0
    for d in range(losses.size):
        if losses[d] < losses[best]:
            best = d
    return best


@inner(lean=True, forceinline=False)
def _publish(state: _State) -> None:
    """Write the weights, between the two whole delays that the true one lies between."""
    thetas, found = state.kalman.thetas, state.found
    delay, doubt = _delay_and_doubt(state.kalman.losses)
    low, size = int(delay), thetas.shape[1]
    below, above = thetas[low], thetas[min(low + 1, len(thetas) - 1)]
    for i in range(size):
        found[i] = below[i] + (delay - low) * (above[i] - below[i])
    found[size + DELAY], found[size + DELAY_DOUBT] = delay, doubt
    for j, noise in enumerate(state.windows.noise[0]):
        found[size + NOISE + j] = noise
    terms.unpack(state.physics, found, state.values)


@inner(lean=True)
def _delay_and_doubt(losses: Array) -> tuple[float, float]:
    """Return the least of a parabola through the losses, and how far off that may be, in samples.

    A loss that still falls at the longest delay, or one that is flat, leaves the delay unknown.
    """
    best, last = _best(losses), losses.size - 1
    if best == last or last < 2:
        return float(best), UNKNOWN
    middle = max(best, 1)
    before, here, after = losses[middle - 1], losses[middle], losses[middle + 1]
    curvature = (before + after) / 2 - here
    if curvature * last**2 < PLAUSIBLE_LOSS or losses[last] < losses[best] + PLAUSIBLE_LOSS:
        return float(best), UNKNOWN
    delay = max(middle + (before - after) / (4 * curvature), 0.0)
    doubt = math.sqrt(PLAUSIBLE_LOSS / curvature)
    for d in range(losses.size):
        if abs(d - delay) > 1 and losses[d] < losses[best] + PLAUSIBLE_LOSS:
            doubt = max(doubt, abs(d - delay))
    return delay, doubt
