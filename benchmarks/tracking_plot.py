"""Draws the README's plot: the arm's trial, with the shipped model and posterior.

python -m benchmarks.tracking_plot docs/img/trial.png
"""

import sys

from ct_adapt.reports.trial_plots import overview
from ct_adapt.scenarios.file import load_scenario
from ct_adapt.trial.experiment import run_trial
from ct_adapt.trial.settings import Setup

if __name__ == "__main__":
    setup = Setup(load_scenario("arm"))
    overview(run_trial(setup, reuse=True)).savefig(sys.argv[1], dpi=90)
