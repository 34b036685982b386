"""Which controllers a trial compares, for each kind of robot."""

from ct_adapt.errors import InputError
from ct_adapt.trial.rig import Rig
from ct_adapt.trial.runs import Runner, Tell
from ct_adapt.trial.settings import Setup


def make_runner(setup: Setup, rig: Rig, reuse: bool, tell: Tell) -> Runner:
    """Prepare the controllers. With `reuse`, take the scenario's model and posterior."""
    if setup.takes_efforts:
        from ct_adapt.trial.efforts import EffortRunner

        if reuse:
            return EffortRunner(setup, rig, *setup.stored())
        return EffortRunner.prepared(setup, rig, tell)
    if reuse:
        raise InputError("--reuse is for joints that take efforts: this robot needs no model")
    from ct_adapt.trial.servos import ServoRunner

    return ServoRunner(setup, rig)
