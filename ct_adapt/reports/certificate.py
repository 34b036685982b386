"""The certificate's report: the promises, the controller, and the bounds on the cost."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ct_adapt.errors import InputError
from ct_adapt.reports.page import Page, legend_above
from ct_adapt.sls.certificate import MODEL_BASED, STEADY, Certificate
from ct_adapt.sls.parametrisation import Parametrisation
from ct_adapt.sls.posterior import Posterior
from ct_adapt.sls.promised_signals import limits, promised_signals
from ct_adapt.sls.statement import (
    PARTS_HEADINGS,
    cost_sentence,
    facts,
    parts_rows,
    promise_notes,
    promise_sentences,
)
from ct_adapt.sls.wording import rounded_up, samples

_COLOURS = ("#0072b2", "#e69f00")
_RHO_CAPTION = "The bounds against the size of the shift. The dotted line is the certified ρ."


def add_certificate(page: Page, posterior: Posterior, is_answer: bool = False) -> None:
    """Add the whole certificate to a page. If it `is_answer`, its promises open the page."""
    claims, notes = promise_sentences(posterior), promise_notes(posterior)
    if not claims or posterior.problem.promise.limits:
        claims.append(notes.pop(0))  # why there is no promise, or whether the limits are met
    page.statement(claims, notes, is_answer)
    _add_signals(page, posterior)
    _add_gains(page, posterior)
    page.table(["Fact", "Value"], facts(posterior))
    _add_cost(page, posterior)


def _add_signals(page: Page, posterior: Posterior) -> None:
    problem, signals = posterior.problem, promised_signals(posterior.problem)
    robot, states = problem.robot, len(signals.names) - problem.command_size
    point = [*robot.reference[:states], *problem.holding_command(robot.reference)]
    bounds = [
        rounded_up(posterior.promises[n]) if posterior.promises else "" for n in signals.names
    ]
    ranges = zip(robot.lowest, robot.highest, strict=True)
    columns: dict[str, list[Any]] = {
        "Signal": signals.names,
        "Role": ["measured"] * states + ["command"] * problem.command_size,
        "Unit": [unit or "not declared" for unit in signals.units],
        "Operating point": [float(value) + 0.0 for value in point],
        "Promise (±)": bounds,
        "Limit asked (±)": [
            limit if limit < math.inf else "" for limit in limits(problem).tolist()
        ],
        "Range": [""] * states
        + [f"{low:g} to {high:g}" if min(-low, high) < math.inf else "" for low, high in ranges],
    }
    shown = {name: cells for name, cells in columns.items() if any(c != "" for c in cells)}
    page.heading("Signals")
    page.table(list(shown), zip(*shown.values(), strict=True))


def _add_gains(page: Page, posterior: Posterior) -> None:
    problem, signals = posterior.problem, promised_signals(posterior.problem)
    names = [f"{name} ({unit})" if unit else name for name, unit in zip(*signals, strict=True)]
    inputs, commands = names[: -problem.command_size], names[-problem.command_size :]
    inputs += [f"{name}, {samples(lag)} ago" for lag in range(1, problem.order) for name in names]
    inputs += [f"{n}, {samples(lag)} ago" for lag in range(problem.delay, 0, -1) for n in commands]
    page.heading("Gains")
    text = (
        f"Every {problem.dt:g} s, each command is its operating point minus the sum of these gains "
        "times each signal's distance from its own."
    )
    if not posterior.gains.is_time_invariant:
        text += (
            f" They apply at the first sample of each episode of {problem.horizon}. Later samples "
            "have gains of their own, also on the disturbances seen so far."
        )
    if problem.promise.load_time:
        text += " It also cancels the estimated load."
    page.paragraph(text)
    gain = -posterior.certificate.responses.first_command
    rows = [(name, *column) for name, column in zip(inputs, gain.T.tolist(), strict=True)]
    page.table(["From", *(f"To {name}" for name in commands)], [r for r in rows if any(r[1:])])


def _add_cost(page: Page, posterior: Posterior) -> None:
    page.heading("Mean cost")
    page.paragraph(cost_sentence(posterior))
    page.paragraph(
        "An episode's cost is the square root of its summed xᵀQx + uᵀRu and terminal cost. The "
        "bound is on the mean, so single episodes may cost more."
    )
    page.heading("The bound's parts")
    page.table(PARTS_HEADINGS, parts_rows(posterior))
    page.paragraph(
        "A running controller starts each episode where the last one ended, so the first column "
        "applies to it. Each column holds with the stated confidence by itself."
    )
    if posterior.candidate != STEADY or not isinstance(posterior.problem.terminal, str):
        _add_lqr(page, posterior)  # else the two are one controller
    elif posterior.problem.rho:
        page.figure(rho_figure({"This controller": posterior}), _RHO_CAPTION)


def _add_lqr(page: Page, posterior: Posterior) -> None:
    page.heading("Beside finite-horizon LQR")
    controllers = {"This controller": posterior}
    try:
        controllers["LQR"] = lqr_posterior(posterior)
    except InputError as refusal:
        page.paragraph(f"LQR gets no certificate: {refusal}.")
    columns = [_comparison(each, posterior) for each in controllers.values()]
    page.table(["", *controllers], [(name, *(c[name] for c in columns)) for name in columns[0]])
    page.figure(rho_figure(controllers), _RHO_CAPTION)


def lqr_posterior(posterior: Posterior) -> Posterior:
    """Certify finite-horizon LQR on the same problem and data."""
    problem = posterior.problem
    problem = problem.replace(promise=vars(problem.promise) | {"load_time": None})
    controllers = Parametrisation(problem)
    gains = controllers.repeatable_gains(np.zeros(controllers.causal.shape))
    return Posterior(Certificate(problem, gains, posterior.disturbances, MODEL_BASED), {})


def rho_figure(controllers: Mapping[str, Posterior]) -> Figure:
    """Plot each controller's two bounds against ρ. They are straight lines."""
    first = next(iter(controllers.values()))
    doubling = first.parts.empirical / first.certificate.loss.lipschitz
    radii = np.array([0.0, 2 * first.problem.rho or doubling or 1.0])
    figure = Figure(figsize=(9, 3.4), constrained_layout=True)
    running, single = figure.subplots(1, 2, sharey=True)
    for (name, each), colour in zip(controllers.items(), _COLOURS, strict=False):
        certificate, shifts = each.certificate, radii - each.problem.rho
        slope = certificate.running_loss.lipschitz * (1 + certificate.running_amplification)
        running.plot(radii, each.running_bound + slope * shifts, color=colour, label=name)
        slope = certificate.loss.lipschitz * (1 + certificate.amplification)
        if each.problem.rho:  # the paper's term is a mean over its posterior
            slope += each.parts.shift / each.problem.rho - certificate.loss.lipschitz
        single.plot(radii, each.bound + slope * shifts, color=colour)
    for plot, title in zip((running, single), PARTS_HEADINGS[1:], strict=True):
        plot.axvline(first.problem.rho, color="#1c2430", ls=":")
        plot.set_title(title, loc="right", fontsize=10)
        plot.set_xlabel("ρ (the states' units, over an episode)")
        plot.grid(alpha=0.3)
    running.set(ylabel="bound on the mean √(xᵀQx + uᵀRu)", ylim=(0, None))
    legend_above(running)
    return figure


def _comparison(each: Posterior, certified: Posterior) -> dict[str, float]:
    return {
        "Bound, back to back": rounded_up(each.running_bound),
        "Bound, one episode": rounded_up(each.bound),
        "Mean cost of one episode, on the data": each.certificate.loss.mean(
            certified.certificate.rows
        ),
        "Cost of a unit of the worst disturbance": each.certificate.loss.lipschitz,
        "Delay margin (samples)": each.delay_margin,
    }
