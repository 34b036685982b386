"""The shipped inverse models against mechanics, and models that users bring."""

import numpy as np
import pytest

from ct_adapt import Network, Posterior
from ct_adapt.adaptation.inverse_model import InverseModel
from ct_adapt.errors import InputError
from ct_adapt.robot import Robot
from ct_adapt.scenarios.paths import config_folder
from rigs.robots import Bench


def torque(z):
    """Of pendulum.sdf, half-way through the sample."""
    return 0.208633 * z[:, 2] + 0.05 * z[:, 1] + 4.905 * np.sin(z[:, 0] + 0.004 * z[:, 1])


def test_the_shipped_model_is_the_nominal_pendulum(model):
    z = np.random.default_rng(0).uniform(-1, 1, (200, 3)) * [1.2, 2.0, 8.0]
    found = [model.evaluate(row[:2], row[:2] + 0.01 * row[1:])[0][0] for row in z]
    assert found == pytest.approx(torque(z), abs=0.1)


def test_far_outside_its_range_the_model_stays_bounded(model):
    frozen, features = model.evaluate(np.array([1e9, -1e9]), np.array([1e9, 1e9]))
    assert np.abs(features).max() < 100 and abs(frozen[0]) < 3 * model.peak[0]
    assert model.was_too_fast and not model.covers(np.array([9.0, 0.0]))


def test_a_model_of_the_ordinary_trainer_tracks_too(posterior):
    pytest.importorskip("torch")
    from ct_adapt.network.training import train

    z = np.random.default_rng(0).normal(0, [0.7, 1.5, 5.0], (3000, 3))
    model = InverseModel(train(z, torque(z), steps=1000).network, posterior.problem)
    each = Bench("pendulum", model=model, sine_amplitude=1.5, sine_seed=11)
    each.run(12)
    assert each.run(8).rmse < 0.004  # frozen has 0.046


def test_a_model_that_does_not_fit_the_posterior_is_refused(model, posterior):
    network, arm = model.network, Posterior.load(config_folder() / "arm_posterior.npz").problem
    *weights, last = network.weights
    base = Robot.from_mapping({"robot_type": "base"}, 1, 1)
    joints = posterior.problem.replace(robot={"robot_type": "joints"})
    for cause, wrong, problem in [
        ("a model of 6 plain inputs", network, arm),
        ("of base, and the posterior of joints", network.replace(robot=base), joints),
        ("training inputs", network.replace(training_inputs=None), posterior.problem),
        ("one robot", network.replace(weights=[*weights, -last]), posterior.problem),
        ("one robot", network.replace(weights=[*weights, 1000 * last]), posterior.problem),
    ]:
        with pytest.raises(InputError, match=cause):
            InverseModel(wrong, problem)


def test_a_model_with_its_joints_swapped_is_refused():
    network = Network.load(config_folder() / "arm_model.npz")
    *weights, last = network.weights
    swapped = network.replace(weights=[*weights, last[np.arange(len(last)) ^ 1]])
    with pytest.raises(InputError, match="order of its inputs and outputs"):
        InverseModel(swapped, Posterior.load(config_folder() / "arm_posterior.npz").problem)
