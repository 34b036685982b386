from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.signal import dlsim

from ct_adapt import InputError
from ct_adapt.plants.faults import FaultSettings, FaultyPlant
from ct_adapt.plants.lti import Lti, LtiSettings
from ct_adapt.plants.passive import full_command
from ct_adapt.plants.van_der_pol import VanDerPol, VanDerPolSettings, simulate

ECHO = LtiSettings(A=[0], B=[1])  # its state is the command that acted last


@pytest.mark.parametrize(("epsilon", "dt", "tolerance"), [(1.5, 0.01, 1e-6), (100, 0.1, 0.02)])
def test_van_der_pol_agrees_with_scipy(epsilon, dt, tolerance):
    def rate(_, state):
        return [epsilon * (state[0] - state[0] ** 3 / 3 - state[1]), state[0]]

    t, states, rates = simulate(VanDerPolSettings(epsilon=epsilon, dt=dt), 5)
    exact = solve_ivp(rate, (0, 5), [1, 0], "LSODA", t_eval=t, rtol=1e-11, atol=1e-11).y.T
    np.testing.assert_allclose(states, exact, atol=tolerance)
    np.testing.assert_allclose(rates, [rate(0, state) for state in states], atol=1e-9)


def test_lti_agrees_with_scipy():
    random = np.random.default_rng(0)
    a, b, commands = (random.normal(size=shape) / 2 for shape in [(3, 3), (3, 2), (20, 2)])
    plant = Lti(LtiSettings(A=a.ravel(), B=b.ravel(), initial_state=[1, 2, 3]))
    for command, state in zip(
        commands, dlsim((a, b, np.eye(3), 0 * b, 1), commands, x0=[1, 2, 3])[2], strict=True
    ):
        np.testing.assert_allclose(plant.measure().position, state)
        plant.advance(command)


def test_lti_refuses_wrong_shapes():
    with pytest.raises(InputError, match="A must be square"):
        LtiSettings(A=[1, 2, 3], B=[1])
    with pytest.raises(InputError, match="B must have 2 equal rows"):
        LtiSettings(A=[1, 0, 0, 1], B=[1, 2, 3])
    with pytest.raises(InputError, match="keep their shapes"):
        Lti(ECHO).retune(replace(ECHO, B=[1, 1]))


def measured(faults, commands, system=ECHO):
    plant, positions = FaultyPlant(Lti(system), faults), []
    for command in commands:
        plant.advance(None if command is None else np.array([command]))
        positions.append(plant.measure().position[0])
    return positions


def test_delays_add_up():
    faults = FaultSettings(sensor_delay=1, actuator_delay=2)
    assert measured(faults, [1, 2, 3, 4, 5]) == [0, 0, 0, 1, 2]


def test_a_command_is_held_until_it_times_out():
    faults = FaultSettings(dt=0.1, command_timeout=0.3)
    assert measured(faults, [7, None, None, None, None, 8]) == [7, 7, 7, 0, 0, 8]


def test_noise_and_disturbance_are_seeded_and_independent():
    faults, system = FaultSettings(position_noise=0.3), replace(ECHO, disturbance_std=0.4)
    first = measured(faults, [0] * 4000, system)
    assert first == measured(faults, [0] * 4000, system)
    assert first != measured(replace(faults, seed=1), [0] * 4000, system)
    assert np.std(first) == pytest.approx(0.5, rel=0.04)


def test_an_encoder_rounds_to_its_nearest_step():
    faults = FaultSettings(position_resolution=0.25)
    assert measured(faults, [0.1, 0.13, -0.4, 7.0]) == [0, 0.25, -0.5, 7.0]
    noisy = measured(replace(faults, position_noise=0.1), [0.1] * 50)
    assert {0, 0.25} <= set(noisy) <= {-0.25, 0, 0.25, 0.5}


@pytest.mark.parametrize("share", [0.0, 0.1, 1.0])
def test_packets_are_lost_at_their_share_and_leave_the_noise_alone(share):
    plant = FaultyPlant(Lti(ECHO), FaultSettings(position_noise=1.0, packet_loss=share))
    positions, lost = np.array(
        [(plant.measure().position[0], plant.is_lost) for _ in range(2000)]
    ).T
    assert lost.mean() == pytest.approx(share, abs=0.02 if share == 0.1 else 0)
    assert positions.tolist() == np.random.default_rng([0, 1]).normal(size=2000).tolist()


@pytest.mark.parametrize(("kind", "settings"), [(Lti, ECHO), (VanDerPol, VanDerPolSettings())])
def test_a_reset_plant_moves_as_a_new_one(kind, settings):
    used, other = kind(settings), replace(settings, seed=3, disturbance_std=0.5)
    used.advance(np.ones(1))
    used.reset(other)
    new = kind(other)
    for plant in (used, new):
        plant.advance(np.ones(1))
    assert np.concatenate(used.measure()).tolist() == np.concatenate(new.measure()).tolist()


THREE_INPUTS = Lti(LtiSettings(A=[0], B=[1, 1, 1]))


@pytest.mark.parametrize(
    ("names", "efforts", "command"),
    [
        (["u2", "u0"], [1, 2], [2, 0, 1]),
        ([], [1, 2, 3], [1, 2, 3]),
        (["a", "b", "c"], [1, 2, 3], [1, 2, 3]),
    ],
)
def test_efforts_go_by_name_or_in_order_and_the_rest_is_passive(names, efforts, command):
    assert full_command(THREE_INPUTS, names, efforts).tolist() == command


@pytest.mark.parametrize(
    ("names", "efforts", "cause"),
    [
        (["u1", "u0", "uu2"], [1, 2, 3], "did you mean 'u2'"),
        (["a"], [1], "actuated joint 'a'"),
        (["u0", "u0"], [1, 2], "none twice"),
        (["u0", "u1"], [1], "needs 2 efforts"),
        ([], [1], "needs 3 efforts"),
    ],
)
def test_efforts_that_might_reach_the_wrong_joint_are_refused(names, efforts, cause):
    with pytest.raises(InputError, match=cause):
        full_command(THREE_INPUTS, names, efforts)
