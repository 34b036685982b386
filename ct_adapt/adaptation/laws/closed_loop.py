"""The law for a closed loop: it finds the delay, and the correction θ to an inverse model.

It is the half of tracking that runs in the predictor. Times are in units of τ, the loop's response
time, and commands in standard deviations.
"""

import math

import numpy as np

from ct_adapt.adaptation.inverse_model import InverseModel
from ct_adapt.adaptation.kalman import find_gain
from ct_adapt.adaptation.laws.loop_learner import Adaptation, LoopLearner, Sample
from ct_adapt.adaptation.saved_state import restore_state
from ct_adapt.adaptation.settings import LearnerSettings
from ct_adapt.adaptation.vectors import dot
from ct_adapt.arrays import Array
from ct_adapt.jit import inner, jit

__all__ = ["Adaptation", "Learner", "Sample"]

# Set with `ct-adapt trial`, on the pendulum and the arm.
SMOOTHING = 0.25  # τ, of each of the two low-pass stages
FASTEST = 0.4  # τ, in which an innovation can be taken up
LABEL_NOISE = 0.01  # over one τ
DRIFT, MOST_DRIFT = 1e-5, 0.3  # share of the prior variance that returns in each τ
SURPRISE = 4.0  # the recent over the usual squared innovation, past which the robot has changed
SURPRISE_DRIFT = 0.005  # further drift for each multiple of that
USUAL_MEMORY, DELAY_MEMORY = 30.0, 50.0  # τ
DELAY_HYSTERESIS = 0.97  # another delay takes over below this share of the present one's loss
LARGEST_LOSS = 25.0  # of one sample, in usual squared innovations
FAR_OFF = 0.5  # of the harmless error: past it, the measured motion sets the gain too
WEIGHT_LIMIT = 100.0  # prior standard deviations
# Check a change to these with `python -m benchmarks.adaptation.closed_loop`.
SETTLING = 3.0  # τ after the last motion, in which learning goes on
# The feedback that a change must be worth to count as motion: of the reference, of the measured
# state, and of the raw measurement, which any noise changes.
LEAST_MOTION = (0.003, 0.03, 1e-9)
REST_TOLERANCE = 0.01  # the feedback that may remain at rest
# How far the correction may move at rest if more remains: times that feedback, and in all.
REST_ALLOWANCE, MOST_REST_ALLOWANCE = 3.0, 0.3

_RECENT, _USUAL = range(2)  # columns of the levels
_REFERENCE, _MEASURED, _RAW = range(3)  # signals whose motion is watched
_VALUE, _ANCHOR, _STILL_FOR = range(3)  # what is kept of each


class Learner(LoopLearner[InverseModel]):
    """A Kalman filter on θ for each possible delay d, in u[k − d] = f₀(z[k]) + θ_d·φ(z[k]).

    Both sides pass the same low-pass filter. The innovation takes z from the measured motion, so
    θ describes the robot, whatever the controller does. The gain takes φ from the reference, which
    has no sensor noise, so that noise cannot bias θ (an instrumental variable). All delays thus
    share one covariance. That holds only while the robot is near the reference: far from it, the
    gain moves over to the measured φ, which is plain least squares. The delay that is reported has
    lately had the smallest innovations.

    A robot at rest teaches nothing: any command within its static friction, or within a count of
    its encoder, gives the same state, so learning would integrate the error without end. At rest
    the correction may therefore move by only a few times the feedback, which frees a joint that is
    held far off. A measurement that only repeats under a moving reference teaches nothing at all.
    The delay is judged only on a moving reference.
    """

    def __init__(self, model: InverseModel, settings: LearnerSettings | None = None) -> None:
        super().__init__(model, settings)
        self._blend = -math.expm1(-1 / (SMOOTHING * model.response))
        self._gain = np.ascontiguousarray(model.gain / model.scale[:, None])
        self._work = np.zeros((5, model.prior.shape[1]))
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
        self._levels = np.zeros((model.commands, 2))  # of the squared innovation
        restore_state(model.network, self._owner, self._learned(), resizable=("weights", "losses"))
        self.delay = int(self._losses.argmin())
        self.restart()

    def restart(self) -> None:
        """Forget the recent samples, and keep what was learned."""
        super().restart()
        model = self.model
        self._features = np.zeros((3, *model.prior.shape))  # two stages, and the deviation's
        self._labels = np.zeros((2, self._delays, model.commands))
        self._commands = np.zeros((self._delays, model.commands))  # the newest first
        self._motion = np.zeros((model.commands, 3, 3))
        self._moved_at_rest = np.zeros(model.commands)  # the correction, since the robot stopped
        self._error = np.zeros(model.states)  # after one stage
        self._known_commands = 0
        self._too_fast_for = self._cost = 0.0

    def _learned(self) -> dict[str, Array]:
        return {
            "weights": self._weights,
            "covariance": self._covariance,
            "losses": self._losses,
            "levels": self._levels,
        }

    def _weights_found(self) -> Array:
        return np.array(self._weights[self.delay])

    def _take(self, last: Sample | None, sample: Sample) -> None:
        earlier_error = self._error
        self._error = earlier_error + self._blend * (sample.error - earlier_error)
        if last is None:
            self._known_commands = 0
        else:
            self._known_commands += 1
            self._commands[1:] = self._commands[:-1]
            self._commands[0] = last.command
            if self._known_commands >= self._delays and self.learning:
                self._learn(last.reference, sample, earlier_error)

    def _learn(self, reference: Array, sample: Sample, earlier_error: Array) -> None:
        model, following = self.model, sample.reference
        frozen, planned = model.evaluate(reference, following)
        _, measured = model.evaluate(reference + earlier_error, following + self._error)
        self._too_fast_for = model.response if model.was_too_fast else self._too_fast_for - 1
        cost = max(model.share_of_harmless(self._error), self._cost * (1 - 2 / model.response))
        self._cost, far_off = cost, cost**2 / (cost**2 + FAR_OFF**4)
        _smooth(
            planned,
            measured,
            self._commands - frozen,
            model.scale,
            self._blend,
            model.friction_features,
            far_off,
            self._features,
            self._labels,
        )
        if self._too_fast_for > 0:  # the model's inputs were clipped, so the label does not fit
            self.dropped["faster than the model's training"] += 1
            return
        _watch_motion(self._gain, following, sample.error, model.response, self._motion)
        _correct(
            self._features,
            far_off,
            self._labels[1],
            self._motion,
            self._moved_at_rest,
            model.prior,
            model.response,
            self.delay,
            self._weights,
            self._covariance,
            self._levels,
            self._losses,
            self._work,
        )
        best = int(self._losses.argmin())
        if self._losses[best] < DELAY_HYSTERESIS * self._losses[self.delay]:
            self.delay = best


@jit(lean=True)
def _smooth(
    planned: Array,
    measured: Array,
    residuals: Array,
    scale: Array,
    blend: float,
    friction_features: int,
    far_off: float,
    features: Array,
    labels: Array,
) -> None:
    """Low-pass everything twice. The deviation from the plan had its first stage in the error."""
    for j in range(scale.size):
        for i in range(planned.shape[1]):
            deviation = (measured[j, i] - planned[j, i]) / scale[j]
            if i >= planned.shape[1] - friction_features:
                deviation *= far_off  # near rest the sign of a measured speed is noise
            features[0, j, i] += blend * (planned[j, i] / scale[j] - features[0, j, i])
            features[1, j, i] += blend * (features[0, j, i] - features[1, j, i])
            features[2, j, i] += blend * (deviation - features[2, j, i])
        for d in range(len(residuals)):
            labels[0, d, j] += blend * (residuals[d, j] / scale[j] - labels[0, d, j])
            labels[1, d, j] += blend * (labels[0, d, j] - labels[1, d, j])


@jit(lean=True)
def _watch_motion(
    gain: Array, reference: Array, error: Array, response: float, motion: Array
) -> None:
    """Count in `motion` (nu, 3, 3) the τ of learning in which each signal has been still.

    The feedback gain (nu, nx) puts a state in each command's unit. That is low-passed over one τ,
    unless it is the raw signal, and has moved once it is `LEAST_MOTION` from where it last did.
    """
    for j in range(len(motion)):
        wanted = dot(gain[j], reference)
        measured = wanted + dot(gain[j], error)
        for signal in range(len(LEAST_MOTION)):
            kept, value = motion[j, signal], wanted if signal == _REFERENCE else measured
            kept[_VALUE] += (value - kept[_VALUE]) / (1.0 if signal == _RAW else response)
            kept[_STILL_FOR] += 1.0 / response
            if abs(kept[_VALUE] - kept[_ANCHOR]) > LEAST_MOTION[signal]:
                kept[_ANCHOR], kept[_STILL_FOR] = kept[_VALUE], 0.0


@jit(lean=True)
def _correct(
    features: Array,
    far_off: float,
    labels: Array,
    motion: Array,
    moved_at_rest: Array,
    prior: Array,
    response: float,
    delay: int,
    weights: Array,
    covariance: Array,
    levels: Array,
    losses: Array,
    work: Array,
) -> None:
    """Take one Kalman step for each command that may learn, with φ as planned and Δ its deviation:

        g = φ + far_off·Δ,   e_d = y_d − Δf₀ − θ_d·(φ + Δ),   θ_d += K·e_d

    Then a share q of the prior returns to P. q rises when the innovations do.
    """
    delays, commands, size = weights.shape
    gain, g, decay, variances = work[0], work[2], work[3], work[4]
    noise, loss_decay = response * LABEL_NOISE**2, 1 - 1 / (DELAY_MEMORY * response)
    for j in range(commands):
        is_excited = _has_moved(motion[j], _REFERENCE)
        if _has_moved(motion[j], _RAW) and (is_excited or _has_moved(motion[j], _MEASURED)):
            moved_at_rest[j] = 0.0
        elif abs(moved_at_rest[j]) >= _rest_allowance(motion[j]):
            continue
        else:
            # With Δ, a load could be learned where the robot is and not at its goal. Without it,
            # the innovation is the feedback itself.
            features[2, j, :] = 0.0
        planned, deviation, level = features[1, j], features[2, j], levels[j]
        # With φ constant, any share of a noisy Δ would bias θ in all other directions, unopposed.
        share = far_off if is_excited or far_off > 0.5 else 0.0
        for i in range(size):
            g[i], decay[i] = planned[i] + share * deviation[i], 1.0
            variances[i] = prior[j, i] ** 2
        find_gain(covariance[j], variances, decay, g, noise, FASTEST * response, work)
        e = _innovation(labels[delay, j], weights[delay, j], planned, deviation)
        q = _drift(level, e, response)
        moved_at_rest[j] += e * dot(gain, g)
        for d in range(delays):
            theta = weights[d, j]
            e = _innovation(labels[d, j], theta, planned, deviation)
            for i in range(size):
                limit = WEIGHT_LIMIT * prior[j, i]
                theta[i] = min(max(theta[i] + gain[i] * e, -limit), limit)
            if is_excited:
                loss = min(e**2 / (level[_RECENT] + level[_USUAL] + 1e-12), LARGEST_LOSS)
                losses[d] = loss_decay * losses[d] + loss
        if is_excited:
            loss_decay = 1.0  # once a sample
        g[:], decay[:] = 0.0, math.sqrt(1.0 - q)
        find_gain(covariance[j], variances, decay, g, noise, 1.0, work)


@inner(lean=True)
def _has_moved(motion: Array, signal: int) -> bool:
    """Return True if this signal of one command's `motion` has moved lately."""
    return motion[signal, _STILL_FOR] <= SETTLING


@inner(lean=True)
def _rest_allowance(motion: Array) -> float:
    """Return how far one command's correction may move while its measured state does not."""
    feedback = abs(motion[_REFERENCE, _VALUE] - motion[_MEASURED, _VALUE])
    if _has_moved(motion, _REFERENCE) or feedback < REST_TOLERANCE:
        return 0.0
    return min(REST_ALLOWANCE * feedback, MOST_REST_ALLOWANCE)


@inner(lean=True)
def _innovation(label: float, theta: Array, planned: Array, deviation: Array) -> float:
    """Return e. The first feature is f₀, so the first deviation is Δf₀."""
    return label - deviation[0] - dot(theta, planned) - dot(theta, deviation)


@inner(lean=True)
def _drift(level: Array, innovation: float, response: float) -> float:
    """Update the recent and the usual squared innovation, and return q for this sample."""
    level[_RECENT] += (innovation**2 - level[_RECENT]) / response
    believed = min(level[_RECENT], SURPRISE * level[_USUAL] + 1e-5)
    level[_USUAL] += (believed - level[_USUAL]) / (USUAL_MEMORY * response)
    excess = max(level[_RECENT] / (SURPRISE * level[_USUAL] + 1e-8) - 1, 0.0)
    return min(DRIFT + SURPRISE_DRIFT * excess, MOST_DRIFT) / response
