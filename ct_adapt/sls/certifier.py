"""Fit a controller to disturbances, and certify it."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ct_adapt.arrays import Array, finite_array
from ct_adapt.errors import InputError, unknown_name
from ct_adapt.sls.certificate import HOLD_OUT, MODEL_BASED, STEADY, Certificate, split_for_hold_out
from ct_adapt.sls.checks import (
    FEWEST_EPISODES,
    MAX_VALUES,
    check_assumptions,
    episode_rows,
)
from ct_adapt.sls.design import steady_gains, with_weights_for_limits
from ct_adapt.sls.estimates import SET_ASIDE, with_noise_size
from ct_adapt.sls.paper import PaperCertificate, check_paper_size
from ct_adapt.sls.parametrisation import Parametrisation
from ct_adapt.sls.posterior import EPISODES, Posterior, PromiseData
from ct_adapt.sls.problem import Problem
from ct_adapt.sls.promised_signals import limits, loads
from ct_adapt.sls.promises import Evidence
from ct_adapt.sls.recorded import Segment, split_recording, split_segments, with_history
from ct_adapt.sls.synthesis import Synthesis, shrunk_moment

METHODS = ("steady", "structured", "paper", "paper_lqr")
_CLEAR_SAVING = 0.03  # of the cost: worth a looser bound
_FEWEST_TO_COMPARE = 16


def certify(problem: Problem, disturbances: ArrayLike, method: str | None = None) -> Posterior:
    """Return a controller, with promises for its signals and bounds on its expected cost.

    `disturbances` has one row for each independent episode: x0, w0, ..., w(T-1). If the problem
    gives limits, or no size for the noise, the first quarter serves for those and is left out.
    The default method, "steady", gives one gain for continuous running. "structured" gives the
    least bound for one episode, and "paper" the PAC-Bayes fit.
    """
    problem = leaving_out(_checked(problem))
    return certify_split(problem, *split_rows(problem, disturbances), method)


def certify_recording(problem: Problem, states: ArrayLike, commands: ArrayLike) -> Posterior:
    """Certify the steady controller on one unbroken recording, measured from the operating point.

    `commands` (n, nu) are those that were sent in answer to `states`, or to the outputs.
    """
    problem = leaving_out(_checked(problem), estimates_more=True)
    x = finite_array("states", states, (None, problem.measured_size))
    u = finite_array("commands", commands, (len(x), problem.command_size))
    recording = with_history(problem, [Segment(x, u)])
    return certify_split(problem, *split_recording(problem, recording)[:2], None, recording)


def _checked(problem: Problem) -> Problem:
    if not isinstance(problem, Problem):
        raise InputError("the problem must be a Problem: read a file with Problem.load(path)")
    return problem


def leaving_out(problem: Problem, estimates_more: bool = False) -> Problem:
    """Return the problem with a `leave_out` that covers what is still to be estimated."""
    needs_data = estimates_more or problem.promise.limits or not problem.noise.is_declared
    if problem.leave_out < SET_ASIDE and needs_data:
        return problem.replace(leave_out=SET_ASIDE)
    return problem


def split_rows(problem: Problem, disturbances: ArrayLike) -> tuple[Array, Array]:
    """Return the rows that the problem leaves out, and those to certify on."""
    rows = episode_rows(problem, disturbances)
    spent = math.ceil(problem.leave_out * len(rows))
    return rows[:spent], rows[spent:]


def certify_split(
    problem: Problem,
    spent: Array,
    rows: Array,
    method: str | None,
    recording: Sequence[Segment] = (),
) -> Posterior:
    """Certify on `rows`. The rows `spent` serve for estimates and fits, and for no bound.

    If they were cut from a `recording`, the promises rest on that, unbroken.
    """
    limits(problem), loads(problem)  # refuse mistakes in these before the work begins
    is_fitted = bool(problem.outputs or problem.model_spread)
    method = METHODS[0] if method is None else method
    if method not in METHODS:
        raise unknown_name("method", method, METHODS)
    if len(rows) < FEWEST_EPISODES:
        raise InputError(
            f"a certificate needs {FEWEST_EPISODES} episodes or more, and {len(rows)} are left "
            f"once the first {problem.leave_out:.0%} of the data are set aside"
        )
    if method.startswith("paper"):
        check_paper_size(problem, len(rows))
    expected = _expected_moment(problem, spent)
    problem = with_noise_size(problem, spent, rows, is_steady=method == "steady")
    check_assumptions(problem, rows)
    measured = [Segment(x[:, : problem.measured_size], u) for x, u in recording]
    fitted, kept = split_segments(measured, problem.leave_out)
    try:
        if problem.promise.limits:
            seen = Evidence(problem, fitted, None if recording else spent)
            problem = with_weights_for_limits(problem, np.vstack(seen.disturbances(problem)))
        if method.startswith("paper"):
            return Posterior(_paper(problem, rows, about_lqr=method == "paper_lqr"), {})
        if method == "steady":
            certificate = Certificate(problem, steady_gains(problem), rows, STEADY)
            return Posterior(certificate, {}, _storable(kept) if recording else EPISODES)
        candidates = _structured(problem, expected, spent, rows)
        return _best(candidates, None if recording or is_fitted else EPISODES)
    except np.linalg.LinAlgError:
        raise InputError(
            "A, B, Q and R are too ill-conditioned to certify: choose units that bring their "
            "entries closer to 1"
        ) from None


def _storable(stretches: list[Segment]) -> list[Segment]:
    """Return as much of a recording as a posterior can carry."""
    values = sum(states.size + commands.size for states, commands in stretches)
    return split_segments(stretches, min(MAX_VALUES / values, 1.0))[0]


def _best(candidates: list[Certificate], promise_from: PromiseData) -> Posterior:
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
            return Posterior(certificate, bounds, promise_from)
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
    return len(savings) >= _FEWEST_TO_COMPARE and bool(sure_saving > _CLEAR_SAVING * theirs.mean())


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


def _paper(problem: Problem, rows: Array, about_lqr: bool) -> Certificate:
    from ct_adapt.sls.paper_fit import fit_paper  # scipy.optimize is slow to import

    controllers, theta, std = fit_paper(problem, rows, about_lqr)
    return PaperCertificate(problem, controllers.repeatable_gains(theta), rows, std, about_lqr)
