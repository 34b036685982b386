"""`ct-adapt identify`: fit a linear model to a recording, and write a problem file."""

import argparse
from pathlib import Path

from ct_adapt.arrays import Array
from ct_adapt.cli.options import add_recording, given_recording, given_settings, print_notes
from ct_adapt.cli.recorded_loop import add_loop_arguments, measured_signals
from ct_adapt.errors import InputError
from ct_adapt.robot import Robot, RobotSettings
from ct_adapt.sls.problem import Problem, ProblemSettings
from ct_adapt.storage import refuse_overwrite

_POOR_FIT = 0.9  # of the error of "no change"
_COMMENT = """\
Fitted by `ct-adapt identify` to the first half of {recording}, which `leave_out` keeps out of
the certificate. Q and R weigh each signal by its recorded variance: set them to what you care
about. Set rho, or let `ct-adapt certify --robot` estimate it.
{findings}"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments."""
    add_recording(parser)
    add_loop_arguments(parser, required=True)
    parser.add_argument("--out", type=Path, required=True, metavar="PROBLEM.yaml")
    parser.add_argument("--dt", type=float, help="the controller's period (default: the states')")
    parser.add_argument(
        "--horizon", type=int, help="samples in an episode (default 20, and 10 with --outputs)"
    )
    parser.add_argument("--delay", type=int, help="actuator delay in samples (default: found)")
    parser.add_argument("--force", action="store_true", help="replace an existing problem file")


def run(arguments: argparse.Namespace) -> None:
    """Fit, write the problem file, and say how well it fits."""
    from ct_adapt.signals.names import printable
    from ct_adapt.sls.control_samples import ControlSamples
    from ct_adapt.sls.identification import identify

    out, states, commands = arguments.out, measured_signals(arguments), arguments.commands
    refuse_overwrite([out], arguments.recording)
    if out.exists() and not arguments.force:
        raise InputError(f"{out} exists, and may hold your edits: add --force to replace it")
    if not (states and commands):
        raise InputError("give --commands, and --states or --outputs, each with a signal or more")
    horizon = arguments.horizon
    if horizon is None:
        horizon = 10 if arguments.outputs else 20  # the state of outputs is long
    # Refuse a wrong option before the recording is read.
    ProblemSettings(horizon=horizon, dt=arguments.dt, delay=arguments.delay or 0)
    robot = Robot.from_mapping(given_settings(arguments, RobotSettings), len(states), len(commands))
    samples = ControlSamples(given_recording(arguments), states, commands, arguments.dt, robot)
    segments = samples.segments()
    print_notes(samples.notices)
    problem, steady_command, unexplained = identify(
        segments,
        arguments.delay,
        horizon=horizon,
        dt=samples.dt,
        terminal="lqr",
        commands=commands,
        robot=robot,
        **{"outputs" if arguments.outputs else "states": states},
    )
    structure = f"the delay {problem.delay} samples"
    if problem.outputs:
        structure = f"the model remembers {problem.order} samples"
    findings = [
        f"dt is {problem.dt:g} s, and {structure}.",
        *(
            f'Held out, the error in {printable(name)} is {share:.0%} of that of "no change".'
            for name, share in zip(states, unexplained, strict=True)
        ),
    ]
    if unexplained.min() > _POOR_FIT:
        findings.append(
            "That is a poor fit: a state may be missing, or the commands move too little to show "
            "above the noise."
        )
    if not robot.settings.command_offset:
        problem = _holding(problem, steady_command)
        if steady_command is not None:
            held = ", ".join(f"{command:.4g}" for command in steady_command)
            findings.append(f"A steady force acts. The stored command_offset holds it with {held}.")
    name = printable(", ".join(path.name for path in arguments.recording))
    problem.save(out, _COMMENT.format(recording=name, findings="\n".join(findings)))
    print(*findings, f"problem: {out}", sep="\n")


def _holding(problem: Problem, steady_command: Array | None) -> Problem:
    """Return the problem with the offset under which `steady_command` holds the reference."""
    steady = 0.0 if steady_command is None else steady_command
    offset = steady - problem.holding_command(problem.robot.reference)
    if not offset.any():
        return problem
    return problem.replace(robot=problem.robot.updated(RobotSettings(command_offset=tuple(offset))))
