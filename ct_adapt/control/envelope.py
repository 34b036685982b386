"""How far and how fast a robot may be asked to move, where its own limits do not say.

Most defaults come from K, the LQR gain of the problem: a change of δ in state i moves command j
by |Kⱼᵢ|·δ, which can be compared with that command's range. So they hold in any unit. With
outputs, K is the gain on an error that has lasted, and a state here is an output.
"""

import math

import numpy as np
from scipy.linalg import null_space

from ct_adapt.arrays import Array
from ct_adapt.robot import Joints, PlanarBase
from ct_adapt.settings import one_or_each
from ct_adapt.sls.linalg import stationary_cost
from ct_adapt.sls.linear import regulator, response_samples
from ct_adapt.sls.outputs import at_rest
from ct_adapt.sls.posterior import Posterior
from ct_adapt.sls.problem import Problem

# `python -m benchmarks.mishaps` measures what these give.
HARMLESS_SHARE = 0.1  # of half a command's range
LONGEST_EASE = 100.0  # samples in which a harmless step is taken, however slow the loop
JOINT_EASE_SPEED = 1.0  # rad/s or m/s
POSITION_ERROR_LIMIT, VELOCITY_ERROR_LIMIT = 0.4, 3.0  # rad and rad/s, or m and m/s
BLIND_ERROR_LIMIT = 0.3  # without velocities, which give a runaway away sooner
NOISE_MARGIN = 6.0  # standard deviations of a state's disturbance
BASE_EASE_TIME = 0.5  # s from rest to the top speed
AT_ONCE = 1e-9  # periods
BASE_ERROR_LIMIT = 0.75  # of the top speed
SERVO_STEP, SERVO_JUMP = 0.1, 0.02  # rad or m: a harmless step, and one that is no outlier
SERVO_EASE_TIME, SERVO_SPEED = 0.1, 10.0  # s, and rad/s or m/s that no joint exceeds
CERTIFIED_ERRORS = 3.0  # the default error limit of a linear plant allows this many


class Envelope:
    """Each array has one value for each state, in its unit, and is infinite where nothing binds.

    gain (nu, nx): K. response: the time constant τ of the slowest mode under it, in samples.
    certified_cost, usual_cost: √(eᵀQe) of one sample, by the bound and on the certified data.
    harmless_step: a change in the reference that may reach the feedback at once.
    ease_rate, ease_time: a larger one is spread out at this rate, reached in this many seconds.
    error_limit: the loop stops beyond it.
    usual_step: a change in the measured state that is never an outlier.
    """

    ease_rate: Array
    error_limit: Array

    def __init__(
        self, posterior: Posterior | None, problem: Problem, ease_speed: tuple[float, ...] = ()
    ) -> None:
        self._problem, robot = problem, problem.robot
        noise = self._from_certificate(posterior) if posterior else self._from_limits()
        if isinstance(robot, Joints):
            joints = robot.positions
            self.ease_rate[joints] = np.minimum(self.ease_rate[joints], JOINT_EASE_SPEED)
            speeds = robot.velocities
            self.error_limit[joints] = POSITION_ERROR_LIMIT if len(speeds) else BLIND_ERROR_LIMIT
            self.error_limit[speeds] = np.maximum(VELOCITY_ERROR_LIMIT, noise[speeds])
        elif isinstance(robot, PlanarBase):
            top_speed = np.maximum(robot.state_max, -robot.state_min)
            self.ease_rate = top_speed / BASE_EASE_TIME
            self.ease_time = problem.dt * (1.0 if posterior else AT_ONCE)
            self.ease_rate = np.where(np.isfinite(robot.top_rate), robot.top_rate, self.ease_rate)
            self.error_limit = BASE_ERROR_LIMIT * np.maximum(robot.highest, -robot.lowest)
        if ease_speed:
            self.ease_rate = np.array(one_or_each("ease_speed", ease_speed, robot.state_size))
        if robot.settings.error_limit:
            self.error_limit = robot.vector("error_limit", robot.state_size, math.inf)

    def _from_certificate(self, posterior: Posterior) -> Array:
        """Set the defaults that follow from the linear model, and return the states' noise."""
        problem, robot = self._problem, self._problem.robot
        size, whole_gain = robot.state_size, regulator(problem)
        resting = at_rest(problem.order, size, robot.command_size)
        self.gain = whole_gain @ resting
        self.response = response_samples(problem, whole_gain)
        self.certified_cost = posterior.running_bound / math.sqrt(problem.horizon)
        self.usual_cost = posterior.running_parts.empirical / math.sqrt(problem.horizon)
        with np.errstate(divide="ignore"):
            half_range = (robot.highest - robot.lowest)[:, None] / 2
            saturating_error = (half_range / np.abs(self.gain)).min(axis=0)
            sudden_error = (half_range / _peak_gain(problem, whole_gain)).min(axis=0)
            certified_error = self.certified_cost / np.sqrt(np.diag(problem.Q)[:size])
        disturbances = posterior.disturbances.reshape(-1, problem.horizon + 1, problem.state_size)
        noise = NOISE_MARGIN * disturbances[:, 1:, :size].std(axis=(0, 1))
        # What a swing across the commands' range does to each state, in one sample and the next.
        commanded = np.abs(problem.B) @ np.nan_to_num(2 * half_range[:, 0], posinf=0.0)
        commanded = (commanded + np.abs(problem.A - np.eye(len(commanded))) @ commanded)[:size]
        self.harmless_step = HARMLESS_SHARE * np.minimum(saturating_error, sudden_error)
        self.ease_time = min(self.response, LONGEST_EASE) * problem.dt
        self.ease_rate = HARMLESS_SHARE * saturating_error / self.ease_time
        self.error_limit = np.maximum.reduce(
            [saturating_error, CERTIFIED_ERRORS * certified_error, commanded]
        )
        smallest = np.minimum(self.harmless_step, certified_error)
        self.usual_step = np.clip(np.max([smallest, noise, commanded], axis=0), 1e-12, 1e12)
        self._to_equilibrium = _equilibrium_projection(problem, resting)
        return noise

    def _from_limits(self) -> Array:
        """Set the defaults of a robot that closes its own loop, and whose noise is not known."""
        dt, robot = self._problem.dt, self._problem.robot
        ones = np.ones(robot.state_size)
        self.gain, self.response = (
            np.zeros((robot.state_size, robot.state_size)),
            SERVO_EASE_TIME / dt,
        )
        self.harmless_step, self.ease_time = SERVO_STEP * ones, max(SERVO_EASE_TIME, dt)
        self.ease_rate, self.error_limit = math.inf * ones, math.inf * ones
        self.usual_step = np.minimum(robot.top_rate, SERVO_SPEED) * dt + SERVO_JUMP
        self.certified_cost = self.usual_cost = SERVO_STEP
        if isinstance(robot, PlanarBase):
            top_speed = np.nan_to_num(np.maximum(robot.highest, -robot.lowest), posinf=1.0)
            self.usual_step = top_speed * (dt / BASE_EASE_TIME + HARMLESS_SHARE)
            self.certified_cost = self.usual_cost = HARMLESS_SHARE * float(
                np.hypot.reduce(top_speed)
            )
        return 0 * ones

    def nearest_equilibrium(self, state: Array, goal: Array) -> Array:
        """Return the state (nx,) nearest to this one that a constant command can hold.

        A reference starts there, and not at the measured state, which may be a falling pole's.
        """
        robot = self._problem.robot
        if isinstance(robot, PlanarBase):
            return state.copy()
        if isinstance(robot, Joints):
            return self.at_rest(state, goal)
        return goal + self._to_equilibrium @ robot.difference(state, goal)

    def at_rest(self, state: Array, goal: Array) -> Array:
        """Return the state (nx,) in which the robot stays where it is."""
        robot = self._problem.robot
        if not isinstance(robot, Joints | PlanarBase):
            return self.nearest_equilibrium(state, goal)
        resting = state.copy()
        resting[robot.velocities] = 0.0
        return resting


def _peak_gain(problem: Problem, gain: Array) -> Array:
    """Return the largest |u| (nu, ny) for a unit step in each error, while the step is remembered.

    A gain on past outputs takes a step for a high speed, and kicks.
    """
    size = problem.measured_size
    state, peak = np.eye(problem.state_size, size), np.zeros((problem.command_size, size))
    for k in range(problem.order):
        command = -gain @ state
        peak = np.maximum(peak, np.abs(command))
        state = problem.A @ state + problem.B @ command
        state[:size] += np.eye(size) - problem.A[:size] @ _stepped(problem, k + 1)
    return peak


def _stepped(problem: Problem, samples: int) -> Array:
    """Return the state (nx, ny) in which each output has been 1 for this many samples."""
    resting = at_rest(samples, problem.measured_size, problem.command_size)
    return np.pad(resting, ((0, problem.state_size - len(resting)), (0, 0)))


def _equilibrium_projection(problem: Problem, resting: Array) -> Array:
    """Return the projection onto {x: x = Ax + Bu}, in the metric of LQR's cost to go."""
    balance = np.hstack([problem.steady_change, problem.steady_effect])
    basis = null_space(balance)[: problem.measured_size]
    cost = resting.T @ stationary_cost(problem.A, problem.B, problem.Q, problem.R) @ resting
    return basis @ np.linalg.pinv(basis.T @ cost @ basis) @ basis.T @ cost
