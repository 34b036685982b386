"""`ct-adapt verify`: recompute a posterior's or a promise's claims from the file's own contents."""

import argparse
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ct_adapt.errors import InputError
from ct_adapt.storage import archive_kind, refuse_overwrite

if TYPE_CHECKING:
    from ct_adapt.sls.posterior import Posterior
    from ct_adapt.sls.recorded_promise import RecordedPromise


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments."""
    parser.add_argument(
        "posterior", type=Path, metavar="POSTERIOR.npz", help="from `certify`, or from `promise`"
    )
    add_report_argument(parser)


def add_report_argument(parser: argparse.ArgumentParser) -> None:
    """Declare --report."""
    parser.add_argument(
        "--report",
        type=Path,
        metavar="FILE.html",
        help="also write a page with the promises and what they rest on",
    )


def refuse_overwriting(arguments: argparse.Namespace, inputs: Sequence[Path]) -> None:
    """Refuse an --out or a --report that is one of the inputs, or the other."""
    outputs = [arguments.out, *filter(None, [arguments.report])]
    refuse_overwrite(outputs, inputs)
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise InputError("--out and --report name the same file")


def run(arguments: argparse.Namespace) -> None:
    """Load the file, which checks it, and print its certificate."""
    refuse_overwrite(filter(None, [arguments.report]), [arguments.posterior])
    show(load_certified(arguments.posterior), arguments.report)
    print(f"verified: the contents of {arguments.posterior} give the bounds it states")


def load_certified(path: Path) -> "Posterior | RecordedPromise":
    """Read a file from `certify`, or one from `promise`."""
    from ct_adapt.sls.posterior import Posterior
    from ct_adapt.sls.recorded_promise import KIND, RecordedPromise

    return RecordedPromise.load(path) if archive_kind(path) == KIND else Posterior.load(path)


def show(certified: "Posterior | RecordedPromise", report: Path | None) -> None:
    """Print the certificate, and write its report if one is wanted."""
    from ct_adapt.sls.recorded_promise import RecordedPromise
    from ct_adapt.sls.statement import certificate_text

    if isinstance(certified, RecordedPromise):
        notes = (textwrap.fill(note, 100) for note in certified.notes())
        print(*certified.sentences(), *notes, sep="\n")
    else:
        print(certificate_text(certified))
    if report:
        from ct_adapt.reports.certificate import add_certificate
        from ct_adapt.reports.page import Page
        from ct_adapt.reports.promise import add_promise

        page = Page("Certificate")
        if isinstance(certified, RecordedPromise):
            add_promise(page, certified, is_answer=True)
        else:
            add_certificate(page, certified, is_answer=True)
        page.write(report)
        print(f"report: {report}")
