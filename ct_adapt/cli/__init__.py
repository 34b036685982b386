"""The `ct-adapt` command. Each verb is a module with `add_arguments(parser)` and `run(args)`."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from ct_adapt.errors import InputError

# verb: (module, summary). Only the chosen verb's module is imported.
VERBS = {
    "init": ("init", "write a robot file and a trial, from a URDF or for a wheeled base"),
    "run": ("run", "run a scenario's nodes, and leave a bag and a report"),
    "inspect": ("inspect", "list the signals of a recording"),
    "train": ("train", "train a network on recordings"),
    "import": ("import_model", "make a model of a torch state dict or an ONNX file"),
    "export": ("export_model", "write a model as ONNX, or back to torch"),
    "replay": ("replay", "adapt a model on a recording, and report what it gains"),
    "identify": ("identify", "fit A and B to a recording, and write a problem file"),
    "certify": ("certify", "fit a controller to disturbances, and certify it"),
    "promise": ("promise", "bound a running loop's errors and commands, from its own recording"),
    "verify": ("verify", "recompute the certificate of a posterior or a promise"),
    "trial": ("trial", "rehearse a robot in Gazebo, beside tuned peers"),
    "compile": ("compile", "compile the kernels now, so that the nodes start quickly"),
}


def parse(argv: list[str]) -> argparse.Namespace:
    """Return the arguments, with the verb's function as `run_verb`."""
    parser = argparse.ArgumentParser(
        prog="ct-adapt", description="Carry models and controllers from simulation to real robots."
    )
    verbs = parser.add_subparsers(dest="verb", metavar="VERB", required=True)
    for verb, (module_name, summary) in VERBS.items():
        verb_parser = verbs.add_parser(verb, help=summary, description=summary)
        if argv[:1] == [verb]:
            module = import_module(f"ct_adapt.cli.{module_name}")
            module.add_arguments(verb_parser)
            verb_parser.set_defaults(run_verb=module.run)
    return parser.parse_args(argv)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one verb, and return the exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may lack ρ and δ
    arguments = parse(sys.argv[1:] if argv is None else list(argv))
    try:
        arguments.run_verb(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        print(f"ct-adapt {arguments.verb}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
