"""A trial's findings: as plain values for summary.json, and in words."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ct_adapt.sls.wording import amount, percent, samples, scaled_unit
from ct_adapt.trial.experiment import Trial
from ct_adapt.trial.runs import OURS, Run

_FIGURES = ("tracking_rmse", "command_roughness", "command_rms", "whole_run_rmse")
_CERTIFIED_FIGURES = ("mean_cost", "certified_share")


def summary(trial: Trial) -> dict[str, Any]:
    """Return the figures, in the signals' own units. Those of a run that gave up are None."""
    runs, posterior = trial.runs, trial.runner.posterior

    def each(score: str) -> dict[str, float | None]:
        return {name: _finite(getattr(run, score)) for name, run in runs.items()}

    values = {
        "failure": trial.failure or None,
        **{score: each(score) for score in _FIGURES},
        "joints": list(trial.joints),
        "joint_rmse": {name: list(map(_finite, run.joint_rmse)) for name, run in runs.items()},
        "stopped": {name: run.stopped for name, run in runs.items() if run.stopped},
        "left_out": trial.left_out,
        "gain": {name: next(iter(gains.values())) for name, gains in trial.gains.items()},
        "gains": {name: dict(gains) for name, gains in trial.gains.items()},
        "gain_at_edge": [
            name for name, gains in trial.gains.items() if trial.grid_of(name).is_at_edge(gains)
        ],
        "delay_found": trial.delay_found,
        "delay_margin": trial.delay_margin,
        "bandwidth": trial.runner.bandwidth,
        "found": {name: np.asarray(value).tolist() for name, value in trial.found.items()},
        "promise": _promise(trial),
        "change": {name: after_change(trial, run) for name, run in trial.after_change.items()},
    }
    if posterior:
        values |= {score: each(score) for score in _CERTIFIED_FIGURES}
        values |= {"running_bound": posterior.running_bound, "rho": posterior.problem.rho}
    return values


def common_unit(units: Sequence[str]) -> str:
    """Return the unit of an RMS over signals with these units."""
    return " and ".join(dict.fromkeys(filter(None, units)))


def error_scale(trial: Trial) -> tuple[float, str]:
    """Return the factor and the unit in which all errors are shown."""
    least = min(run.tracking_rmse for run in trial.runs.values())
    return scaled_unit(least if math.isfinite(least) else 0.1, common_unit(trial.error_units))


def with_unit(name: str, unit: str) -> str:
    """Return the heading of a column or an axis."""
    return f"{name} ({unit})" if unit else name


def score_table(trial: Trial) -> tuple[list[str], list[list[str]]]:
    """Return the header, and each controller's name, error and roughness."""
    scale, unit = error_scale(trial)
    header = ["Controller", with_unit("Tracking RMSE", unit)]
    header.append(with_unit("Roughness", common_unit(trial.command_units)))
    return header, [
        [name, figure(scale * run.tracking_rmse), figure(run.command_roughness)]
        for name, run in trial.runs.items()
    ]


def figure(value: float) -> str:
    """Return a score to three digits."""
    return amount(value, "") if math.isfinite(value) else "gave up"


def error_in_words(trial: Trial, run: Run) -> str:
    """Return a run's tracking error, with each of its units apart."""
    if run.stopped:
        return "a loop that gave up"
    units, squares = np.array(trial.error_units), np.square(run.joint_rmse)
    return " and ".join(
        amount(math.sqrt(squares[units == unit].mean()), unit, 2)
        for unit in dict.fromkeys(trial.error_units)
    )


def answer(trial: Trial) -> str:
    """Return the result in one sentence."""
    if trial.failure:
        return f"The trial failed: {trial.failure}."
    baseline = trial.runner.baseline
    ours, before = (error_in_words(trial, trial.runs[name]) for name in (OURS, baseline))
    return f"Tracking error {ours}, from {before} without adaptation (`{baseline}`)."


def findings(trial: Trial) -> list[str]:
    """Return the other results that a user may act on."""
    lines, runs = [], trial.runs
    if tuned := [name for name in trial.gains if not runs[name].stopped]:
        best = min(tuned, key=lambda name: runs[name].tracking_rmse)
        lines.append(
            f"The best tuned peer is `{best}`, with {error_in_words(trial, runs[best])} and "
            f"commands {runs[best].command_roughness / runs[OURS].command_roughness:.2f} times as "
            "rough."
        )
    lines += [f"`{name}` was left out: {why}." for name, why in trial.left_out.items()]
    dt, margin = trial.setup.real.dt, trial.delay_margin
    delay = (
        f"It found a delay of {samples(trial.delay_found)} ({1000 * dt * trial.delay_found:g} ms)"
    )
    if "payload_mass" in trial.found:
        delay += f", and {trial.found['payload_mass']:.2f} kg more at the tool than the URDF has"
    lines.append(f"{delay}.")
    if margin is not None:
        lines.append(
            f"The delay margin is {samples(max(margin, 0))} more ({1000 * dt * max(margin, 0):g} "
            "ms) than this world has, on the linear model. A lighter robot has less."
        )
    if promise := trial.promise:
        names, units = list(promise.promises)[: len(trial.joints)], promise.units
        bounds = [
            amount(max(promise.promises[name] for name in names if units[name] == unit), unit)
            for unit in dict.fromkeys(units[name] for name in names)
        ]
        lines.append(
            f"In this world, with {percent(1 - promise.settings.delta)} confidence each, the "
            f"measured errors stay within ±{' and ±'.join(bounds)} in "
            f"{percent(promise.promise_share)} of samples."
        )
    elif trial.no_promise:
        lines.append(f"No promise: {trial.no_promise}")
    return lines


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _promise(trial: Trial) -> dict[str, Any] | None:
    """The promise, and how the scored run, which it has not seen, kept to it."""
    if not trial.promise:
        return None
    measured = trial.promise.compare(trial.promised_signals())
    return trial.promise.summary() | {
        "measured_quantile": {name: each.quantile for name, each in measured.items()},
        "share_outside": {name: each.outside for name, each in measured.items()},
    }


def after_change(trial: Trial, run: Run) -> dict[str, Any]:
    """Return the error from the change in mid-run on, and what the monitor made of it."""
    when, posterior = trial.setup.change_time, trial.runner.posterior
    values: dict[str, Any] = {"time": when, "stopped": run.stopped or None}
    values["tracking_rmse"] = _finite(replace(run, settling=when).tracking_rmse)
    if posterior:
        left, returned = run.excursion(when, posterior.problem.rho)
        values |= {
            "alarm_before": (run.first_alarm(0.0) or when) < when,
            "alarm_time": run.first_alarm(when),
            "left_radius_time": left,
            "returned_time": returned,
            "certified_at_end": run.monitor[-1].certified and not run.stopped,
        }
    return values
