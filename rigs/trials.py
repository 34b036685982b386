"""The shipped Gazebo robots under their shipped models, in worlds other than their own."""

from contextlib import contextmanager
from dataclasses import replace

from ct_adapt.scenarios.file import load_scenario
from ct_adapt.trial.efforts import EffortRunner
from ct_adapt.trial.rig import open_rig
from ct_adapt.trial.settings import Setup


@contextmanager
def shipped_runner(name):
    setup = Setup(load_scenario(name))
    with open_rig(setup.real, setup.controller.states) as rig:
        yield EffortRunner(setup, rig, *setup.stored())


def sweep_cell(runner, inertia, noise, delay, seed, duration):
    """Return the runs of `adaptive` and `frozen`. No feature has the shape of Stribeck friction."""
    real = runner.setup.real
    world = replace(
        real,
        inertia_scale=inertia,
        actuator_delay=delay,
        position_noise=noise * real.position_noise,
        velocity_noise=noise * real.velocity_noise,
        stribeck_friction=real.coulomb_friction,
        seed=seed,
    )
    controllers = (runner.controller(name, world, seed) for name in ("adaptive", "frozen"))
    return [runner.run(controller, world, duration) for controller in controllers]
