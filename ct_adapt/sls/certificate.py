"""The bounds of one controller, computed from the problem, its gains and the data alone."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.sls.concentration import Loss, covered_cap, margin, norm_bound, uniform_margin
from ct_adapt.sls.linalg import operator_norm, spectral_radius, square_root, stationary_cost
from ct_adapt.sls.problem import Problem
from ct_adapt.sls.promised_signals import loads
from ct_adapt.sls.responses import Gains, respond

STEADY, MODEL_BASED, HOLD_OUT, PAC_BAYES = "steady", "model-based", "hold-out", "pac-bayes"
SLOWEST_DECAY = 1 - 1e-9  # a spectral radius above this may be 1, rounded
SIZE_SHARE = 0.1  # of δ, for a Gaussian noise size that was estimated from data
_EXACT_ECHOES = 16
_CAP_OVER_MEAN = 10.0
_NORM_SHARE = 0.2  # of δ, for the bound on E‖w‖ that a model error needs


class Parts(NamedTuple):
    """The terms of a bound, in units of the cost."""

    empirical: float  # the mean over the data
    confidence: float  # for having only so many episodes
    shift: float  # ρ times the Lipschitz constant, and what a stated load or scale adds
    model_error: float

    @property
    def total(self) -> float:
        """The bound."""
        return float(sum(self))


def split_for_hold_out(rows: Array) -> tuple[Array, Array]:
    """Return the rows that the hold-out candidate is fitted on, and those it is bounded on."""
    return rows[: len(rows) // 2], rows[len(rows) // 2 :]


def _load_map(problem: Problem) -> Array:
    """Return G, such that a load within its limits adds G·d to one episode's w, with ‖d‖ ≤ 1."""
    taps, horizon = problem.load_taps * loads(problem), problem.horizon
    span = horizon + len(taps) - 1
    pushes = sum(np.kron(np.eye(horizon, span, len(taps) - 1 - j), g) for j, g in enumerate(taps))
    return np.asarray(pushes * math.sqrt(span * np.count_nonzero(loads(problem))))


class Certificate:
    """Bounds on the expected cost of `gains`, which came about as `candidate` says.

    `disturbances` are all the data, and `rows` those of them that the bounds may use.
    """

    def __init__(self, problem: Problem, gains: Gains, rows: Array, candidate: str) -> None:
        self.problem, self.gains, self.candidate = problem, gains, candidate
        if problem.promise.load_time and candidate != STEADY:
            raise InputError("load_time needs the method steady")
        self.disturbances = rows
        is_bounded_by_chance = problem.noise.kind == "gaussian" and "noise" in problem.estimated
        self.delta = problem.delta * (1 - SIZE_SHARE) if is_bounded_by_chance else problem.delta
        is_guessed = "noise" in problem.estimated and not is_bounded_by_chance
        self.is_capped = is_guessed and candidate != PAC_BAYES  # see `cap`
        self.rows = split_for_hold_out(rows)[1] if candidate == HOLD_OUT else rows
        with np.errstate(all="ignore"):
            self.responses = respond(problem, gains)
        if not all(np.abs(response).max() < 1e60 for response in self.responses):
            raise InputError("the closed loop overflows within one episode")
        self._start = len(self.responses.end)
        self.loss = Loss(problem.row_columns(self.responses.cost))
        self.spectral_radius = spectral_radius(self.responses.end[:, : self._start])

    @cached_property
    def parts(self) -> Parts:
        """The bound for one episode that starts from the row's x0, with no command pending."""
        return self._parts(self.loss, self.amplification, self.delta)

    @cached_property
    def amplification(self) -> float:
        """The most that the model error adds to one episode's disturbances, relative to them.

        The error feeds ŵ back into itself with gain κ and a lag of a sample: κ + κ² + ... + κᵀ.
        """
        error, columns = self.problem.model_error, self.problem.row_columns
        if not error:
            return 0.0
        gain = error.A * operator_norm(columns(self.responses.states))
        gain += error.B * operator_norm(columns(self.responses.acting))
        total = 0.0
        for _ in range(self.problem.horizon):
            total = gain * (1 + total)
        return total

    @cached_property
    def running_loss(self) -> Loss:
        """A loss of one episode's w, whose mean bounds the mean cost of episodes back to back."""
        return self._with_echoes(self.responses.cost)

    def running_parts(self, delta: float) -> Parts:
        """Return the bound for episodes back to back, which is wrong with probability `delta`."""
        parts = self._parts(self.running_loss, self.running_amplification, delta)
        if not self.covers_stated_shift:
            return parts
        # The loss is a sum of norms, so f(Γw + Gd) ≤ Γ·f(w) + f(Gd), and likewise for ‖w‖.
        growth, pushes = self.problem.promise.disturbance_scale - 1, _load_map(self.problem)
        loaded = Loss(*(term @ pushes for term in self.running_loss.terms)).lipschitz
        amplified = self.running_amplification * self.running_loss.lipschitz * operator_norm(pushes)
        return parts._replace(
            shift=parts.shift + growth * (parts.empirical + parts.confidence) + loaded,
            model_error=(1 + growth) * parts.model_error + amplified,
        )

    @property
    def covers_stated_shift(self) -> bool:
        """Whether `running_parts` allow for a `load` or a `disturbance_scale`, as promises do."""
        asked = self.problem.promise
        return self.candidate != PAC_BAYES and (any(asked.load) or asked.disturbance_scale > 1)

    @cached_property
    def running_amplification(self) -> float:
        """What `amplification` is for the long run: κ/(1 − κ), if the small-gain test passes."""
        error = self.problem.model_error
        if not error:
            return 0.0
        gain = error.A * self._with_echoes(self.responses.states).lipschitz
        gain += error.B * self._with_echoes(self.responses.acting).lipschitz
        if gain >= SLOWEST_DECAY:
            raise InputError(
                f"the controller may be unstable when repeated on a plant within model_error: the "
                f"loop gain of that error is {gain:.3g}, and must be under 1. Fit A and B more "
                "closely, on a longer or livelier recording, or change Q, R and rho: the gain is "
                "least for a controller that settles quickly with small commands"
            )
        return gain / (1 - gain)

    def _with_echoes(self, response: Array) -> Loss:
        """Return ‖Y_w·w‖ + Σᵢ‖Y_0·FⁱH·w‖: what w adds to ‖Y‖ in its own episode and all later.

        The endless tail is one more norm, by Cauchy-Schwarz: (Σaᵢ)² ≤ Σβ⁻ⁱaᵢ²/(1 − β).
        """
        if self.spectral_radius >= SLOWEST_DECAY:
            raise InputError(
                "the controller is unstable when its episodes are repeated: the state grows by a "
                f"factor of {self.spectral_radius:.4g} in each"
            )
        start, own = np.hsplit(response, [self._start])
        repeat, echo = np.hsplit(self.responses.end, [self._start])
        gram, decay = start.T @ start, max(self.spectral_radius, 0.5)
        root, terms = square_root(gram), [own]
        for _ in range(_EXACT_ECHOES):
            terms.append(root @ echo)
            echo = repeat @ echo
        no_input = np.zeros((self._start, 1))
        tail = stationary_cost(repeat / math.sqrt(decay), no_input, gram, np.eye(1))
        return Loss(*terms, square_root(tail / (1 - decay)) @ echo)

    def model_shift(self, amplification: float, delta: float) -> tuple[float, float]:
        """Return what the model error adds to ρ, and how much of `delta` is then left."""
        if not self.problem.model_error:
            return 0.0, delta
        norm = norm_bound(self.problem.noise, self.rows, delta * _NORM_SHARE)
        return amplification * (norm + self.problem.rho), delta * (1 - _NORM_SHARE)

    def cap(self, parts: Parts, delta: float) -> float:
        """Return the level at which one episode's cost is capped in a bound; often infinity.

        No data can show that a rare, huge disturbance never comes. So where the noise's size was
        taken from data, the margin only covers the mean of min(cost, cap).
        """
        if not self.is_capped:
            return math.inf
        return covered_cap(parts.confidence, len(self.rows), self.model_shift(0.0, delta / 2)[1])

    def _parts(self, loss: Loss, amplification: float, delta: float) -> Parts:
        noise, values = self.problem.noise, loss.values(self.rows)
        mean = float(values.mean())
        is_paper = self.candidate == PAC_BAYES  # else the better of two, which share δ
        added, delta = self.model_shift(amplification, delta if is_paper else delta / 2)
        if is_paper:
            confidence = uniform_margin(noise, loss, self.rows, mean, delta)
        elif self.is_capped and self.candidate == STEADY:  # a cap that no state's unit changes
            cap = max(_CAP_OVER_MEAN * mean, float(values.max()))
            confidence = cap / covered_cap(1.0, len(self.rows), delta)
        else:
            confidence = margin(noise, mean, loss.spread(noise), len(self.rows), delta)
        return Parts(mean, confidence, self.problem.rho * loss.lipschitz, added * loss.lipschitz)
