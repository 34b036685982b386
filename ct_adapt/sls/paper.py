"""The PAC-Bayes bound of Herceg and Antunes, for an isotropic Gaussian posterior N(μ, s²I).

Their coordinates are an orthonormal basis of the achievable causal responses, about the least-norm
one. That is `Parametrisation` under unit weights. The prior is N(0, I).

That prior favours gains near 1 in the signals' units, so on an arm in N·m and rad the posterior is
far too soft. With `about_lqr` the basis is orthonormal for the cost, and the prior's mean is LQR.
"""

import math
from functools import cached_property

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.sls.certificate import PAC_BAYES, Certificate, Parts
from ct_adapt.sls.concentration import RADIUS_TOLERANCE, Loss
from ct_adapt.sls.linalg import operator_norm
from ct_adapt.sls.noise import Noise
from ct_adapt.sls.parametrisation import Parametrisation
from ct_adapt.sls.problem import Problem
from ct_adapt.sls.responses import Gains, respond

MAX_WIDTH = 256
MAX_EPISODES = 2**14
_SAMPLING_SHARE = 0.1  # of δ, for the three expectations over the posterior that are sampled
_FRESH_SEED = 1  # the fit never draws from this stream, which is the same in every NumPy


def check_paper_size(problem: Problem, episodes: int) -> None:
    """Refuse what the paper's method would take many minutes over."""
    width = max(problem.width, problem.horizon * problem.command_size)
    if width > MAX_WIDTH or episodes > MAX_EPISODES:
        raise InputError(
            f"the paper's method is limited to {MAX_WIDTH} for (horizon + 1) × states and for "
            f"horizon × commands, and to {MAX_EPISODES:,} episodes, not {width:,} and "
            f"{episodes:,}: use the default method"
        )


def unit_weights(problem: Problem) -> Problem:
    """Return the problem whose cost matrix is the unweighted response Φ."""
    return problem.replace(Q=1.0, R=1.0, terminal=None)


def divergence(distance_squared: float, std: float, dimension: int) -> float:
    """Return KL(N(μ, std²I) ‖ N(0, I)), given ‖μ‖²."""
    return (distance_squared + dimension * (std**2 - 1 - 2 * math.log(std))) / 2


def complexity_factor(kl: float, count: int, delta: float) -> float:
    """Return the complexity term over √E σ²: √(2(KL + ln(n/δ))/(n − 1))."""
    return math.sqrt(2 * (kl + math.log(count / delta)) / (count - 1))


def proxy_share(noise: Noise) -> float:
    """Return σ over the loss's spread: half for bounded noise, by Hoeffding's lemma."""
    return RADIUS_TOLERANCE / 2 if noise.kind == "bounded" else 1.0


class PaperCertificate(Certificate):
    """The bound of the posterior about `gains`. The loss is convex, so its mean inherits it."""

    def __init__(
        self, problem: Problem, gains: Gains, rows: Array, std: float, about_lqr: bool = False
    ) -> None:
        check_paper_size(problem, len(rows))
        super().__init__(problem, gains, rows, PAC_BAYES)
        self.std, self.about_lqr = std, about_lqr
        unit = problem if about_lqr else unit_weights(problem)
        self._controllers = Parametrisation(problem, unit)
        offset = respond(unit, gains).cost - respond(unit, self._controllers.gains()).cost
        self.dimension = int(self._controllers.causal.sum())
        self.kl = divergence(float(np.sum(problem.row_columns(offset) ** 2)), std, self.dimension)

    @cached_property
    def parts(self) -> Parts:
        """The paper's equation (25), on fresh samples and with a margin for sampling them."""
        problem, noise, count = self.problem, self.problem.noise, len(self.rows)
        added, delta = self.model_shift(self.amplification, self.delta)
        risks, norms, spreads = self._sample().T
        # Each is a Lipschitz function of the Gaussian θ, so its sample mean concentrates.
        reach = self.std * operator_norm(self._controllers.directions)
        error = reach * math.sqrt(2 * math.log(3 / (_SAMPLING_SHARE * delta)) / len(risks))
        risk = risks.mean() + error * operator_norm(self.rows) / math.sqrt(count)
        # E σ² is (E σ)² plus a variance, which Poincaré's inequality bounds.
        spread = math.hypot(spreads.mean() + error * noise.largest, reach * noise.largest)
        factor = complexity_factor(self.kl, count, (1 - _SAMPLING_SHARE) * delta)
        return Parts(
            float(risk),
            proxy_share(noise) * spread * factor,
            problem.rho * float(norms.mean() + error),
            added * self.loss.lipschitz,
        )

    def _sample(self) -> Array:
        """Return the empirical risk, ‖M‖ and the spread of controllers drawn from the posterior."""
        controllers, draws = self._controllers, np.random.RandomState(_FRESH_SEED)
        results = []
        for _ in range(2048 if self.problem.width <= 32 else 256):
            theta = draws.standard_normal(controllers.causal.shape) * controllers.causal
            loss = Loss(self.loss.terms[0] + self.std * controllers.directions @ theta)
            results.append((loss.mean(self.rows), loss.lipschitz, loss.spread(self.problem.noise)))
        return np.array(results)
