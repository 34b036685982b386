"""The law for servos and bases, on closed-form robots that share no code with it."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

from ct_adapt import InputError, Network
from ct_adapt.adaptation.laws.loop_learner import Adaptation, Sample
from ct_adapt.adaptation.servo import ServoLearner, ServoModel
from ct_adapt.adaptation.servo.features import DERIVATIVE, OFFSET, PROPORTIONAL, TRUST
from ct_adapt.adaptation.settings import LearnerSettings
from ct_adapt.control.servo import ServoLoop, servo_loop
from ct_adapt.control.settings import ControlSettings
from ct_adapt.sls.recorded_promise import promise_from_recording
from ct_adapt.trial import servo_peers
from ct_adapt.trial.controllers import Adaptive, Controller
from ct_adapt.trial.servo_peers import Gains
from rigs import servos
from rigs.servos import HobbyServo, SkidSteer, SpeedServo, Task

moves = cache(servos.moves)
SAVED = Path(__file__).with_name("servo_format_2.npz")


def peer_run(robot, task, gains):
    names = [f"axis{i}" for i in range(len(robot.state))]
    return servos.follow(
        robot, task, servo_peers.peer(servos.settings_for(robot, task.rate), names, gains)
    )


def work(make_robot):
    if make_robot is SkidSteer:
        return Task(servos.twists(1, 12), True, delay=4, seconds=12)
    return Task(moves(1, 12), seconds=12)


@cache
def practice(make_robot):
    """Return the run from knowing nothing, and the learner."""
    robot = make_robot()
    controller = servos.ours(robot)
    return servos.follow(robot, work(make_robot), controller), controller.student.learner


def practised(make_robot, **settings):
    """Return a robot, and a controller that starts from what `practice` has learned."""
    robot, learner = make_robot(), practice(make_robot)[1]
    declared = servos.settings_for(robot, **settings)
    problem = ServoModel.declared(declared, learner.model.problem.commands).problem
    model = ServoModel(learner.adapted_network(), problem)
    return robot, Adaptive(ServoLoop(model, declared), ServoLearner(model))


def until(motion, end, then=None):
    """Return the motion, held from `end` on, or replaced by a constant."""
    if then is None:
        return lambda t, *order: motion(np.minimum(t, end), *order)
    return lambda t: np.where(np.asarray(t)[..., None] < end, motion(t), then)


every_kind = pytest.mark.parametrize("make_robot", [HobbyServo, SpeedServo, SkidSteer])


@pytest.mark.parametrize(
    ("make_robot", "share"), [(HobbyServo, 0.05), (SpeedServo, 0.3), (SkidSteer, 0.45)]
)
def test_it_soon_beats_direct_commands_and_is_no_worse_meanwhile(make_robot, share):
    ours, direct = practice(make_robot)[0], peer_run(make_robot(), work(make_robot), Gains())
    assert (ours.rmse(6) < share * direct.rmse(6)).all()
    for t in range(0, 10, 2):
        assert (ours.rmse(t, t + 2) < 1.1 * direct.rmse(t, t + 2)).all()
    assert ours.commands[:25] == pytest.approx(direct.commands[:25], abs=1e-3)


@pytest.mark.parametrize(("is_streamed", "share"), [(False, 0.4), (True, 0.6)])
def test_it_beats_lead_and_pi_with_commands_as_smooth(is_streamed, share):
    task, robot = Task(moves(2, 12), is_streamed, seconds=12), HobbyServo()
    ours = servos.follow(robot, task, servos.ours(robot))
    peer = peer_run(HobbyServo(), task, Gains(0.08, 1.0, 10.0, delay=2))
    assert peer.rmse(5) < 0.01
    assert ours.rmse(5) < share * peer.rmse(5)
    assert ours.roughness(5) < 1.2 * peer.roughness(5)


@pytest.mark.parametrize(("rate", "delay", "lag"), [(20, 1, 0.1), (50, 9, 0.05), (200, 12, 0.08)])
def test_it_finds_how_late_the_servo_is_at_any_rate(rate, delay, lag):
    robot = HobbyServo(lag)
    controller = servos.ours(robot, rate)
    run = servos.follow(robot, Task(moves(1, 12), False, rate, delay, seconds=8), controller)
    found = controller.student.learner.found()
    assert found["delay"] / rate + found["lags"][0] == pytest.approx(
        (delay + 0.5) / rate + lag, abs=0.012
    )
    assert found["delay"] / rate == pytest.approx(delay / rate, abs=0.051)
    assert run.rmse(5) < 0.008


def test_it_learns_the_loads_that_joints_put_on_each_other():
    arm, task = servos.HobbyArm(3), Task(moves(1, 14, 3), seconds=14)
    assert servos.follow(arm, task, servos.ours(arm)).rmse(8).max() < 0.006


@pytest.mark.parametrize("drive", [servos.StiffDrive, servos.StiffPositionDrive])
def test_a_stiff_drive_is_not_spoilt(drive):
    task, robot = Task(moves(1, 12), rate=100, seconds=8), drive()
    lead = peer_run(drive(), task, Gains(1 / 60 if drive is servos.StiffDrive else 0.01, delay=2))
    assert servos.follow(robot, task, servos.ours(robot, 100)).rmse(4) < lead.rmse(4) < 0.003


def test_it_keeps_up_with_a_change_of_ground():
    base, controller = practised(SkidSteer)
    base.ground, task = servos.GRASS, Task(servos.curves(2, 12), True, delay=4, seconds=12)
    direct = peer_run(SkidSteer(servos.GRASS), task, Gains())
    assert (servos.follow(base, task, controller).rmse(6) < 0.2 * direct.rmse(6)).all()


@every_kind
def test_the_next_start_goes_on_from_what_was_saved(make_robot, tmp_path):
    first, learner = practice(make_robot)
    learner.adapted_network().save(tmp_path / "learned.npz")
    model = ServoModel(Network.load(tmp_path / "learned.npz"), learner.model.problem)
    resumed = ServoLearner(model, LearnerSettings(max_delay=20))
    before, after = (
        each.delay / 50 + np.array(each.found()["lags"]) for each in (learner, resumed)
    )
    assert after == pytest.approx(before, abs=0.01)
    robot, task = make_robot(), work(make_robot)
    controller = Adaptive(ServoLoop(model, servos.settings_for(robot)), resumed)
    second = servos.follow(
        robot, Task(task.motion, task.is_streamed, 50, task.delay, 2), controller
    )
    assert (second.rmse(0.5, 1.5) < 0.7 * first.rmse(0.5, 1.5)).all()


def test_format_2_still_opens():
    """This file is never made again."""
    problem = ServoModel.declared(servos.settings_for(HobbyServo()), ["axis0"]).problem
    learner = ServoLearner(ServoModel(Network.load(SAVED), problem))
    weights = learner.update(Sample(0.0, *np.zeros((3, 1)))).weights
    assert (learner.delay, weights[0, TRUST]) == (3, 1.0)
    assert weights[0, [0, 1, 4, OFFSET + 1]] == pytest.approx(
        [0.05795421, 0.001399886, 0.00944706, 0.04066884], rel=1e-5
    )


def test_what_was_learned_belongs_to_the_kind_the_names_and_the_rate():
    def fingerprint(names=("a",), **changes):
        settings = {"robot_type": "position_joints", "control_rate": 50} | changes
        return ServoModel.declared(ControlSettings(**settings), names).fingerprint

    others = fingerprint(["b"]), fingerprint(control_rate=60), fingerprint(robot_type="base")
    assert fingerprint() == fingerprint(speed_limit=1)
    assert len({fingerprint(), *others}) == 4


@every_kind
def test_commands_pass_through_once_the_predictor_dies(make_robot):
    robot, controller = practised(make_robot)
    alone, learn = Controller(controller.loop), controller.step
    controller.step = lambda t, state: (learn if t < 3 else alone.step)(t, state)
    task = work(make_robot)
    task = Task(task.motion, task.is_streamed, 50, task.delay, 7)
    run = servos.follow(robot, task, controller)
    plain, tolerance = task.motion(task.times), 1e-6
    if make_robot is SpeedServo:
        plain, tolerance = task.motion(task.times, 1) - 2 * run.errors, 0.02
    is_moving = np.abs(plain[:, 0]) > 0.05
    assert np.abs(run.commands - plain)[50:150].max() > 0.05
    assert np.abs(run.commands - plain)[225:][is_moving[225:]].max() < tolerance
    assert controller.loop.adaptive.mode.value == "predictions are stale"


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("make_robot", [HobbyServo, SpeedServo])
def test_a_joint_at_rest_does_not_hunt(make_robot, is_streamed):
    robot, controller = practised(make_robot)
    robot.friction *= 2
    run = servos.follow(robot, Task(until(moves(1, 12), 4), is_streamed, seconds=12), controller)
    assert np.ptp(run.commands[350:]) == np.ptp(run.errors[350:]) == 0
    assert abs(run.errors[-1]) < 0.01
    assert make_robot is HobbyServo or run.commands[-1] == 0


def test_a_load_that_comes_at_rest_is_taken_up():
    robot, controller = practised(HobbyServo)

    def pick_up(t, robot):
        robot.weight = 0.04 if t < 5.5 else 0.12

    motion = until(moves(1, 12), 4)
    run = servos.follow(robot, Task(motion, seconds=8, change=pick_up), controller)
    assert abs(run.errors[-1]) < 0.2 * np.abs(run.errors[275:]).max() > 0.003


def test_a_step_in_the_target_is_not_overshot():
    robot, controller = practised(HobbyServo)
    task = Task(until(lambda t: 0 * np.asarray(t)[..., None], 1, then=0.8), True, seconds=4)
    run = servos.follow(robot, task, controller)
    assert abs(run.errors[-1]) < 0.005
    assert run.errors.max() < 0.012


def test_a_zero_twist_is_a_true_stop():
    base, controller = practised(SkidSteer)
    task = Task(
        until(lambda t: np.ones((*np.shape(t), 2)) * [0.6, -0.8], 3, then=0.0), True, 50, 4, 6
    )
    commands = servos.follow(base, task, controller).commands
    assert (commands[140] * [1, -1] > [0.6, 0.9]).all()
    assert (commands[150:] * [1, -1] >= 0).all()
    assert not commands[165:].any()


@pytest.mark.parametrize("seed", range(2))
@every_kind
def test_no_answer_of_the_predictor_takes_a_command_past_a_limit(make_robot, seed):
    robot, random, task = make_robot(), np.random.default_rng(seed), work(make_robot)
    limits = {"correction_limit": 0.2, "error_limit": 1e3, "acceleration_limit": 100}
    if make_robot is not SkidSteer:
        limits |= {"position_min": -1.1, "position_max": 1.1, "speed_limit": 3.3}
    controller = Controller(servos.ours(robot, **limits).loop)
    loop, corrections = controller.loop, []

    def step(t, state):
        weights = random.normal(0, 10.0 ** random.uniform(-3, 3), loop.model.prior.shape)
        weights[:, TRUST] = 1.0
        loop.adaptive.offer(Adaptation(t, random.integers(0, 30), weights))
        command = loop.step(t, state)
        corrections.append(loop.adaptive.correction + loop.adaptive.feedback)
        return command

    controller.step = step
    commands = servos.follow(
        robot, Task(task.motion, seed > 0 or task.is_streamed, seconds=3), controller
    ).commands
    largest, rate = {HobbyServo: (1.1, 3.3), SpeedServo: (3.3, 100), SkidSteer: ((1.5, 4), 100)}[
        make_robot
    ]
    assert (np.abs(commands) <= largest).all()
    assert loop.stopped or np.abs(np.diff(commands, axis=0)).max() <= rate / 50 + 1e-9
    assert make_robot is SpeedServo or np.abs(corrections).max() <= 0.2 + 1e-9
    assert np.abs(corrections).max() > 0.05


def test_feedback_that_is_too_strong_backs_off():
    robot, controller = practised(HobbyServo)
    offer = controller.loop.adaptive.offer

    def stronger(adaptation):
        adaptation.weights[:, PROPORTIONAL : DERIVATIVE + 1] *= 6
        offer(adaptation)

    controller.loop.adaptive.offer = stronger
    run = servos.follow(robot, Task(servos.sines(1, 16), seconds=16), controller)
    assert (run.rmse(12) < 0.01, controller.stopped) == (True, "")


def test_it_is_not_certified_until_its_own_promise_holds(tmp_path):
    path, task = tmp_path / "promise.npz", Task(servos.sines(1, 14), seconds=14)
    robot, controller = practised(HobbyServo, promise=str(path))
    errors, promised = servos.follow(robot, task, controller).errors, controller.loop.promised
    assert "ct-adapt promise" in controller.loop.objection
    recording = np.tile(np.abs(errors[100:]) + servos.COUNT, (10, 1))
    promise_from_recording([recording], 0.02, promised.labels, share=0.9, settling=1.0).save(path)
    robot, controller = practised(HobbyServo, promise=str(path))
    servos.follow(robot, Task(task.motion, seconds=4), controller)
    assert controller.loop.objection is None


@pytest.mark.parametrize(
    ("changes", "names", "cause"),
    [
        ({"robot_type": "effort_joints"}, ["a"], "robot_type that is one of"),
        ({"control_rate": None}, ["a"], "control_rate is needed"),
        ({}, [], "command_names must name"),
        ({"states": ["q", "v"]}, ["a"], "states must name 1"),
        ({"command_offset": 1}, ["a"], "command_offset"),
        ({"speed_limit": [1, 2]}, ["a"], "speed_limit must have 1"),
    ],
)
def test_settings_that_do_not_suit_are_refused(changes, names, cause):
    settings = {"robot_type": "position_joints", "control_rate": 50} | changes
    with pytest.raises(InputError, match=cause):
        servo_loop(ControlSettings(**settings), names)
