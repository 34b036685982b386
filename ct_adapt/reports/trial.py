"""The report of a trial."""

from typing import Any

import numpy as np

from ct_adapt.reports import trial_plots as plots
from ct_adapt.reports.page import Page
from ct_adapt.settings import declarations
from ct_adapt.sls.posterior import Posterior
from ct_adapt.sls.recorded_promise import RecordedPromise
from ct_adapt.sls.wording import amount, percent, rounded_up, samples, scaled_unit
from ct_adapt.storage import PathLike
from ct_adapt.trial.experiment import ROUGHER, Trial
from ct_adapt.trial.runs import OURS, Run
from ct_adapt.trial.summary import (
    after_change,
    answer,
    common_unit,
    error_scale,
    figure,
    findings,
    score_table,
    with_unit,
)
from ct_adapt.trial.tuning import Gains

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
    page.answer(answer(trial).replace("`", ""))
    if not trial.failure:
        page.summary(line.replace("`", "") for line in findings(trial))
    _add_scores(page, trial)
    _add_joints(page, trial)
    if trial.promise:
        _add_promise(page, trial, trial.promise)
    if trial.after_change:
        _add_change(page, trial)
    if trial.runner.posterior:
        _add_certificate(page, trial, trial.runner.posterior)
    if trial.grids:
        _add_tuning(page, trial)
    _add_worlds(page, trial)
    page.write(path)


def _add_scores(page: Page, trial: Trial) -> None:
    settings, (header, rows), (scale, unit) = (
        trial.setup.settings, score_table(trial), error_scale(trial)
    )  # fmt: skip
    page.figure(
        plots.overview(trial), "The error of each controller. The grey start is not scored."
    )
    page.table(
        [*header, with_unit("RMSE from the start", unit), "Note"],
        [
            [*row, figure(scale * run.whole_run_rmse), _note(trial, name)]
            for row, (name, run) in zip(rows, trial.runs.items(), strict=True)
        ],
    )
    page.paragraph(
        f"Each controller runs in the simulated “real” world, for {settings.duration:g} s of a "
        f"motion that neither training nor tuning saw. Scores leave out the first "
        f"{settings.settling:g} s. Errors are free of the sensors' noise, and roughness is the RMS "
        "step between commands."
    )


def _note(trial: Trial, name: str) -> str:
    run = trial.runs[name]
    if run.stopped:
        return f"gave up at {run.t[-1]:.2f} s: {run.stopped}"
    if name not in plots.distinct(trial.runs):
        return f"the same run as {trial.runner.peers()[name].tuned_as}"
    if name == OURS:
        notes = ["untuned", f"found a delay of {samples(trial.delay_found)}"]
    else:
        notes = [_gains(trial.gains.get(name, {})), trial.runner.peers()[name].note]
    if run.pauses:
        notes.append(f"pauses in adaptation: {run.pauses}")
    return "; ".join(filter(None, notes))


def _gains(gains: Gains) -> str:
    return ", ".join(f"{name} {value:.3g}" for name, value in gains.items())


def _add_joints(page: Page, trial: Trial) -> None:
    page.heading("Each joint")
    peers, rows = trial.runner.peers(), []
    runs = {n: run for n, run in trial.runs.items() if n not in peers or peers[n].is_limited}
    columns = np.transpose([run.joint_rmse for run in runs.values()])
    for joint, unit, errors in zip(trial.joints, trial.error_units, columns, strict=True):
        scale, shown = scaled_unit(errors.min(), unit)
        rows.append([with_unit(joint, shown), *map(figure, scale * errors)])
    page.table(["Tracking RMSE", *runs], rows)
    page.figure(plots.joints(trial), f"The motion, the error and the command under {OURS}.")


def _add_promise(page: Page, trial: Trial, promise: RecordedPromise) -> None:
    page.heading("The promise")
    share, measured = percent(promise.promise_share), promise.compare(trial.promised_signals())
    page.paragraph(
        f"With {percent(1 - promise.settings.delta)} confidence, each signal of {OURS} stays "
        f"within its bound in {share} of samples, as the sensors measure it. The promise comes "
        "from another run, so the scored run tests it. It is about this simulated world: on the "
        "robot, record the loop and run “ct-adapt promise”."
    )
    page.table(
        ["Signal", "Promised", f"{share} of the scored run within", "Samples outside the promise"],
        [
            [
                name,
                f"±{amount(rounded_up(bound), promise.units[name], 4)}",
                f"±{amount(measured[name].quantile, promise.units[name])}",
                percent(measured[name].outside, 2),
            ]
            for name, bound in promise.promises.items()
        ],
    )
    for note in promise.notes():
        page.paragraph(note)


def _add_certificate(page: Page, trial: Trial, posterior: Posterior) -> None:
    runs = plots.monitored(trial.runs)
    page.heading("The certificate and the monitor")
    page.paragraph(COVERAGE)
    page.paragraph(
        f"The bound on the mean cost of an episode is {rounded_up(posterior.running_bound):g}, "
        f"at ρ = {posterior.problem.rho:g} and δ = {posterior.problem.delta:g}. A cost has no unit."
    )
    page.table(
        ["Controller", "Realised mean cost", "Scored time with an objection"],
        [[name, figure(run.mean_cost), _objected(run)] for name, run in runs.items()],
    )
    page.figure(
        plots.monitor(trial, posterior.problem.rho),
        "The monitor over the scored time: its estimate of the shift, and in red where it objects.",
    )


def _objected(run: Run) -> str:
    return "gave up" if run.stopped else percent(1 - run.certified_share, 2)


def _add_change(page: Page, trial: Trial) -> None:
    setup, runs = trial.setup, trial.after_change
    known = declarations(type(setup.real))
    change = ", ".join(
        f"{name} becomes {_text(value)} {known[name].unit}".rstrip()
        for name, value in setup.change.items()
    )
    page.heading("A change in mid-run")
    page.paragraph(
        "The nominal robot runs behind the real world's noise and delays. At "
        f"{setup.change_time:g} s, {change}."
    )
    page.figure(plots.change(trial), "The error about the change, which the vertical line marks.")
    if not trial.runner.posterior:
        return
    times = ("alarm_time", "left_radius_time", "returned_time")
    verdicts = {name: after_change(trial, run) for name, run in runs.items()}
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


def _add_tuning(page: Page, trial: Trial) -> None:
    page.heading("How the peers were tuned")
    page.paragraph(
        "The gains below ran in the real world, on another motion and other noise. A peer takes "
        f"the best whose commands are at most {ROUGHER:g} times as rough as those of {OURS}, both "
        "there and in the scored run, unless it is unlimited or none are that smooth."
    )
    (header, _), (scale, _), peers = score_table(trial), error_scale(trial), trial.runner.peers()

    def chosen_for(kind: str, gains: Gains) -> str:
        names = [n for n, used in trial.gains.items() if used == gains]
        return ", ".join(name for name in names if kind in (name, peers[name].tuned_as))

    for kind, grid in trial.grids.items():
        page.table(
            [f"Gains of {kind}", *header[1:], "Chosen for"],
            [
                [_gains(gains), figure(scale * error), figure(roughness), chosen_for(kind, gains)]
                for gains, (error, roughness) in grid.tried
            ],
        )


def _add_worlds(page: Page, trial: Trial) -> None:
    setup, rows = trial.setup, []
    for name, declaration in declarations(type(setup.real)).items():
        nominal, real = getattr(setup.nominal, name), getattr(setup.real, name)
        ends = setup.randomised.get(name, ())
        if declaration.live and (ends or not nominal == real == declaration.default):
            texts = [_text(nominal), " to ".join(map(_text, ends)), _text(real)]
            rows.append([with_unit(name, declaration.unit), *texts])
    page.heading("The worlds and the model")
    page.table(["Setting", "Nominal", "In training", "Real"], rows)
    if held_out := trial.runner.held_out:
        heading = with_unit("Command's RMSE on unseen data", common_unit(trial.command_units))
        page.table(
            [heading, *trial.joints],
            [[name, *map(figure, errors)] for name, errors in held_out.items()],
        )


def _text(value: Any) -> str:
    return ", ".join(str(v) if isinstance(v, str) else f"{v:g}" for v in np.ravel(value).tolist())
