"""A certificate in words, for the terminal and the reports."""

import math
import textwrap

from ct_adapt.sls.certificate import HOLD_OUT, MODEL_BASED, PAC_BAYES, STEADY
from ct_adapt.sls.paper import PaperCertificate
from ct_adapt.sls.posterior import EPISODES, Posterior
from ct_adapt.sls.promised_signals import limits, loads, promised_signals
from ct_adapt.sls.promises import WARM_UP
from ct_adapt.sls.responses import LONGEST_MARGIN
from ct_adapt.sls.wording import amount, percent, promise_sentence, rounded_up, samples

PARTS_HEADINGS = ("", "Back to back", "One episode")
_FAR_ABOVE = 10  # running_bound over bound
_FITS = {
    STEADY: "one LQR gain at every sample",
    MODEL_BASED: "fitted to the size of the noise alone",
    HOLD_OUT: "fitted on the earlier episodes, and bounded on the later half",
    PAC_BAYES: "the mean of the paper's posterior",
}


def promise_sentences(posterior: Posterior) -> list[str]:
    """Return a sentence for each signal that has a promise."""
    problem, signals = posterior.problem, promised_signals(posterior.problem)
    centres = ["its reference"] * (len(signals.names) - problem.command_size)
    centres += ["the command that holds the reference"] * problem.command_size
    return [
        promise_sentence(name, bound, unit, posterior.promise_share or 0, problem.delta, centre)
        for (name, bound), unit, centre in zip(
            posterior.promises.items(), signals.units, centres, strict=False
        )
    ]


def promise_notes(posterior: Posterior) -> list[str]:
    """Return what the promises cover and assume, or why there are none, and what to do next."""
    promised = posterior.promised
    if posterior.promises:
        notes = [_limits_verdict(posterior), _covered_shift(posterior), _assumptions(posterior)]
    else:
        notes = [f"No promise is made for single signals: {promised.lack}."]
    if promised.blocks < promised.blocks_wanted:
        notes.append(_data_needed(posterior))
    return list(filter(None, notes))


def _covered_shift(posterior: Posterior) -> str:
    problem, signals = posterior.problem, promised_signals(posterior.problem)
    scale, nu = problem.promise.disturbance_scale, problem.command_size
    covered = [
        f"disturbances {f'up to {scale:g} times' if scale > 1 else 'like'} the recorded ones"
    ]
    pushes = zip(signals.names[-nu:], loads(problem), signals.units[-nu:], strict=True)
    if added := [f"{amount(load, unit, 6)} on {name}" for name, load, unit in pushes if load]:
        covered.append(f"any added load of up to {', '.join(added)}")
    if problem.rho:
        covered.append(f"any change of norm up to rho = {problem.rho:.4g} in each episode's")
    return f"That is for continuous running under {', plus '.join(covered)}."


def _assumptions(posterior: Posterior) -> str:
    problem, promised = posterior.problem, posterior.promised
    if posterior.promise_from == EPISODES:
        memory = "each episode's disturbances are independent of the last one's"
    else:
        memory = (
            f"the disturbances are stationary and forget within {promised.block * problem.dt:.3g} s"
        )
    plant = "exactly A and B"
    if problem.model_samples:
        count = len(problem.model_samples)
        plant = (
            f"linear and no worse than {count} models drawn around the fit (an approximate "
            "allowance for its error, and no bound)"
        )
    elif problem.model_error:
        plant += " (model_error widens only the bounds on the cost)"
    if not problem.outputs:
        plant += f" with {samples(problem.delay)} of delay"
    return (
        f"It assumes that the plant is {plant}, that no "
        f"command saturates, and that {memory}. Each promise has that confidence by itself."
    )


def _limits_verdict(posterior: Posterior) -> str:
    if not posterior.problem.promise.limits:
        return ""
    used = list(posterior.promises.values()) / limits(posterior.problem)
    name, most = list(posterior.promises)[used.argmax()], rounded_up(float(used.max()))
    share = posterior.promise_share or 0.0
    only = (
        f", but only in {percent(share)} of samples"
        if share < posterior.problem.promise.share
        else ""
    )
    if most <= 1:
        closest = f"The closest is that of {name}, with {percent(most)} of it used."
        return f"The limits are met{only}. {closest}"
    return (
        f"The limits are NOT met: all must widen by a factor of {most:g}. The furthest is {name}."
    )


def _data_needed(posterior: Posterior) -> str:
    problem, promised = posterior.problem, posterior.promised
    missing = promised.blocks_wanted - promised.blocks + (0 if promised.blocks else WARM_UP)
    extra = missing * promised.block / (1 - problem.leave_out)
    if posterior.promise_from == EPISODES:
        extra *= len(posterior.disturbances) / len(posterior.certificate.rows)
        more = f"{math.ceil(extra / problem.horizon):,} more episodes"
    else:
        more = f"{math.ceil(extra * problem.dt):,} s more of unbroken recording"
    return (
        f"A promise for {percent(problem.promise.share)} of samples needs about {more}: "
        f"{promised.blocks_wanted:,} blocks of {samples(promised.block)}, where there are "
        f"{promised.blocks:,}."
    )


def cost_sentence(posterior: Posterior) -> str:
    """Return one sentence on the bound on the cost, and on what it assumes."""
    problem, error = posterior.problem, posterior.problem.model_error
    plant = f"within {error.A:g} of A and {error.B:g} of B" if error else "exactly A and B"
    shift = f"within Wasserstein distance rho = {problem.rho:.4g} of" if problem.rho else "drawn as"
    cap, noise = "", f" and {problem.noise}"
    stated = (
        ", but for the stated load and scale" if posterior.certificate.covers_stated_shift else ""
    )
    if posterior.certificate.is_capped:
        cap = (
            f" if the disturbances of no one episode count for more than "
            f"{posterior.running_cost_cap:.4g} (without a declared size for the noise, nothing "
            "bounds rarer and larger ones)"
        )
        noise = ""
    return (
        f"With confidence {percent(1 - problem.delta)}, the long-run mean cost per episode "
        f"({problem.horizon} samples of {problem.dt:g} s) is at most "
        f"{rounded_up(posterior.running_bound):g}{cap}, provided that the plant is {plant} with "
        f"{samples(problem.delay)} of delay, no command saturates, the "
        f"{len(posterior.disturbances):,} episodes of data are independent{noise}, "
        f"and the robot's disturbances are {shift} theirs{stated}."
    )


def cost_in_brief(posterior: Posterior) -> str:
    """Return the bound on the cost in a few words."""
    capped = (
        f", capped at {posterior.running_cost_cap:.4g}," if posterior.certificate.is_capped else ""
    )
    return f"The mean cost per episode{capped} is at most {rounded_up(posterior.running_bound):g}."


def parts_rows(posterior: Posterior) -> list[tuple[str, float, float]]:
    """Return the terms of `running_bound` and of `bound`, and then their sums."""
    is_paper = posterior.candidate == PAC_BAYES
    is_stated = posterior.certificate.covers_stated_shift
    names = (
        "Empirical risk",
        "Complexity (finite data)" if is_paper else "Confidence (finite data)",
        "Shift (load, scale and rho)" if is_stated else "Wasserstein (shift of rho)",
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
            f"{'at least ' if margin == LONGEST_MARGIN else ''}{samples(margin)} "
            f"({margin * problem.dt:.3g} s) of further delay"
            if margin
            else "none: one more sample of delay makes the loop unstable"
        ),
        "Decay": f"an error shrinks by a factor of {posterior.spectral_radius:.3g} per episode",
    }
    if len(posterior.candidates) == 1:
        del found["Candidates' bounds"]
    if posterior.bound > min(posterior.candidates.values()):
        found["Candidates' bounds"] += "; the other costs more, or is not certified back to back"
    if posterior.running_bound > _FAR_ABOVE * posterior.bound and posterior.spectral_radius > 0.5:
        cure = "lengthen the horizon" if isinstance(problem.terminal, str) else "set terminal: lqr"
        found["Decay"] += f", which is slow: for a lower bound back to back, {cure}"
    if problem.promise.load_time:
        found["Steady load"] = f"cancelled with a time constant of {problem.promise.load_time:g} s"
    elif posterior.candidate == STEADY:
        settling = -problem.horizon * problem.dt / math.log(max(posterior.spectral_radius, 1e-9))
        found["Steady load"] = (
            f"leaves an error. To cancel it, certify with --load-time {amount(3 * settling, '', 1)}"
        )
    if certificate.is_capped:
        found["One episode"] += f"; its cost is capped at {posterior.cost_cap:.4g}"
    if isinstance(certificate, PaperCertificate):
        found["Posterior"] = (
            f"KL {certificate.kl:.4g}, standard deviation {certificate.std:.3g}, "
            f"in {certificate.dimension:,} dimensions"
        )
    needs_size = not certificate.is_capped or problem.model_error
    if assumed := [name for name in problem.estimated if name != "noise" or needs_size]:
        found["Estimates"] = f"{', '.join(assumed)}: taken from data, and assumed to hold"
    if problem.leave_out:
        found["Left out"] = f"the first {problem.leave_out:.0%} of the data, for estimates"
    return list(found.items())


def certificate_text(posterior: Posterior) -> str:
    """Return the promises, the bounds' parts and the facts, as lines for a terminal."""
    rows = [PARTS_HEADINGS, *((n, f"{a:.4g}", f"{b:.4g}") for n, a, b in parts_rows(posterior))]
    table = [f"{name:<28}{running:>14}{single:>14}" for name, running, single in rows]
    lines = [f"{name + ':':<20}{text}" for name, text in facts(posterior)]
    notes = [textwrap.fill(note, 100) for note in promise_notes(posterior)]
    cost = textwrap.fill(cost_sentence(posterior), 100)
    return "\n".join([*promise_sentences(posterior), *notes, "", cost, "", *table, "", *lines])
