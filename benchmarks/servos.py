"""Servos and a base: what ours learns, beside direct commands and tuned peers.

python -m benchmarks.servos

The servos are Rhoban's BAM, whose friction was identified on real ones. It needs
`pip install --ignore-requires-python --no-deps better-actuator-models colorama`.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from bam.model import load_model
from bam.simulate import Simulator
from scipy.stats import gmean

from benchmarks import servo_peers
from rigs import servos
from rigs.servos import Task

SEED, TUNING_SEED = 7, 100
SECONDS, TUNING_SECONDS = 30, 20
MOTIONS = {"sines": servos.sines, "moves": servos.moves}
# BAM's motor and friction model, the servo's gain, kg at 0.2 m, Hz, and samples of delay.
SERVOS = {
    "STS3215": ("feetech_sts3215_7_4V", "m1", 16, 0.4, 50, 2),
    "MX-64": ("mx64", "m6", 16, 1.0, 50, 2),
    "MX-106\\*": ("mx106", "m6", 16, 2.0, 100, 5),
    "ST3025\\*": ("waveshare_st3025", "m6", 16, 0.8, 50, 4),
    "STS3215 12 V\\*": ("feetech_sts3215_12V", "m5", 16, 0.6, 30, 1),
}
CHANGE = 20  # s, at which the ground becomes grass


class BamServo:
    """A servo of BAM's under a pendulum, with an encoder of 4,096 counts."""

    robot_type = "position_joints"

    def __init__(self, motor, friction, gain, mass):
        model = load_model(motor_name=motor, model=friction)
        model.actuator.load_log({"kp": gain, "mass": mass, "arm_mass": 0.0, "length": 0.2})
        self._actuator, self._simulator = model.actuator, Simulator(model)
        self._simulator.reset(np.zeros(1), np.zeros(1))

    @property
    def state(self):
        return self._simulator.q.copy()

    def measure(self):
        return np.round(self.state / servos.COUNT) * servos.COUNT

    def advance(self, command, dt):
        simulator, steps = self._simulator, math.ceil(dt / servos.STEP - 1e-9)
        simulator.q, simulator.dq = simulator.q + 0 * command, simulator.dq + 0 * command
        for _ in range(steps):
            volts = self._actuator.compute_control(command, self.state, simulator.dq, dt / steps)
            simulator.step(volts, True, dt / steps)


def our_run(make_robot, task):
    robot = make_robot()
    controller = servos.ours(robot, task.rate)
    run = servos.follow(robot, task, controller)
    assert not controller.stopped, controller.stopped
    return run


def while_learning(ours, direct):
    """Return the worst ratio of the two errors in any of the first ten seconds."""
    return np.max([ours.rmse(t, t + 1) / direct.rmse(t, t + 1) for t in range(10)], axis=0)


def compare(make_robot, make_task, knobs=(True, True, True)):
    """Return the errors of direct, the peer and ours in mrad, and then our ratios."""
    tuning, task = replace(make_task(TUNING_SEED), seconds=TUNING_SECONDS), make_task(SEED)
    gains = servo_peers.tuned(make_robot, tuning, knobs)
    direct, ours = servo_peers.direct(make_robot(), task), our_run(make_robot, task)
    peer = servo_peers.run(make_robot(), task, gains[:, None])
    errors = [1e3 * run.rmse() for run in (direct, peer, ours)]
    ratios = [errors[2] / errors[0], errors[2] / errors[1], ours.roughness() / peer.roughness()]
    return np.ravel([*errors, *ratios, while_learning(ours, direct)])


def print_row(*cells):
    texts = [
        cell if isinstance(cell, str) else f"{cell:.{2 if cell < 10 else 3}g}" for cell in cells
    ]
    print(f"| {' | '.join(texts)} |", flush=True)


def print_head(*names):
    print()
    print_row(*names)
    print("|---" * len(names) + "|")


def print_comparison_head(first, peer):
    ratios = "÷ direct", "÷ peer", "Roughness ÷ peer", "While it learns"
    print_head(first, "Direct", peer, "Ours", *ratios)


def task_of(motion, is_streamed, rate, delay, seed):
    return Task(motion(seed, SECONDS), is_streamed, rate, delay, SECONDS)


def print_servos(is_streamed):
    print_comparison_head("Servo", "Lead and PI")
    rows = []
    for name, (*servo, rate, delay) in SERVOS.items():
        for label, motion in MOTIONS.items():
            make_task = partial(task_of, motion, is_streamed, rate, delay)
            rows.append(compare(partial(BamServo, *servo), make_task))
            print_row(f"{name}, {label}", *rows[-1])
    print_row("Geometric mean", *gmean(rows))


def print_leader_arm():
    print_comparison_head("Servo", "Lead and PI")
    for name, (*servo, rate, delay) in list(SERVOS.items())[:2]:
        for messages in (50, 30, 10):

            def motion(seed, seconds, messages=messages):
                return servos.from_leader_arm(servos.moves(seed, seconds), seconds, messages)

            make_task = partial(task_of, motion, True, rate, delay)
            print_row(f"{name}, {messages} Hz", *compare(partial(BamServo, *servo), make_task))


def print_stiff_drives():
    print_comparison_head("Commands", "Lead")
    for name, drive in (
        ("Velocities", servos.StiffDrive),
        ("Positions", servos.StiffPositionDrive),
    ):
        for is_streamed in (False, True):
            for label, motion in MOTIONS.items():
                make_task = partial(task_of, motion, is_streamed, 100, 2)
                row = compare(drive, make_task, knobs=(True, False, False))
                print_row(f"{name}, {label}{', streamed' if is_streamed else ''}", *row)


def onto_grass(t, base):
    base.ground = servos.GRASS if t >= CHANGE else servos.ASPHALT


def print_base():
    names = "Direct", "PI", "Ours", "÷ direct", "÷ PI", "÷ PI, the first 10 s on grass"
    print_head("Twists", *names, "Roughness ÷ PI", "While it learns")
    for label, motion in (("Ramps", servos.twists), ("Curves", servos.curves)):
        tuning, *tasks = (
            Task(motion(seed, 2 * CHANGE), True, 50, 4, 2 * CHANGE, onto_grass)
            for seed in (TUNING_SEED, *range(SEED, SEED + 4))
        )
        roughest = 1.25 * our_run(servos.SkidSteer, tuning).roughness()
        tune = partial(servo_peers.tuned, servos.SkidSteer, tuning, (False, True, True))
        gains = np.transpose([tune(roughest[axis], False, axis) for axis in range(2)])
        runs = (
            [servo_peers.direct(servos.SkidSteer(), task) for task in tasks],
            [servo_peers.run(servos.SkidSteer(), task, gains, False) for task in tasks],
            [our_run(servos.SkidSteer, task) for task in tasks],
        )
        direct, peer, ours = map(pooled, runs)
        errors = [1e3 * run.rmse(CHANGE + 10) for run in (direct, peer, ours)]
        early = ours.rmse(CHANGE, CHANGE + 10) / peer.rmse(CHANGE, CHANGE + 10)
        rough = gmean([o.roughness() / p.roughness() for p, o in zip(*runs[1:], strict=True)])
        columns = [*errors, errors[2] / errors[0], errors[2] / errors[1], early, rough]
        rows = np.transpose([*columns, while_learning(ours, direct)])
        for axis, row in zip(("speed", "yaw rate"), rows, strict=True):
            print_row(f"{label}, {axis}", *row)


def pooled(runs):
    """Return a run whose error at each sample is the RMS of theirs."""
    return runs[0]._replace(errors=np.sqrt(np.mean([run.errors**2 for run in runs], axis=0)))


if __name__ == "__main__":
    print_servos(is_streamed=False)
    print_servos(is_streamed=True)
    print_leader_arm()
    print_stiff_drives()
    print_base()
