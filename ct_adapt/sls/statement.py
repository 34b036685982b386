"""A certificate in words, for the terminal and the reports."""

import textwrap
from decimal import ROUND_CEILING, Context

from ct_adapt.sls.certificate import HOLD_OUT, MODEL_BASED, PAC_BAYES
from ct_adapt.sls.paper import PaperCertificate
from ct_adapt.sls.posterior import Posterior
from ct_adapt.sls.responses import LONGEST_MARGIN

PARTS_HEADINGS = ("", "Back to back", "One episode")
_FAR_ABOVE = 10  # running_bound over bound
_FITS = {
    MODEL_BASED: "fitted to the size of the noise alone",
    HOLD_OUT: "fitted on the earlier episodes, and bounded on the later half",
    PAC_BAYES: "the mean of the paper's posterior",
}


def rounded_up(bound: float) -> float:
    """Return a bound to four digits, and never below itself."""
    return float(Context(4, ROUND_CEILING).create_decimal(repr(bound)))


def promise(posterior: Posterior) -> str:
    """Return one sentence on what is promised, and under which assumptions."""
    problem, error = posterior.problem, posterior.problem.model_error
    plant = f"within {error.A:g} of A and {error.B:g} of B" if error else "exactly A and B"
    shift = f"within Wasserstein distance rho = {problem.rho:.4g} of" if problem.rho else "drawn as"
    return (
        f"With confidence {100 * (1 - problem.delta):.15g}%, the long-run mean cost per episode "
        f"({problem.horizon} samples of {problem.dt:g} s) is at most "
        f"{rounded_up(posterior.running_bound):g}, provided that the plant is {plant} with "
        f"{_samples(problem.delay)} of delay, no command saturates, the "
        f"{len(posterior.disturbances):,} episodes of data are independent and {problem.noise}, "
        f"and the robot's disturbances are {shift} theirs."
    )


def _samples(count: int) -> str:
    return "1 sample" if count == 1 else f"{count} samples"


def parts_rows(posterior: Posterior) -> list[tuple[str, float, float]]:
    """Return the terms of `running_bound` and of `bound`, and then their sums."""
    is_paper = posterior.candidate == PAC_BAYES
    names = (
        "Empirical risk",
        "Complexity (finite data)" if is_paper else "Confidence (finite data)",
        "Wasserstein (shift of rho)",
        "Model error",
    )
    rows = list(zip(names, posterior.running_parts, posterior.parts, strict=True))
    totals = ("Bound", rounded_up(posterior.running_bound), rounded_up(posterior.bound))
    return [*rows[: 4 if posterior.problem.model_error else 3], totals]


def facts(posterior: Posterior) -> list[tuple[str, str]]:
    """Return what else an engineer should know, by name."""
    problem, certificate, margin = posterior.problem, posterior.certificate, posterior.delay_margin
    has_starts = posterior.disturbances[:, : problem.state_size].any()
    bounds = ", ".join(f"{name} {rounded_up(b):g}" for name, b in posterior.candidates.items())
    found = {
        "One episode": "starts " + ("as the data's do" if has_starts else "at the reference"),
        "Winning candidate": f"{posterior.candidate}: {_FITS[posterior.candidate]}",
        "Candidates' bounds": bounds,
        "Delay margin": (
            f"{'at least ' if margin == LONGEST_MARGIN else ''}{_samples(margin)} "
            f"({margin * problem.dt:.3g} s) of further delay"
            if margin
            else "none: one more sample of delay makes the loop unstable"
        ),
        "Decay": f"an error shrinks by a factor of {posterior.spectral_radius:.3g} per episode",
    }
    if posterior.bound > min(posterior.candidates.values()):
        found["Candidates' bounds"] += "; the other costs more, or is not certified back to back"
    if posterior.running_bound > _FAR_ABOVE * posterior.bound and posterior.spectral_radius > 0.5:
        cure = "lengthen the horizon" if isinstance(problem.terminal, str) else "set terminal: lqr"
        found["Decay"] += f", which is slow: for a lower bound back to back, {cure}"
    if isinstance(certificate, PaperCertificate):
        found["Posterior"] = (
            f"KL {certificate.kl:.4g}, standard deviation {certificate.std:.3g}, "
            f"in {certificate.dimension:,} dimensions"
        )
    if problem.estimated:
        found["Estimates"] = f"{', '.join(problem.estimated)}: taken from data, and assumed to hold"
    if problem.leave_out:
        found["Left out"] = f"the first {problem.leave_out:.0%} of the data, for estimates"
    return list(found.items())


def certificate_text(posterior: Posterior) -> str:
    """Return the promise, the bounds' parts and the facts, as lines for a terminal."""
    rows = [PARTS_HEADINGS, *((n, f"{a:.4g}", f"{b:.4g}") for n, a, b in parts_rows(posterior))]
    table = [f"{name:<28}{running:>14}{single:>14}" for name, running, single in rows]
    lines = [f"{name + ':':<20}{text}" for name, text in facts(posterior)]
    return "\n".join([*textwrap.wrap(promise(posterior), 100), "", *table, "", *lines])
