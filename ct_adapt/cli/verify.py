"""`ct-adapt verify`: recompute a posterior's certificate from the file's own contents."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from ct_adapt.storage import refuse_overwrite

if TYPE_CHECKING:
    from ct_adapt.sls.posterior import Posterior


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments."""
    parser.add_argument("posterior", type=Path, metavar="POSTERIOR.npz")
    add_report_argument(parser)


def add_report_argument(parser: argparse.ArgumentParser) -> None:
    """Declare --report."""
    parser.add_argument(
        "--report",
        type=Path,
        metavar="FILE.html",
        help="also write a page with the promises, the signals, the gains and the bounds",
    )


def run(arguments: argparse.Namespace) -> None:
    """Load the posterior, which checks it, and print its certificate."""
    from ct_adapt.sls.posterior import Posterior

    refuse_overwrite(filter(None, [arguments.report]), [arguments.posterior])
    show(Posterior.load(arguments.posterior), arguments.report)
    print(f"verified: the controller and data in {arguments.posterior} give the bounds it states")


def show(posterior: "Posterior", report: Path | None) -> None:
    """Print the certificate, and write its report if one is wanted."""
    from ct_adapt.sls.statement import certificate_text

    print(certificate_text(posterior))
    if report:
        from ct_adapt.reports.certificate import add_certificate
        from ct_adapt.reports.page import Page

        page = Page("Certificate")
        add_certificate(page, posterior)
        page.write(report)
        print(f"report: {report}")
