"""The certificate's report: the promise, its parts, the bound against ρ, and LQR beside it."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from ct_adapt.errors import InputError
from ct_adapt.reports.page import Page
from ct_adapt.sls.certificate import MODEL_BASED, Certificate
from ct_adapt.sls.parametrisation import Parametrisation
from ct_adapt.sls.posterior import Posterior
from ct_adapt.sls.statement import PARTS_HEADINGS, facts, parts_rows, promise, rounded_up

_COLOURS = ("#0072b2", "#e69f00")


def add_certificate(page: Page, posterior: Posterior) -> None:
    """Add the whole certificate to a page."""
    page.paragraph(promise(posterior))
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
    page.table(["Fact", "Value"], facts(posterior))

    page.heading("Beside LQR")
    controllers = {"This controller": posterior}
    try:
        controllers["LQR"] = lqr_posterior(posterior)
    except InputError as refusal:
        page.paragraph(f"LQR gets no certificate: {refusal}.")
    columns = [_comparison(each, posterior) for each in controllers.values()]
    page.table(["", *controllers], [(name, *(c[name] for c in columns)) for name in columns[0]])
    page.figure(
        rho_figure(controllers),
        "The bounds against the size of the shift, for each controller as it is. The dotted line "
        "is the certified ρ.",
    )


def lqr_posterior(posterior: Posterior) -> Posterior:
    """Certify finite-horizon LQR on the same problem and data."""
    controllers = Parametrisation(posterior.problem)
    gains = controllers.repeatable_gains(np.zeros(controllers.causal.shape))
    return Posterior(Certificate(posterior.problem, gains, posterior.disturbances, MODEL_BASED), {})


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
        plot.set(title=title, xlabel="ρ")
        plot.grid(alpha=0.3)
    running.set(ylabel="bound on the mean cost", ylim=(0, None))
    running.legend(loc="upper left")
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
