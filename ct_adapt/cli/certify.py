"""`ct-adapt certify`: fit a controller to disturbances, and certify it."""

import argparse
from pathlib import Path

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.cli.options import add_recording, add_settings, given_recording, print_notes
from ct_adapt.cli.recorded_loop import add_loop_arguments, with_options
from ct_adapt.cli.verify import add_report_argument, refuse_overwriting, show
from ct_adapt.errors import InputError
from ct_adapt.settings import declarations
from ct_adapt.sls.problem import Problem
from ct_adapt.sls.promise_settings import PromiseSettings
from ct_adapt.sls.recorded import Segment, split_recording


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments."""
    parser.add_argument("problem", type=Path, metavar="PROBLEM.yaml")
    add_recording(
        parser,
        "disturbances",
        "a .npy or CSV file with a row (x0, w0, ...) for each episode, or a recording of states "
        "and commands",
        "DISTURBANCES",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="POSTERIOR.npz")
    parser.add_argument(
        "--method",
        type=str.lower,
        help="steady: one gain for continuous running (the default); structured: the least bound "
        "for one episode; paper, paper_lqr: the PAC-Bayes fit of Herceg and Antunes",
    )
    add_recording(
        parser,
        "--robot",
        "data from the robot: estimate how far they lie from the first, and raise rho to that",
        "DISTURBANCES",
    )
    add_report_argument(parser)
    add_settings(parser.add_argument_group("what to promise"), PromiseSettings)
    parser.set_defaults(**dict.fromkeys(declarations(PromiseSettings)))  # those of the problem
    recordings = parser.add_argument_group("the robot and its recordings")
    add_loop_arguments(recordings)
    recordings.add_argument(
        "--gap",
        type=int,
        metavar="SAMPLES",
        help="between episodes (default: found from the first quarter, which is then left out)",
    )


def run(arguments: argparse.Namespace) -> None:
    """Certify, write the posterior, and print its certificate."""
    from ct_adapt.sls.certifier import certify_split
    from ct_adapt.sls.estimates import suggest_rho

    refuse_overwriting(arguments, [arguments.problem, *arguments.disturbances, *arguments.robot])
    if (arguments.gap or 0) < 0:
        raise InputError(f"--gap must be 0 or more, not {arguments.gap}")
    problem = with_options(Problem.load(arguments.problem), arguments)
    options = {name: getattr(arguments, name) for name in declarations(PromiseSettings)}
    given = {name: value for name, value in options.items() if value is not None}
    problem = problem.replace(promise=vars(problem.promise) | given)
    problem, spent, rows, recording = _episodes("disturbances", problem, arguments, arguments.gap)
    if arguments.robot:
        real = _episodes("robot", problem, arguments, 0)  # an estimate needs no gaps
        rho = suggest_rho(spent, np.vstack(real[1:3]))
        choice = "rho is raised to that" if rho > problem.rho else f"rho stays {problem.rho:g}"
        print(
            f"The shift to {arguments.robot[0]} is {rho:.3g}: an estimate, not a bound; {choice}."
        )
        if rho > problem.rho:
            problem = problem.with_estimates(rho=rho)
    posterior = certify_split(problem, spent, rows, arguments.method, recording)
    posterior.save(arguments.out)
    show(posterior, arguments.report)
    print(f"posterior: {arguments.out}")


def _episodes(
    name: str, problem: Problem, arguments: argparse.Namespace, gap: int | None
) -> tuple[Problem, Array, Array, list[Segment]]:
    """Read the argument `name`. Return the problem with `leave_out` settled, the rows that are
    left out, the other rows, and the recording that they were cut from, if any."""
    from ct_adapt.sls.certifier import leaving_out, split_rows
    from ct_adapt.sls.control_samples import problem_samples
    from ct_adapt.sls.disturbance_rows import read_rows

    files = getattr(arguments, name)
    path, rows = files[0], read_rows(files, problem.state_size, arguments.time)
    needs_gap = rows is None and gap is None
    problem = leaving_out(problem, needs_gap or bool(arguments.robot))
    if rows is not None:
        try:
            return problem, *split_rows(problem, rows), []
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
    samples = problem_samples(given_recording(arguments, name), problem)
    baseline = problem.holding_command(problem.robot.reference)
    segments = [Segment(errors, commands - baseline) for errors, commands in samples.segments()]
    print_notes(samples.notices)
    spent, rows, gap = split_recording(problem, segments, gap)
    print(f"{path}: {len(spent) + len(rows):,} episodes, {gap:,} samples apart.")
    return problem, spent, rows, segments
