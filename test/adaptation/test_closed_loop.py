"""The closed loop's learner alone: lost samples, standstills and its clock."""

import numpy as np
import pytest

from ct_adapt.adaptation.laws.closed_loop import Learner, Sample
from rigs.adaptation import pendulum
from rigs.adaptation.pendulum import Pendulum, pendulum_model


@pytest.mark.parametrize("loss", ["lost_states", "lost_samples"])
def test_it_learns_as_well_with_a_tenth_of_the_samples_lost(loss):
    assert pendulum.tracking_rmse(0, **{loss: 0.1}) < 1.3 * pendulum.tracking_rmse(0)


@pytest.mark.parametrize(
    "sensor", [{}, {"noise": 12.0}, {"counts": 4096}, {"counts": 1024, "friction": 0.0}], ids=str
)
def test_nothing_drifts_at_a_standstill_and_a_load_is_still_learned(sensor):
    before, still, after, loaded = pendulum.standstill(0, 30, **sensor)
    assert still.drift < 0.03
    assert len(still.delays) == 1
    assert after.rmse < 1.5 * before.rmse
    assert loaded.offset < 0.007


@pytest.mark.parametrize(
    ("is_moving", "load", "seconds"),
    [(True, 0.0, 0.5), (False, 0.0, 0.5), (False, 2.0, 3.0)],
    ids=["moving", "holding", "pushed off"],
)
def test_it_soon_stops_learning_from_a_sensor_that_repeats_its_value(is_moving, load, seconds):
    loop = Pendulum(0)
    loop.is_moving = is_moving
    loop.run(3)
    loop.load = load
    loop.run(0.2)
    loop.is_sensor_stuck = True
    loop.run(seconds)
    learned = loop.learner.adapted_network().adaptation
    loop.run(3)
    for name, state in loop.learner.adapted_network().adaptation.items():
        assert np.array_equal(state, learned[name])


def test_a_joint_that_friction_holds_against_a_small_motion_is_freed():
    loop = Pendulum(0, friction=1.0, size=0.01)
    loop.run(10)
    assert loop.run(5).rmse < 0.003  # without learning it is 0.012


def test_a_load_that_came_while_it_was_frozen_is_learned_at_rest():
    loop = Pendulum(0)
    loop.run(4)
    loop.is_moving = False
    loop.run(3)
    loop.learner.learning, loop.load = False, 2.0
    sag = loop.run(3).offset
    loop.learner.learning = True
    assert loop.run(10).offset < 0.005 < 0.05 < sag


def test_a_heavy_load_at_rest_leaves_no_offset():
    offsets = []
    for seed in range(5):
        loop = Pendulum(seed)
        loop.run(6 + seed)
        loop.is_moving = False
        loop.run(3)
        loop.load = -8.0
        offsets.append(loop.run(10).offset)
    assert max(offsets) < 0.02  # the feedback alone would leave about 0.4


def ramp(k, start=0.0):
    """Return sample k of an even motion under one command, for which bridging is exact."""
    return Sample(k / 100, np.array([start + k / 200, 0.5]), np.array([k / 1e4, 0.0]), np.ones(1))


def learned_from(samples):
    learner = Learner(pendulum_model())
    return [learner.update(sample) for sample in samples][-1].weights, learner.dropped


@pytest.mark.parametrize("lost", [1, 2, 3])
def test_a_short_gap_is_filled_in(lost):
    weights, dropped = learned_from(ramp(k) for k in range(60) if not 30 <= k < 30 + lost)
    assert weights == pytest.approx(learned_from(map(ramp, range(60)))[0], abs=1e-9)
    assert weights.any() and not dropped


def test_a_longer_gap_a_wrap_in_a_gap_and_a_clock_jump_are_not():
    start = [ramp(k, 2.99) for k in range(100, 130)]
    wrapped = [ramp(k, 2.49 - 2 * np.pi * (k > 130)) for k in (*range(100, 130), 131)]
    for samples, reasons in [
        ([*start, ramp(134, 2.99)], {"gap before it": 1}),
        (wrapped, {"gap before it": 1}),
        ([*start, ramp(0), ramp(1)], {"late message": 1, "clock jump before it": 1}),
        ([*start, ramp(128)], {"late message": 1}),
    ]:
        weights, dropped = learned_from(samples)
        assert np.array_equal(weights, learned_from(samples[:30])[0])
        assert dropped == reasons
