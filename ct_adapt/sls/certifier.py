"""Fit a controller to disturbances, and certify it."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError, unknown_name
from ct_adapt.sls.certificate import HOLD_OUT, MODEL_BASED, Certificate, split_for_hold_out
from ct_adapt.sls.checks import FEWEST_EPISODES, check_assumptions, episode_rows
from ct_adapt.sls.estimates import SET_ASIDE, with_noise_size
from ct_adapt.sls.paper import PaperCertificate, check_paper_size
from ct_adapt.sls.parametrisation import Parametrisation
from ct_adapt.sls.posterior import Posterior
from ct_adapt.sls.problem import Problem
from ct_adapt.sls.synthesis import Synthesis, shrunk_moment

METHODS = ("structured", "paper")
_CLEAR_SAVING = 0.03  # of the cost: worth a looser bound
_FEWEST_TO_COMPARE = 16


def certify(problem: Problem, disturbances: ArrayLike, method: str = "structured") -> Posterior:
    """Return a controller with bounds on its expected cost.

    `disturbances` has one row for each independent episode: x0, w0, ..., w(T-1). If the problem
    gives no size for the noise, it is estimated from the first quarter, which is then left out.
    """
    if not isinstance(problem, Problem):
        raise InputError("the problem must be a Problem: read a file with Problem.load(path)")
    problem = leaving_out(problem)
    return certify_split(problem, *split_rows(problem, disturbances), method)


def leaving_out(problem: Problem, estimates_more: bool = False) -> Problem:
    """Return the problem with a `leave_out` that covers what is still to be estimated."""
    if problem.leave_out < SET_ASIDE and (estimates_more or not problem.noise.is_declared):
        return problem.replace(leave_out=SET_ASIDE)
    return problem


def split_rows(problem: Problem, disturbances: ArrayLike) -> tuple[Array, Array]:
    """Return the rows that the problem leaves out, and those to certify on."""
    rows = episode_rows(problem, disturbances)
    spent = math.ceil(problem.leave_out * len(rows))
    return rows[:spent], rows[spent:]


def certify_split(problem: Problem, spent: Array, rows: Array, method: str) -> Posterior:
    """Certify on `rows`. The rows `spent` serve for estimates and fits, and for no bound."""
    if method not in METHODS:
        raise unknown_name("method", method, METHODS)
    if len(rows) < FEWEST_EPISODES:
        raise InputError(
            f"a certificate needs {FEWEST_EPISODES} episodes or more, and {len(rows)} are left "
            f"once the first {problem.leave_out:.0%} of the data are set aside"
        )
    if method == "paper":
        check_paper_size(problem, len(rows))
    expected = _expected_moment(problem, spent)
    problem = with_noise_size(problem, spent, rows)
    check_assumptions(problem, rows)
    try:
        if method == "paper":
            return _best([_paper(problem, rows)])
        return _best(_structured(problem, expected, spent, rows))
    except np.linalg.LinAlgError:
        raise InputError(
            "A, B, Q and R are too ill-conditioned to certify: choose units that bring their "
            "entries closer to 1"
        ) from None


def _best(candidates: list[Certificate]) -> Posterior:
    """Return the candidate of least bound, or a clearly cheaper one, if it is stable repeated.

    The candidates share δ, so their bounds hold together and any rule may choose between them.
    """
    bounds = {each.candidate: each.parts.total for each in candidates}
    refusals = []
    ranked = sorted(candidates, key=lambda each: each.parts.total)
    if ranked[-1].candidate == HOLD_OUT and _is_clearly_cheaper(ranked[-1], ranked[0]):
        ranked.reverse()  # its bound is only larger for resting on half of the data
    for certificate in ranked:
        try:
            return Posterior(certificate, bounds)
        except InputError as refusal:
            refusals.append(refusal)
    raise refusals[0]


def _is_clearly_cheaper(learned: Certificate, other: Certificate) -> bool:
    """Compare the two worst-case costs on the rows that neither controller has seen."""
    ours, theirs = (
        each.loss.each(learned.rows)[:, 0] + each.parts.shift + each.parts.model_error
        for each in (learned, other)
    )
    savings = theirs - ours
    sure_saving = savings.mean() - 3 * savings.std() / math.sqrt(len(savings))
    return len(savings) >= _FEWEST_TO_COMPARE and sure_saving > _CLEAR_SAVING * theirs.mean()


def _structured(problem: Problem, expected: Array, spent: Array, rows: Array) -> list[Certificate]:
    controllers = Parametrisation(problem)
    synthesis = Synthesis(controllers)
    moments = {MODEL_BASED: expected}
    fitted = np.vstack([spent, split_for_hold_out(rows)[0]])
    if np.abs(fitted).max() > 1e-100:
        moments[HOLD_OUT] = shrunk_moment(fitted)
    return [
        Certificate(problem, controllers.repeatable_gains(synthesis.fit(moment).theta), rows, name)
        for name, moment in moments.items()
    ]


def _expected_moment(problem: Problem, spent: Array) -> Array:
    """Return the second moment that the noise suggests, with no look at the rows to certify on."""
    noise = problem.noise
    if noise.covariance is not None:
        return noise.covariance
    if noise.size is None:
        per_entry = max(float(np.vdot(spent, spent)) / max(spent.size, 1), 1e-24)
    else:
        per_entry = noise.size**2 / (1 if noise.kind == "gaussian" else problem.width)
    return per_entry * np.eye(problem.width)


def _paper(problem: Problem, rows: Array) -> Certificate:
    from ct_adapt.sls.paper_fit import fit_paper  # scipy.optimize is slow to import

    controllers, theta, std = fit_paper(problem, rows)
    return PaperCertificate(problem, controllers.repeatable_gains(theta), rows, std)
