"""The report of a trial."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ct_adapt.reports.page import Page, stacked_axes
from ct_adapt.settings import declarations
from ct_adapt.sls.statement import rounded_up
from ct_adapt.storage import PathLike
from ct_adapt.trial.experiment import ROUGHER, Trial
from ct_adapt.trial.runs import Run

COLOURS = {
    "frozen": "#8a8f98",
    "integral": "#e69f00",
    "observer": "#009e73",
    "observer_unlimited": "#cc79a7",
    "adaptive": "#0060b0",
}
MOST_JOINTS_DRAWN = 8
COVERAGE = (
    "The certificate is about the feedback alone, on the linear model of the tracking error, "
    "e⁺ = Ae + Bv + w. Here v is the feedback's part of the command, and w is all that is left: "
    "the feed-forward's error, friction, delay and sensor noise. It bounds the long-run mean cost "
    "if each episode's w is drawn from within ρ of the nominal world's record, whatever came "
    "before. In this loop w depends on the state, on the motion and on what has been learned, so "
    "nothing guarantees that. The certificate proves neither stability nor a cost for the "
    "nonlinear robot, and says nothing of the learning. The monitor tests the assumption as the "
    "loop runs: an alarm is evidence against it, and silence is no proof of it."
)


def write_trial_report(trial: Trial, path: PathLike) -> None:
    """Write the page."""
    page = Page(f"Trial: {trial.setup.name}")
    _add_scores(page, trial)
    _add_certificate(page, trial)
    if trial.after_change:
        _add_change(page, trial)
    _add_tuning(page, trial)
    _add_worlds(page, trial)
    page.write(path)


def overview_figure(trial: Trial) -> Figure:
    """Return each controller's tracking error above the monitor's estimate."""
    figure, (errors, estimates) = stacked_axes(2, 2.2)
    _draw_errors(errors, trial.runs, trial.setup.real.dt)
    _draw_estimates(estimates, trial.runs, trial.posterior.problem.rho)
    _finish(figure)
    return figure


def _add_scores(page: Page, trial: Trial) -> None:
    settings, runs = trial.setup.settings, trial.runs
    page.paragraph(
        f"Five controllers share one certified feedback law in the real world, for "
        f"{settings.duration:g} s of a motion that neither training nor tuning saw. Scores leave "
        f"out the first {settings.settling:g} s. Errors are those of the true positions, and "
        "roughness is the RMS step between commands. All are in the signals' own units."
    )
    page.table(
        ["Controller", "Tracking RMSE", "From the start", "Roughness", "RMS command", "Note"],
        [
            [
                *(name, run.tracking_rmse, run.whole_run_rmse),
                *(run.command_roughness, run.command_rms, _note(trial, name)),
            ]
            for name, run in runs.items()
        ],
    )
    page.figure(overview_figure(trial), "Tracking error, and the monitor's estimate of the shift.")

    page.heading("Tracking and effort")
    joints = trial.joints[:MOST_JOINTS_DRAWN]
    figure, axes = stacked_axes(3 * len(joints), 1.6)
    for j, joint in enumerate(joints):
        motion, error, effort = axes[3 * j : 3 * j + 3]
        longest = max(runs.values(), key=lambda run: len(run.t))
        motion.plot(longest.t, longest.reference[:, j], color="black", linewidth=1)
        for name, run in runs.items():
            error.plot(run.t, run.error[:, j], **_style(name))
            effort.plot(run.t, run.command[:, j], **_style(name))
        for plot, what in zip((motion, error, effort), ("wanted", "error", "command"), strict=True):
            plot.set_ylabel(f"{joint}\n{what}")
    _finish(figure, axes[1])
    page.figure(figure, "The motion, the error and the command of each joint.")


def _note(trial: Trial, name: str) -> str:
    run = trial.runs[name]
    if run.stopped:
        return f"gave up at {run.t[-1]:.2f} s: {run.stopped}"
    if name == "adaptive":
        pauses = f"; paused {run.pauses} times" * bool(run.pauses)
        return f"untuned; found a delay of {run.delay[-1]} samples{pauses}"
    return f"gain {trial.gains[name]:.3g}; told the delay" if name in trial.gains else ""


def _add_certificate(page: Page, trial: Trial) -> None:
    posterior, runs = trial.posterior, trial.runs
    page.heading("The certificate and the monitor")
    page.paragraph(COVERAGE)
    page.paragraph(
        f"The bound on the mean cost of an episode is {rounded_up(posterior.running_bound):g}, "
        f"at ρ = {posterior.problem.rho:g} and δ = {posterior.problem.delta:g}. On the linear "
        f"model the feedback stays stable under {posterior.delay_margin} more samples of delay."
    )
    page.table(
        ["Controller", "Realised mean cost", "Share of the bound", "Time without objection"],
        [
            [name, run.mean_cost, run.mean_cost / posterior.running_bound, _share(run)]
            for name, run in runs.items()
        ],
    )
    figure, (costs, verdicts) = stacked_axes(2, 2.2)
    for name, run in runs.items():
        costs.semilogy(run.t, np.where(run.cost > 0, run.cost, np.nan), **_style(name))
    costs.axhline(posterior.running_bound, color="black", linestyle="--", label="bound on the mean")
    costs.set_ylabel("cost of the episode")
    _draw_verdicts(verdicts, runs)
    _finish(figure)
    page.figure(figure, "The realised cost, and in red where the monitor objects.")


def _share(run: Run) -> str:
    return "gave up" if run.stopped else f"{run.certified_share:.0%}"


def _add_change(page: Page, trial: Trial) -> None:
    setup, runs, verdicts = trial.setup, trial.after_change, trial.summary()["change"]
    change = ", ".join(f"{name} becomes {value}" for name, value in setup.change.items())
    page.heading("A change in mid-run")
    page.paragraph(
        "The nominal robot runs behind the real world's noise and delays. At "
        f"{setup.change_time:g} s, {change}. The windowed estimate is an estimate, not a bound."
    )
    times = ("alarm_time", "left_radius_time", "returned_time")
    page.table(
        ["Controller", "Alarm before", "Alarm after", "Estimate leaves ρ", "Returns", "At the end"],
        [
            [
                name,
                "yes" if verdict["alarm_before"] else "no",
                *("never" if verdict[key] is None else f"{verdict[key]:.1f} s" for key in times),
                runs[name].stopped or runs[name].monitor[-1].reason or "no objection",
            ]
            for name, verdict in verdicts.items()
        ],
    )
    figure, axes = stacked_axes(3, 1.8)
    _draw_errors(axes[0], runs, setup.real.dt)
    _draw_estimates(axes[1], runs, trial.posterior.problem.rho)
    _draw_verdicts(axes[2], runs)
    for plot in axes:
        plot.axvline(setup.change_time, color="black", linewidth=1, label="the change")
        if returned := verdicts["adaptive"]["returned_time"]:
            plot.axvline(returned, color=COLOURS["adaptive"], linestyle=":", label="back inside ρ")
    _finish(figure)
    page.figure(figure, "The error, the monitor's estimate and its objections about the change.")


def _add_tuning(page: Page, trial: Trial) -> None:
    page.heading("How the peers were tuned")
    page.paragraph(
        "Each gain ran in the real world, on another motion and other noise. The integral and "
        f"the limited observer take the best whose commands are at most {ROUGHER:g} times as rough "
        "as those of adaptive, both there and in the scored run."
    )
    for kind, grid in trial.grids.items():
        chosen = [(name, gain) for name, gain in trial.gains.items() if name.startswith(kind)]
        page.table(
            [f"Gain of {kind}", "Tracking RMSE", "Roughness", "Chosen for"],
            [
                [
                    gain,
                    *(value if math.isfinite(value) else "gave up" for value in score),
                    ", ".join(name for name, used in chosen if used == gain),
                ]
                for gain, score in grid.items()
            ],
        )


def _add_worlds(page: Page, trial: Trial) -> None:
    setup, rows = trial.setup, []
    for name, declaration in declarations(type(setup.real)).items():
        nominal, real = getattr(setup.nominal, name), getattr(setup.real, name)
        ends = setup.randomised.get(name, ())
        if declaration.live and (ends or not nominal == real == declaration.default):
            rows.append([name, _text(nominal), " to ".join(map(_text, ends)), _text(real)])
    page.heading("The worlds and the model")
    page.table(["Setting", "Nominal", "In training", "Real"], rows)
    if trial.held_out:
        meanings = {
            "network": "the network, with each run's own mix of its modes",
            "frozen": "the network, as for the nominal robot",
            "linear": "least squares",
        }
        page.table(
            ["Command's RMSE on unseen training data", *trial.joints],
            [[meanings[name], *errors.tolist()] for name, errors in trial.held_out.items()],
        )


def _text(value: Any) -> str:
    return ", ".join(f"{number:g}" for number in np.ravel(value))


def _style(name: str) -> dict[str, Any]:
    return {"color": COLOURS[name], "label": name, "linewidth": 1.3 if name == "adaptive" else 0.9}


def _draw_errors(plot: Axes, runs: dict[str, Run], dt: float) -> None:
    """Draw the RMS error over the last 100 samples."""
    window = 100
    for name, run in runs.items():
        sums = np.convolve(np.mean(run.error**2, axis=1), np.ones(window))[: len(run.t)]
        rms = np.sqrt(sums / window)
        rms[: window // 2] = np.nan
        plot.semilogy(run.t, rms, **_style(name))
    plot.set_ylabel(f"position error,\nRMS over {window * dt:g} s")


def _draw_estimates(plot: Axes, runs: dict[str, Run], rho: float) -> None:
    for name, run in runs.items():
        plot.plot(run.t, run.shift_estimate, **_style(name))
    plot.axhline(rho, color="black", linestyle="--", linewidth=1)
    plot.annotate("ρ", (1.005, rho), xycoords=("axes fraction", "data"), va="center")
    plot.set_ylabel("monitor's\nshift estimate")
    plot.set_ylim(bottom=0)


def _draw_verdicts(plot: Axes, runs: dict[str, Run]) -> None:
    for row, run in enumerate(runs.values()):
        objects = np.array([not status.certified for status in run.monitor])
        for where, colour in ((True, "#cfe8d5"), (objects, "#c8372d")):
            is_drawn = np.broadcast_to(where, run.t.shape).tolist()
            plot.fill_between(run.t, row - 0.35, row + 0.35, is_drawn, color=colour, linewidth=0)
    plot.set_yticks(range(len(runs)), list(runs))
    plot.invert_yaxis()


def _finish(figure: Figure, labelled: Axes | None = None) -> None:
    """Put the legend of one plot above the first, and the time below the last."""
    figure.align_ylabels()
    handles, labels = (labelled or figure.axes[0]).get_legend_handles_labels()
    place: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5, 1.0), "ncol": 6}
    figure.axes[0].legend(handles, labels, frameon=False, fontsize="small", **place)
    figure.axes[-1].set_xlabel("time (s)")
    figure.axes[-1].margins(x=0)
