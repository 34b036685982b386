"""Fit a controller to disturbances, and certify it."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError, unknown_name
from ct_adapt.sls.certificate import HOLD_OUT, MODEL_BASED, Certificate, split_for_hold_out
from ct_adapt.sls.checks import FEWEST_EPISODES, check_assumptions, episode_rows
from ct_adapt.sls.paper import PaperCertificate, check_paper_size
from ct_adapt.sls.parametrisation import Parametrisation
from ct_adapt.sls.posterior import Posterior
from ct_adapt.sls.problem import Problem
from ct_adapt.sls.synthesis import Synthesis, shrunk_moment

METHODS = ("structured", "paper")
SET_ASIDE = 0.25  # of the data, when something has to be estimated from them
_FEWEST_TO_ESTIMATE = 8


def certify(problem: Problem, disturbances: ArrayLike, method: str = "structured") -> Posterior:
    """Return a controller with bounds on its expected cost.

    `disturbances` has one row for each independent episode: x0, w0, ..., w(T-1). If the problem
    gives no size for the noise, it is estimated from the first quarter, which is then left out.
    """
    if method not in METHODS:
        raise unknown_name("method", method, METHODS)
    problem, rows = set_aside(problem, episode_rows(problem, disturbances))
    if method == "paper":
        check_paper_size(problem, len(rows))
    check_assumptions(problem, rows)
    try:
        candidates = (_paper if method == "paper" else _structured)(problem, rows)
        bounds = {each.candidate: each.parts.total for each in candidates}
        refusals = []
        for certificate in sorted(candidates, key=lambda each: each.parts.total):
            try:
                return Posterior(certificate, rows, bounds)
            except InputError as refusal:
                refusals.append(refusal)
    except np.linalg.LinAlgError:
        raise InputError(
            "A, B, Q and R are too ill-conditioned to certify: choose units that bring their "
            "entries closer to 1"
        ) from None
    raise refusals[0]


def set_aside(problem: Problem, rows: Array, share: float = 0.0) -> tuple[Problem, Array]:
    """Return the problem with its noise sized, and the rows that went into nothing in it."""
    share = max(share, problem.leave_out, 0.0 if problem.noise.is_declared else SET_ASIDE)
    spent = math.ceil(share * len(rows))
    if len(rows) - spent < FEWEST_EPISODES:
        raise InputError(f"only {len(rows) - spent} of {len(rows)} episodes are left to certify on")
    return (settled(problem, rows[:spent]) if spent else problem), rows[spent:]


def settled(problem: Problem, spent: Array) -> Problem:
    """Return the problem for the data that remain after the rows `spent` were set aside."""
    if problem.noise.is_declared:
        return problem.replace(leave_out=0.0)
    if len(spent) < _FEWEST_TO_ESTIMATE:
        raise InputError(
            f"the size of the noise is not declared, and the {len(spent)} episodes set aside are "
            f"too few to estimate it: declare it, or give {_FEWEST_TO_ESTIMATE / SET_ASIDE:.0f} "
            "episodes or more"
        )
    return problem.replace(leave_out=0.0, noise=problem.noise.sized_by(spent))


def _structured(problem: Problem, rows: Array) -> list[Certificate]:
    controllers = Parametrisation(problem)
    synthesis = Synthesis(controllers)
    moments = {MODEL_BASED: declared_moment(problem)}
    fitted = split_for_hold_out(rows)[0]
    if np.abs(fitted).max() > 1e-100:
        moments[HOLD_OUT] = shrunk_moment(fitted)
    return [
        Certificate(problem, controllers.repeatable_gains(synthesis.fit(moment).theta), rows, name)
        for name, moment in moments.items()
    ]


def declared_moment(problem: Problem) -> Array:
    """Return the second moment that the declared noise suggests, with no look at the data."""
    noise = problem.noise
    if noise.covariance is not None:
        return noise.covariance
    per_entry = noise.largest**2 / (1 if noise.kind == "gaussian" else problem.width)
    return per_entry * np.eye(problem.width)


def _paper(problem: Problem, rows: Array) -> list[Certificate]:
    from ct_adapt.sls.paper_fit import fit_paper  # scipy.optimize is slow to import

    controllers, theta, std = fit_paper(problem, rows)
    return [PaperCertificate(problem, controllers.repeatable_gains(theta), rows, std)]
