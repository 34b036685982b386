"""Tracking with a URDF as the prior, on an arm in MuJoCo that differs from it."""

import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("pinocchio")
pytest.importorskip("mujoco")

from ct_adapt import InputError, Network
from ct_adapt.adaptation.arm.design import arm_network, arm_problem, bandwidth_for
from ct_adapt.adaptation.laws.loop_learner import Adaptation, Sample
from ct_adapt.control.learned import Mode
from ct_adapt.control.learning import inverse_model, learner_for
from ct_adapt.control.loop import ControlLoop
from ct_adapt.control.settings import ControlSettings
from ct_adapt.robot.rigid_body import RigidBody
from ct_adapt.robot.urdf import parse_urdf
from ct_adapt.samples.wrap import short_way
from ct_adapt.trial.composite import Composite
from ct_adapt.trial.controllers import Adaptive
from rigs.arms import SIX_JOINTS
from rigs.mujoco_arm import Moves, MujocoArm, World, run
from rigs.urdf_arms import TWO_LINKS, files_of

FRICTION, DAMPING = (3, 3, 2, 0.6, 0.6, 0.5), (2, 2, 1.5, 0.4, 0.4, 0.3)
MOVES = Moves.between([-0.9] * 6, [0.9] * 6, 4, seed=1)
SHORT = Moves(MOVES.poses[:3])


@cache
def files(compensates_gravity=False, is_continuous=False):
    text = SIX_JOINTS.read_text()
    if is_continuous:
        text = text.replace('"pan" type="revolute"', '"pan" type="continuous"')
    arm = parse_urdf(text)
    body = RigidBody(arm.text, arm.names, (0.1,), compensates_gravity)
    robot = {"command_min": list(-arm.effort), "command_max": list(arm.effort)}
    network, posterior = files_of(body, robot | {"angles": [0] if is_continuous else []})
    return inverse_model(network, posterior.problem), posterior


class Session:
    """A controller and an arm. `sensor` stands between the two."""

    def __init__(self, moves=SHORT, model=None, is_continuous=False, settings=None, **world):
        self.world, self.moves = World(**{"friction": FRICTION, "damping": DAMPING} | world), moves
        usual, posterior = files(self.world.compensates_gravity, is_continuous)
        self.model = model = model or usual
        settings = ControlSettings(trajectory_topic="trajectory", **settings or {})
        self.loop, self.learner = ControlLoop(posterior, settings, model), learner_for(model)
        self.controller = Adaptive(self.loop, self.learner)
        self.arm = MujocoArm(model.network.body.urdf, self.world, moves.poses[0])
        self.sensor = lambda t, state: state

    def step(self, t, state):
        state = self.sensor(t, state)
        command = None if state is None else self.controller.step(t, state)
        if t == 0:
            self.loop.motion.follow(0.0, *self.moves.waypoints())
        return command

    def lose_predictor(self, when):
        def before(t):
            if t >= when:
                self.controller.learn = lambda: None

        return before

    def run(self, before=lambda t: None):
        """Return the result, whose RMSE is that of the second half."""
        result = run(self.arm, self.moves, self.step, before)
        assert self.loop.stopped is None
        return result


@cache
def practised():
    session = Session(MOVES)
    return session, session.run()


def test_it_finds_the_payload_the_friction_and_the_noise():
    found = practised()[0].learner.found()
    assert found["delay"] == 2
    assert found["payload_mass"] == pytest.approx(1.5, abs=0.15)
    assert found["dry_friction"] == pytest.approx(FRICTION, rel=0.1)
    assert found["viscous_friction"] == pytest.approx(DAMPING, rel=0.15)
    assert found["armature"] == pytest.approx([0.13] * 6, abs=0.05)
    assert found["position_noise"] == pytest.approx([2 * np.pi / 2**19 / 12**0.5] * 6, rel=0.7)


@pytest.mark.parametrize(
    "world",
    [{"delay": 1, "picks": True}, {"delay": 3, "is_geared": True, "velocity_noise": None}],
    ids=["picking", "geared, with no velocities"],
)
def test_it_tracks_better_than_composite_control_that_is_told_the_delay(world):
    session = Session(MOVES, **world)
    ours, body, delay = session.run(), session.model.network.body, world["delay"]
    peer = Composite(body, session.loop.robot, 0.01, delay, 55 / (delay + 1))
    arm = MujocoArm(body.urdf, session.world, MOVES.poses[0])
    theirs = run(arm, MOVES, lambda t, state: peer.step(t, state, MOVES.at))
    assert session.learner.delay == delay
    assert ours.rmse < theirs.rmse < 4e-3


def test_the_bandwidth_follows_the_delay_and_the_noise():
    sessions = [Session(MOVES, delay=d, picks=True) for d in (1, 4)] + [Session(bits=13)]
    assert all(session.run().rmse < 0.01 for session in sessions)
    prompt, late, coarse = (session.loop.adaptive.bandwidths.mean() for session in sessions)
    assert prompt > 1.1 * late > 1.5 * coarse
    body, robot = sessions[0].model.network.body, sessions[0].loop.robot
    prompt, late, noisy = (bandwidth_for(body, robot, 0.01, *c) for c in [(1, 0), (4, 0), (1, 0.2)])
    assert prompt > 1.3 * max(late, noisy)


def test_the_feedback_causes_the_same_acceleration_at_every_pose():
    model, posterior = files()
    feedback = np.random.default_rng(0).normal(size=6)
    for pose in MOVES.poses:
        loop = ControlLoop(posterior, ControlSettings(trajectory_topic="trajectory"), model)
        loop.step(0.0, np.append(pose, np.zeros(6)))
        scheduled = loop.feedforward.scheduled(feedback)
        acceleration = np.linalg.solve(model.dynamics.inertia(pose), scheduled)
        assert 0.01 * acceleration == pytest.approx(posterior.problem.B[6:] @ feedback)
        assert loop.feedforward.unscheduled(scheduled) == pytest.approx(feedback)


def test_drives_that_carry_the_weight_are_not_sent_it():
    result = Session(compensates_gravity=True, payload=0.0, mass_error=0.0).run()
    assert np.abs(result.command[:40]).max() < 0.1
    assert result.rmse < 1e-3


def test_a_continuous_joint_goes_through_its_wrap():
    poses = SHORT.poses.copy()
    poses[:, 0] = [2.5, 4.0, 2.4]
    session = Session(Moves(poses), is_continuous=True)
    session.sensor = lambda t, state: np.append(short_way(state[0]), state[1:])
    assert session.run().rmse < 1e-3


def test_lost_states_and_a_glitch_do_little_harm():
    session, random = Session(MOVES), np.random.default_rng(0)

    def sensor(t, state):
        state[1] += 0.01 * (round(t, 2) == 7.0)
        return None if t and random.random() < 0.05 else state

    session.sensor = sensor
    assert session.run().rmse < 2e-3


def test_the_network_learns_some_of_what_physics_leaves():
    """A spring on the upright first joint is an effort that no rigid body or friction explains."""
    session = Session(Moves.between([-0.9] * 6, [0.9] * 6, 8, seed=2), cable=0.5)
    session.run()
    model, motions = session.model, np.zeros((2, 3, 6))
    values = model.values(session.learner.snapshot()["weights"][2])
    motions[:, 0, 0] = -0.5, 0.5
    left, right = (model.command(values, motion)[0] for motion in motions)
    assert 0.1 < right - left < 0.6  # of 0.5 in all; it learns slowly


def test_a_pause_keeps_the_payload_and_the_friction():
    session, frozen = Session(MOVES), Session()
    paused = session.run(session.lose_predictor(4.9))
    assert session.loop.adaptive.mode is Mode.STALE
    assert session.loop.adaptive.bandwidths.max() < 12
    assert paused.rmse < 0.2 * frozen.run(frozen.lose_predictor(0)).rmse


def test_a_restart_keeps_them_too(tmp_path):
    session, first = practised()
    session.learner.adapted_network().save(tmp_path / "learned.npz")
    model = inverse_model(Network.load(tmp_path / "learned.npz"), session.model.problem)
    again = Session(model=model)
    found, before = again.learner.found(), session.learner.found()
    assert (found["delay"], found["payload_mass"]) == (
        2,
        pytest.approx(before["payload_mass"], abs=0.02),
    )
    assert np.abs(again.run().error).max() < 0.2 * np.abs(first.error).max()


def test_a_saved_state_of_format_2_still_means_the_same():
    network = Network.load(Path(__file__).with_name("two_links_learned.npz"))
    problem = files_of(TWO_LINKS, {"command_min": -20, "command_max": 20})[1].problem
    found = learner_for(inverse_model(network, problem)).found()
    assert (found["delay"], found["payload_mass"]) == (2, pytest.approx(0.4300, abs=1e-3))
    assert found["dry_friction"] == pytest.approx([0.7819, 0.1495], abs=1e-3)


def test_any_weights_leave_the_command_finite_and_within_the_correction_limit():
    session, random = Session(settings={"correction_limit": 2.0}), np.random.default_rng(0)
    loop, state = session.loop, session.arm.measure()
    for k in range(300):
        weights = random.normal(size=session.model.prior.shape) * 10.0 ** random.uniform(-3, 5)
        loop.adaptive.offer(Adaptation(0.01 * k, k % 9, weights))
        assert np.isfinite(loop.step(0.01 * k, random.normal(state, 1e-5))).all()
        assert np.abs(loop.adaptive.correction).max() <= 2.0
    assert loop.stopped is None


def test_wild_samples_leave_the_learner_finite():
    learner, random = learner_for(files()[0]), np.random.default_rng(0)
    for k in range(600):
        wild = random.normal(size=30) * 10.0 ** random.uniform(-8, 13)
        answer = learner.update(Sample(0.01 * k, *np.split(wild, [12, 24])))
        assert np.isfinite(answer.weights).all()


def test_files_that_do_not_belong_together_are_refused():
    model, posterior = files()
    network, body = model.network, model.network.body
    with pytest.raises(InputError, match="2 effort_joints, and the posterior of 6"):
        inverse_model(arm_network(TWO_LINKS, 0.01), posterior.problem)
    heavy = RigidBody(body.urdf, body.joints, (1.0,))
    with pytest.raises(InputError, match="do not describe one robot"):
        inverse_model(network, arm_problem(heavy, posterior.problem.robot, 0.01, 10, horizon=5))
    with pytest.raises(InputError, match="not one for tracking"):
        inverse_model(Network([np.eye(6)], [np.zeros(6)], body=body), posterior.problem)


def test_without_pinocchio_only_a_urdf_is_refused():
    program = """
import sys; sys.modules["pinocchio"] = None
import ct_adapt.control.learning
from ct_adapt.adaptation.arm.design import arm_network, RigidBody
arm_network(RigidBody("<robot/>", ("a",)), 0.01)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "InputError: the dynamics of a URDF need Pinocchio" in result.stderr
