"""The half of tracking that runs in the predictor: it finds the delay, and the correction θ.

Times are in units of τ, the loop's response time, and commands in standard deviations.
"""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from ct_adapt.adaptation.inverse_model import InverseModel
from ct_adapt.adaptation.settings import LearnerSettings
from ct_adapt.arrays import Array, finite_array
from ct_adapt.jit import jit
from ct_adapt.network.model import Network

SMOOTHING = 0.25  # τ, of each of the two low-pass stages
FASTEST = 0.4  # τ, in which an innovation can be taken up
LABEL_NOISE = 0.01  # over one τ
DRIFT = 1e-5  # share of the prior variance that returns in each τ
SURPRISE = 4.0  # the recent over the usual squared innovation, past which the robot has changed
SURPRISE_DRIFT = 0.005  # further drift for each multiple of that
USUAL_MEMORY, DELAY_MEMORY = 30.0, 50.0  # τ
DELAY_HYSTERESIS = 0.97  # another delay takes over below this share of the present one's loss
ASTRAY = 0.5  # of the harmless error: past it, the measured motion sets the gain too
WEIGHT_LIMIT = 100.0  # prior standard deviations
LARGEST_VALUE = 1e12

_LEARNED = ("weights", "covariance", "losses", "levels")


class Sample(NamedTuple):
    """One step at t seconds: the reference and the error (nx,), and the command sent (nu,)."""

    t: float
    reference: Array
    error: Array
    command: Array


class Adaptation(NamedTuple):
    """What was learned up to t seconds: the delay in samples, and θ (nu, features)."""

    t: float
    delay: int
    weights: Array


class Learner:
    """A Kalman filter on θ for each possible delay d, in u[k − d] = f₀(z[k]) + θ_d·φ(z[k]).

    Both sides pass the same low-pass filter. The innovation takes z from the measured motion, so
    θ describes the robot, whatever the controller does. The gain takes φ from the reference, which
    has no sensor noise, so that noise cannot bias θ (an instrumental variable). All delays thus
    share one covariance. That holds only while the robot is near the reference: as it goes astray,
    the gain moves over to the measured φ, which is plain least squares. The delay that is
    reported has lately had the smallest innovations.
    """

    def __init__(self, model: InverseModel, settings: LearnerSettings | None = None) -> None:
        self.model = model
        self.learning = True
        self.dropped: Counter[str] = Counter()
        self._delays = (settings or LearnerSettings()).max_delay + 1
        self._blend = -math.expm1(-1 / (SMOOTHING * model.response))
        self.reset()
        still, idle = np.zeros(model.states), np.zeros(model.commands)
        for k in range(self._delays + 1):  # compiles the kernels, or loads them
            self.update(Sample(k * model.dt, still, still, idle))
        self.reset()
        self.dropped.clear()

    def reset(self) -> None:
        """Go back to the model as loaded, with what it had learned before it was saved."""
        model, delays = self.model, self._delays
        self._weights = np.zeros((delays, *model.prior.shape))
        self._covariance = np.array([np.diag(prior**2) for prior in model.prior])
        # While much is unlearned, a long delay explains it best. So evidence must outweigh this.
        self._losses = model.response * model.commands * np.abs(np.arange(delays) - model.delay)
        self._levels = np.zeros((model.commands, 2))  # squared innovation: recent, and usual
        for name in _LEARNED:
            if (state := model.network.adaptation.get(self._key(name))) is not None:
                fresh = getattr(self, f"_{name}")
                if name in ("weights", "losses"):  # max_delay may differ
                    state = np.take(state, np.arange(delays), axis=0, mode="clip")
                fresh[:] = finite_array(f"the model's saved {name}", state, fresh.shape)
        self.delay = int(self._losses.argmin())
        self.restart()

    def restart(self) -> None:
        """Forget the recent samples, and keep what was learned."""
        model = self.model
        self._features = np.zeros((3, *model.prior.shape))  # two stages, and the deviation's
        self._labels = np.zeros((2, self._delays, model.commands))
        self._commands = np.zeros((self._delays, model.commands))  # the newest first
        self._error = np.zeros(model.states)  # after one stage
        self._last: Sample | None = None
        self._unbroken = 0
        self._too_fast_for = self._cost = 0.0

    def update(self, sample: Sample) -> Adaptation | None:
        """Learn from the controller's next sample; return None if it was dropped."""
        if not self._admits(sample):
            return None
        last, self._last = self._last, sample
        earlier_error = self._error
        self._error = earlier_error + self._blend * (sample.error - earlier_error)
        if last is not None:
            self._unbroken += 1
            self._commands[1:] = self._commands[:-1]
            self._commands[0] = last.command
            if self._unbroken >= self._delays and self.learning:
                self._learn(last.reference, sample.reference, earlier_error)
        return Adaptation(sample.t, self.delay, self._weights[self.delay].copy())

    def adapted_network(self) -> Network:
        """Return the model with what was learned; a `Learner` of it carries on from here."""
        learned = {self._key(name): getattr(self, f"_{name}") for name in _LEARNED}
        return self.model.network.replace(adaptation=learned)

    def _key(self, name: str) -> str:
        return f"tracking_{self.model.fingerprint}_{name}"

    def _admits(self, sample: Sample) -> bool:
        values = np.concatenate(sample[1:])
        if not (math.isfinite(sample.t) and np.abs(values).max() < LARGEST_VALUE):
            self.dropped["not finite"] += 1
            return False
        if self._last is not None:
            periods = (sample.t - self._last.t) / self.model.dt
            if -self._delays < periods <= 0:
                self.dropped["equal or late stamp"] += 1
                return False
            if not 0 < periods < 1.5:  # the commands in between are unknown
                self.dropped["gap before it" if periods > 0 else "clock jump before it"] += 1
                self._last, self._unbroken = None, 0
        return True

    def _learn(self, reference: Array, following: Array, earlier_error: Array) -> None:
        model = self.model
        frozen, planned = model.evaluate(reference, following)
        _, measured = model.evaluate(reference + earlier_error, following + self._error)
        self._too_fast_for = model.response if model.was_too_fast else self._too_fast_for - 1
        cost = max(model.share_of_harmless(self._error), self._cost * (1 - 2 / model.response))
        self._cost, astray = cost, cost**2 / (cost**2 + ASTRAY**4)
        # Near rest the sign of a measured speed is noise, so friction follows the reference.
        measured[:, model.friction] += (1 - astray) * (planned - measured)[:, model.friction]
        _smooth(
            planned,
            measured,
            self._commands - frozen,
            model.scale,
            self._blend,
            self._features,
            self._labels,
        )
        if self._too_fast_for > 0:  # the model's inputs were clipped, so the label does not fit
            self.dropped["faster than the model's training"] += 1
            return
        _correct(
            self._features,
            astray,
            self._labels[1],
            model.prior,
            model.response,
            self.delay,
            self._weights,
            self._covariance,
            self._levels,
            self._losses,
        )
        best = int(self._losses.argmin())
        if self._losses[best] < DELAY_HYSTERESIS * self._losses[self.delay]:
            self.delay = best


@jit()
def _smooth(
    planned: Array,
    measured: Array,
    residuals: Array,
    scale: Array,
    blend: float,
    features: Array,
    labels: Array,
) -> None:
    """Low-pass everything twice. The deviation from the plan had its first stage in the error."""
    for j in range(scale.size):
        for i in range(planned.shape[1]):
            deviation = (measured[j, i] - planned[j, i]) / scale[j]
            features[0, j, i] += blend * (planned[j, i] / scale[j] - features[0, j, i])
            features[1, j, i] += blend * (features[0, j, i] - features[1, j, i])
            features[2, j, i] += blend * (deviation - features[2, j, i])
        for d in range(len(residuals)):
            labels[0, d, j] += blend * (residuals[d, j] / scale[j] - labels[0, d, j])
            labels[1, d, j] += blend * (labels[0, d, j] - labels[1, d, j])


@jit()
def _correct(
    features: Array,
    astray: float,
    labels: Array,
    prior: Array,
    response: float,
    delay: int,
    weights: Array,
    covariance: Array,
    levels: Array,
    losses: Array,
) -> None:
    """Take one Kalman step for each command, with φ as planned, Δ its deviation, g = φ + astray·Δ:

        e_d = y_d − Δf₀ − θ_d·(φ + Δ),   S = τ·(LABEL_NOISE² + FASTEST·gᵀPg),   θ_d += Pg·e_d/S
        P ← (1 − q)·(P − PggᵀP/S) + q·P₀

    P never exceeds P₀, so a standstill cannot blow it up. q rises when the innovations do.
    """
    delays, commands, size = weights.shape
    gain, innovations = np.empty(size), np.empty(delays)
    losses *= 1 - 1 / (DELAY_MEMORY * response)
    for j in range(commands):
        planned, deviation, p = features[1, j], features[2, j], covariance[j]
        g = planned + astray * deviation
        variance = 0.0
        for i in range(size):
            gain[i] = 0.0
            for k in range(size):
                gain[i] += p[i, k] * g[k]
            variance += gain[i] * g[i]
        s = response * (LABEL_NOISE**2 + FASTEST * variance)
        for d in range(delays):
            e = labels[d, j] - deviation[0]
            for i in range(size):
                e -= weights[d, j, i] * (planned[i] + deviation[i])
            for i in range(size):
                limit = WEIGHT_LIMIT * prior[j, i]
                weights[d, j, i] = min(max(weights[d, j, i] + gain[i] * e / s, -limit), limit)
            innovations[d] = e
        q = _drift(levels[j], innovations[delay], response)
        for d in range(delays):
            losses[d] += min(innovations[d] ** 2 / (levels[j, 0] + levels[j, 1] + 1e-12), 25.0)
        for i in range(size):
            for k in range(size):
                p[i, k] = (1 - q) * (p[i, k] - gain[i] * gain[k] / s)
            p[i, i] += q * prior[j, i] ** 2


@jit()
def _drift(level: Array, innovation: float, response: float) -> float:
    """Update the recent and the usual squared innovation, and return q for this sample."""
    level[0] += (innovation**2 - level[0]) / response
    level[1] += (min(level[0], SURPRISE * level[1] + 1e-5) - level[1]) / (USUAL_MEMORY * response)
    excess = max(level[0] / (SURPRISE * level[1] + 1e-8) - 1, 0.0)
    return min(DRIFT + SURPRISE_DRIFT * excess, 0.3) / response
