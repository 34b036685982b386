"""The inverse model: the command that a motion needs, and the features that correct it."""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from ct_adapt.adaptation.basis import apply_basis, principal_components
from ct_adapt.adaptation.ranges import TrainingRange, is_within, training_range
from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.jit import jit
from ct_adapt.network.kernels import Layout, forward
from ct_adapt.network.model import Network
from ct_adapt.sls.linear import actuated_states, regulator, response_samples
from ct_adapt.sls.problem import Problem

# Set with `ct-adapt trial`, on the pendulum and the arm. The first three define the features, and
# so the meaning of the weights that a model has saved.
MAX_HIDDEN_FEATURES = 24
FRICTION_WIDTHS = (0.1, 0.4)  # of tanh(v/width), in standard deviations of the training speed
_WHITENING_FLOOR = 0.05  # of the largest spread, below which a component is no longer magnified
RANGE_MARGIN = 0.25  # of the training range, past which the network's inputs are clipped
# Prior standard deviation of each kind of feature's weight. Commands are in standard deviations.
_PRIOR = {"gain": 0.5, "mode": 3.0, "bias": 0.05, "linear": 0.01, "hidden": 0.005}
_FRICTION_PRIOR = (0.1, 0.03, 0.03)
_OTHER_JOINTS = 0.03  # on the prior of friction, where the speed is another command's
_MODEST_FAULT = 0.5  # standard deviations of the command
_DISAGREEMENT = 8.0  # largest factor between the inertia in the model and that in B


class TrackingModel(ABC):
    """The command that a motion needs, for the robot of a problem.

    gain (nu, nx): LQR's. response: the time constant τ of the slowest mode under it, in samples.
    """

    scale: Array  # (nu,), the usual size of each command
    peak: Array  # (nu,), the largest that the model expects
    state_range: Array  # (2, nx), within which it is valid
    top_speed: Array  # (nu,), likewise
    prior: Array  # the standard deviations of the weights θ that correct it
    fingerprint: str  # the same for two models that give θ the same meaning

    def __init__(self, network: Network, problem: Problem) -> None:
        self.network, self.dt, self.delay = network, problem.dt, problem.delay
        self.problem, (self.states, self.commands) = problem, problem.B.shape
        self.gain = regulator(problem)
        self.response = response_samples(problem, self.gain)

    @abstractmethod
    def evaluate(self, state: Array, following: Array) -> tuple[Array, Array]:
        """Return f₀ (nu,) and the features φ, in the commands' units, for one sample's motion."""

    def with_units(self, state: Array, following: Array) -> tuple[Array, Array]:
        """Return f₀, and the network's units as `Network.units` gives them, for that motion."""
        raise InputError("the law sta needs a model with a network")

    def along(self, reference: Callable[[float], Array], t: float) -> tuple[Array, Array]:
        """Return f₀ and φ for the sample of the reference that begins at t seconds."""
        return self.evaluate(reference(t), reference(t + self.dt))

    @abstractmethod
    def covers(self, state: Array) -> bool:
        """Return True if a state (nx,) is within the range in which the model is valid."""


class InverseModel(TrackingModel):
    """u ≈ f₀(z) + θ·φ(z), for the motion z = [x; (x⁺ − x)[actuated]/dt].

    The network's first nu outputs are f₀. Each further nu are a mode: a way in which the command
    varied between the training runs. For command j, φ holds f₀ and the modes of j, a constant, z,
    the main components of the last hidden layer, and shapes of friction in each actuated state.
    """

    def __init__(self, network: Network, problem: Problem) -> None:
        super().__init__(network, problem)
        self._actuated = np.array(actuated_states(problem.B))
        motions = _training_motions(network, problem)

        units, width, outputs = network.units(motions), network.sizes[0], network.sizes[-1]
        frozen = units[:, -outputs:][:, : self.commands]
        _check_agreement(motions, frozen, problem.B[self._actuated] / self.dt)
        self.scale = _spread(frozen)  # (nu,), of the commands
        self.peak = np.abs(frozen).max(axis=0)
        # The cost xᵀQx of an error that the feedback holds against a modest fault in the model.
        errors = np.linalg.pinv(self.gain) * (_MODEST_FAULT * self.scale)
        self.harmless_cost = float(np.trace(errors.T @ problem.Q @ errors))
        self._weight = problem.Q
        self._range = training_range(motions, width, RANGE_MARGIN, with_axes=False)
        self.state_range = np.array([self._range.low, self._range.high])[:, : self.states]
        self.top_speed = np.maximum(-self._range.low, self._range.high)[self._actuated]
        self._widths = np.outer(_spread(motions)[self._actuated], FRICTION_WIDTHS)

        self._shared = _shared_basis(network, units)
        self.prior = self._prior(outputs // self.commands - 1, width, len(self._shared) - width)
        self.friction_features = len(_FRICTION_PRIOR) * self.commands  # they come last

        self._packed, self._units = network.packed(), np.zeros(units.shape[1])
        identity = (self._packed[1], motions, self._actuated, np.array(self.dt))
        self.fingerprint = hashlib.sha256(b"".join(p.tobytes() for p in identity)).hexdigest()[:12]
        self.evaluate(np.zeros(self.states), np.zeros(self.states))  # compiles, or loads

    def evaluate(self, state: Array, following: Array) -> tuple[Array, Array]:
        """Return f₀ (nu,) and φ (nu, features), in the commands' units, for one sample's motion."""
        frozen, features = np.empty(self.commands), np.empty(self.prior.shape)
        motion = (state, following, self._actuated, self.dt, self._range, self._units)
        self.was_too_fast = _place_motion(*motion)
        _evaluate(*self._packed, self._units, self._shared, self.scale, frozen, features)
        _friction(state, following, self._actuated, self._widths, self.scale, features)
        return frozen, features

    def with_units(self, state: Array, following: Array) -> tuple[Array, Array]:
        """Return f₀ and the network's units, which the next call overwrites."""
        return self.evaluate(state, following)[0], self._units

    def share_of_harmless(self, error: Array) -> float:
        """Return the cost of an error (nx,), over `harmless_cost`."""
        return float(error @ self._weight @ error) / self.harmless_cost

    def covers(self, state: Array) -> bool:
        """Return True if a state (nx,) is within the range beyond which the inputs are clipped."""
        return all(is_within(self._range, i, value) for i, value in enumerate(state))

    def _prior(self, modes: int, linear: int, hidden: int) -> Array:
        counts = {"gain": 1, "mode": modes, "bias": 1, "linear": linear, "hidden": hidden}
        smooth = np.repeat([_PRIOR[kind] for kind in counts], list(counts.values()))
        friction = np.kron(np.maximum(np.eye(self.commands), _OTHER_JOINTS), _FRICTION_PRIOR)
        return np.hstack([np.tile(smooth, (self.commands, 1)), friction])


def _training_motions(network: Network, problem: Problem) -> Array:
    """Return the network's training inputs, once it is known to be an inverse model."""
    states, commands = problem.B.shape
    if network.sizes[0] != states + commands or network.features.width != network.features.size:
        raise InputError(
            f"tracking needs a model of {states + commands} plain inputs (the {states} states, "
            f"then the rates of the {commands} actuated ones), not {', '.join(network.inputs)}"
        )
    if network.sizes[-1] % commands:
        raise InputError(f"the model has {network.sizes[-1]} outputs, for {commands} commands")
    kinds = [robot.settings.robot_type for robot in (network.robot, problem.robot) if robot]
    if len(set(filter(None, kinds))) > 1:
        raise InputError(f"the model is of {kinds[0]}, and the posterior of {kinds[1]}")
    if network.training_inputs is None:
        raise InputError("tracking needs a model that holds a sample of its training inputs")
    return network.training_inputs


def _check_agreement(motions: Array, commands: Array, push: Array) -> None:
    """Refuse a model whose command for an acceleration would, by B, cause a very different one."""
    slopes = np.linalg.lstsq(motions - motions.mean(axis=0), commands, rcond=None)[0]
    ratios = np.linalg.eigvals(push @ slopes[-len(push) :].T)
    worst = ratios[np.abs(np.log(ratios + 1e-12j)).argmax()]
    if abs(np.log(worst + 1e-12j)) > math.log(_DISAGREEMENT):
        raise InputError(
            f"the model and the posterior do not describe one robot: by B, the model's commands "
            f"cause {worst.real:.2g} times the acceleration asked for. Check the order of its "
            "inputs and outputs"
        )


def _spread(columns: Array) -> Array:
    spread = columns.std(axis=0)
    return np.where(spread > 1e-9, spread, 1.0)


def _shared_basis(network: Network, units: Array) -> Array:
    """Return the map from the units to the features that all commands share.

    They are z in standard deviations, and the last hidden layer's main components, half whitened.
    """
    width = network.sizes[0]
    basis = np.zeros((width, units.shape[1] + 1))
    basis[:, :width] = np.diag(1 / _spread(units[:, :width]))
    basis[:, -1] = -basis[:, :-1] @ units.mean(axis=0)
    if len(network.sizes) < 3:
        return basis
    layer = slice(sum(network.sizes[:-2]), sum(network.sizes[:-1]))
    components, spreads = principal_components(units[:, layer], MAX_HIDDEN_FEATURES)
    components /= spreads[:, None] + _WHITENING_FLOOR * spreads[0] + 1e-12
    hidden = np.zeros((len(components), basis.shape[1]))
    hidden[:, layer], hidden[:, -1] = components[:, :-1], components[:, -1]
    return np.vstack([basis, hidden])


@jit(lean=True)
def _place_motion(
    state: Array, following: Array, actuated: Layout, dt: float, known: TrainingRange, units: Array
) -> bool:
    """Put z, clipped, at the start of `units`. Return True if that changed a speed or its rate."""
    is_too_fast = False
    for i in range(state.size):
        units[i] = state[i]
    for j, i in enumerate(actuated):
        units[state.size + j] = (following[i] - state[i]) / dt
        for place in (i, state.size + j):
            is_too_fast |= not is_within(known, place, units[place])
    for i in range(known.low.size):
        units[i] = min(max(units[i], known.low[i]), known.high[i])
    return is_too_fast


@jit(lean=True)
def _evaluate(
    layout: Layout,
    parameters: Array,
    units: Array,
    shared: Array,
    scale: Array,
    frozen: Array,
    features: Array,
) -> None:
    """Run the network on z, and fill f₀ and all features but those of friction."""
    forward(layout, parameters, units)
    commands, outputs = frozen.size, layout[-1, 1]
    heads = outputs // commands
    for j in range(commands):
        for head in range(heads):
            features[j, head] = units[units.size - outputs + head * commands + j]
        frozen[j] = features[j, 0]
        features[j, heads] = scale[j]
    apply_basis(shared, units, features[0, heads + 1 :])
    for i in range(heads + 1, heads + 1 + len(shared)):
        value = features[0, i]
        for j in range(commands):
            features[j, i] = scale[j] * value


@jit(lean=True)
def _friction(
    state: Array, following: Array, actuated: Layout, widths: Array, scale: Array, features: Array
) -> None:
    """Fill the last features: the mean of sign(v) over the sample, and each tanh(v/width)."""
    shapes = 1 + widths.shape[1]
    for joint, i in enumerate(actuated):
        start = features.shape[1] - (actuated.size - joint) * shapes
        total, path = state[i] + following[i], abs(state[i]) + abs(following[i])
        for j in range(scale.size):
            features[j, start] = scale[j] * total / (path + 1e-3 * widths[joint, 0])
            for shape in range(1, shapes):
                rounded = math.tanh(0.5 * total / widths[joint, shape - 1])
                features[j, start + shape] = scale[j] * rounded
