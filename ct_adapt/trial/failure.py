"""Whether our controller was of any use in a trial's real world, and if not, why."""

from collections.abc import Iterator

import numpy as np

from ct_adapt.robot import Robot
from ct_adapt.sls.wording import amount
from ct_adapt.trial.declared import units_of
from ct_adapt.trial.runs import OURS, Run, Runner
from ct_adapt.trial.settings import delay_of

_NEGLIGIBLE = 0.02  # of the motion: below this, being worse than the baseline is no failure


def failure_of(run: Run, baseline: Run, runner: Runner, robot: Robot) -> str:
    """Say why ours is of no use in the real world, or return nothing."""
    suspects = "".join(f". {cause}" for cause in _suspects(run, runner, robot))
    if run.stopped:
        return f"`{OURS}` gave up after {run.t[-1]:.2f} s: {run.stopped}{suspects}"
    moved = run.reference[run.is_scored].std(axis=0)
    shares = np.array(run.joint_rmse) / np.maximum(moved, 1e-300)
    j = int(shares.argmax())
    error = amount(run.joint_rmse[j], units_of(robot)[j])
    if not moved.all():
        return "the motion had not begun by the end of the run: start nearer to `reference`"
    if shares[j] > runner.useless_share:
        return (
            f"`{OURS}` does not follow the motion: {runner.rig.commands[j]} is off by {error} "
            f"RMS, which is {shares[j]:.0%} of its motion{suspects}"
        )
    ratio = run.tracking_rmse / baseline.tracking_rmse
    if ratio > 1.5 and shares[j] > _NEGLIGIBLE:
        return f"`{OURS}` has {ratio:.2g} times the error of `{runner.baseline}`{suspects}"
    return ""


def _suspects(run: Run, runner: Runner, robot: Robot) -> Iterator[str]:
    """Name what in the real world is likely to be behind a failure."""
    setup, world, joints = runner.setup, runner.setup.real, runner.rig.commands
    delay = delay_of(world)
    if posterior := runner.posterior:
        if delay > (borne := posterior.problem.delay + posterior.delay_margin):
            yield f"The delay is {delay} samples, and the feedback bears {borne}"
        if delay > setup.learner.max_delay:
            yield f"The delay is longer than max_delay, {setup.learner.max_delay}"
    if setup.has_urdf:
        needed = np.abs(world.arm.carrying(world.payload).weight(world.pose)) / world.arm.effort
        if needed.max() > 1:
            yield (
                f"With its payload of {world.payload:g} kg, {joints[int(needed.argmax())]} needs "
                f"{needed.max():.2g} times its effort limit to hold the start"
            )
    at_limit = ((run.command <= robot.lowest) | (run.command >= robot.highest)).mean(axis=0)
    if at_limit.max() > 0.02:
        yield (
            f"The command of {joints[int(at_limit.argmax())]} was at its limit for "
            f"{at_limit.max():.0%} of the run: check the limits, the load and sine_amplitude"
        )
    if run.stopped and not run.is_scored.any():
        yield "It was still learning, so the real world may be too far from the nominal one"
