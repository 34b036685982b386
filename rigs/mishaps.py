"""What can go wrong with a robot. Each function lets it happen to one kind, and returns figures.

Distances are those of the first state, and speeds its rate of change.
"""

import math
from functools import cache
from types import SimpleNamespace as Figures

import numpy as np

from ct_adapt import InputError
from ct_adapt.samples.wrap import short_way
from rigs import servos
from rigs.robots import KINDS, Bench

JOINTS = [name for name, kind in KINDS.items() if kind.sines]
ADAPTIVE = [name for name, kind in KINDS.items() if kind.model]
LEARNING = [name for name, kind in KINDS.items() if not kind.posterior]
BASES = [name for name, kind in KINDS.items() if kind.robot_type == "base"]
POSITIONS = [name for name, kind in KINDS.items() if kind.robot_type == "position_joints"]
EFFORTS = [*ADAPTIVE, "pendulum without a model"]
WITH_FALLBACK = [name for name, kind in KINDS.items() if "safe_command" not in kind.settings]


def holding(name, **settings):
    """Return a bench that has settled in its far state."""
    far = KINDS[name].far
    bench = Bench(name, start=far, reference=far, **settings)
    bench.run(3)
    return bench


def moving(name, **settings):
    """Return a bench in the middle of a motion."""
    kind = KINDS[name]
    if not kind.sines:
        bench = Bench(name, reference=kind.far, **settings)
        bench.run(2)
        return bench
    bench = Bench(name, **kind.sines, **settings)
    bench.run(5)
    while bench.run(2 * bench.dt).speed[-1] < 0.8:
        pass
    return bench


def following(name, **settings):
    """Return a bench that waits for trajectories, and a function that sends one."""
    bench = Bench(name, trajectory_topic="trajectory", **settings)
    bench.run(0.5)

    def send(seconds, position, stamp=None):
        joints = bench.loop.robot.command_size
        bench.loop.motion.follow(stamp, [seconds], [[position] + [0.0] * (joints - 1)])

    return bench, send


def learned(bench):
    """Return what the learner would save."""
    state = bench.controller.student.learner.adapted_network().adaptation
    return next(values for name, values in state.items() if name.endswith("weights"))


def travel(run):
    return np.abs(run.state[:, 0] - run.state[0, 0]).max()


def seconds_to_stop(bench, run):
    return run.stopped.argmax() * bench.dt if run.stopped.any() else math.inf


def effort_share(bench, run):
    return (np.abs(run.command) / bench.loop.robot.highest).max()


def stuck_sensor(name, seed=0, states=slice(None)):
    bench = holding(name, seed=seed)
    bench.repeat_last_state(states)
    run = bench.run(3)
    return Figures(
        seconds=seconds_to_stop(bench, run),
        cause=bench.loop.objection,
        top_speed=run.speed.max(),
    )


def silent_velocity_reference(name):
    """Stream a steady speed on the first axis or joint, and then nothing."""
    size = len(KINDS[name].far)
    is_base, joints = name in BASES, size // 2
    signals = [f"/goal/{i}/{'position' if i < joints else 'velocity'}" for i in range(size)]
    if is_base:
        signals = ["/cmd_vel/linear/x", "/cmd_vel/angular/z"]
    bench = Bench(name, references=signals)

    def publish(t):
        values = np.zeros(size)
        values[0], values[0 if is_base else joints] = 0.5 * t, 0.5
        if round(t / bench.dt) % max(round(0.05 / bench.dt), 1) == 0:
            bench.loop.motion.hear(signals, values.tolist())

    before = bench.run(2, publish)
    after = bench.run(4)
    speed = slice(0, 1) if is_base else slice(joints, joints + 1)
    return Figures(
        speed_before=before.state[-5:, speed].mean(),
        speed_after=np.abs(after.state[-20:, speed].mean()),
        distance=np.abs(after.state[:, 0]).sum() * bench.dt if is_base else travel(after),
        final_reference=after.reference[-1, speed][0],
        cause=bench.loop.stopped,
    )


def pre_empted_trajectory(name):
    """Send "1 rad in 1 s", and half-way "0 rad in 10 s"."""
    bench, send = following(name)
    send(1.0, 1.0)
    bench.run(0.5)
    send(10.0, 0.0)
    run = bench.run(10.5)
    return Figures(furthest=run.state[:, 0].max(), end=run.state[-1, 0], cause=bench.loop.stopped)


def refusal(name, seconds, position, stamp=None, **settings):
    """Return why a trajectory was refused, and how far the robot moved all the same."""
    bench, send = following(name, **settings)
    try:
        send(seconds, position, stamp)
        cause = ""
    except InputError as error:
        cause = str(error)
    return Figures(cause=cause, distance=travel(bench.run(1)))


def far_activation(name):
    bench = Bench(name, reference=KINDS[name].far)
    return _eased(bench, KINDS[name].far)


def step_in_reference(name):
    bench, goal = holding(name), -np.array(KINDS[name].far) / 2
    bench.loop.set_reference(tuple(goal))
    return _eased(bench, goal)


def return_after_outage(name):
    """The states come back with the robot far from where it was holding."""
    bench = Bench(name)
    bench.run(2)
    bench.sensor = lambda state: None
    bench.run(1)
    if name not in POSITIONS:  # which its fallback holds in place
        bench.place(KINDS[name].far)
    bench.sensor = lambda state: state
    return _eased(bench, 0 * bench.body.state)


def _eased(bench, goal):
    run = bench.run(16 if bench.dt > 0.05 or bench.loop.problem.outputs else 4)
    return Figures(
        top_speed=run.speed.max(),
        effort=effort_share(bench, run),
        miss=abs(run.state[-1, 0] - goal[0]),
        cause=bench.loop.stopped,
    )


def outage_in_motion(name, **settings):
    bench = moving(name, **settings)
    bench.sensor = lambda state: None
    during = bench.run(2)
    bench.sensor = lambda state: state
    after = bench.run(4)
    return Figures(
        distance=travel(during),
        final_speed=during.speed[-1],
        reference_moved=np.ptp(after.reference[10:, 0]),
        final_reference=after.reference[-1, 0],
        problem=bench.loop.motion.problem,
        cause=bench.loop.stopped,
    )


def outage_at_rest(name, **settings):
    bench = holding(name, **settings)
    bench.sensor = lambda state: None
    run = bench.run(2)
    return Figures(distance=travel(run), command=run.command[-1], top_speed=run.speed.max())


def miswired(name, wiring):
    """Activate with wrong sensors, and a reference that gets the robot moving."""
    bench = Bench(name, reference=KINDS[name].far)
    bench.sensor = wiring
    run = bench.run(5)
    stop, joints = run.stopped.argmax(), bench.loop.robot.command_size
    return Figures(
        distance=np.abs(run.state[: stop + 1, :joints]).max(),
        error=np.abs(run.state - run.reference)[: stop + 1, :joints].max(),
        top_speed=run.speed.max(),
        cause=bench.loop.stopped,
    )


def long_delay(name, samples, is_moving, **settings):
    """Count the swings of the command from one limit to the other."""
    bench = Bench(name, **(KINDS[name].sines if is_moving else {}), **settings)
    bench.body.scale, bench.delay = 0.5 if name in BASES else 1.0, samples
    bench.run(bench.dt)
    bench.body.push = 0.2 * bench.loop.robot.highest[0]
    bench.run(0.1)
    bench.body.push = 0.0
    run = bench.run(15)
    commands = run.command[:, 0]
    sides = np.sign(commands[np.abs(commands) >= bench.loop.robot.highest[0]])
    return Figures(
        swings=np.count_nonzero(np.diff(sides)),
        final_speed=run.speed[-100:].max(),
        cause=bench.loop.stopped,
    )


def obstacle(name, depth=0.08, is_removed=True, seconds=4.0):
    """Drive the reference into a wall, with and without learning; then remove it, or back off."""
    peaks = []
    for learns in (True, False):
        bench, send = following(name, learns=learns)
        bench.body.scale = 1.0  # so that without learning, all of the error is the wall's
        for position in (0.6, -0.3):
            send(1.5, position)
            bench.run(2)
        bench.body.wall = 0.0
        send(1.5, depth)
        pushing = bench.run(1.5 + seconds)
        if is_removed:
            bench.body.wall = math.inf
        else:
            send(1.5, -0.3)
        release, second = bench.run(3), round(1 / bench.dt)
        beyond = release.error.max() if is_removed else np.abs(release.error[second:]).max()
        peaks.append([pushing.command[second:, 0].max(), release.speed.max(), beyond])
        if learns:
            cause = bench.loop.stopped
    (torque, speed, beyond), frozen = peaks
    return Figures(
        torque=torque / frozen[0],
        top_speed=speed,
        plain_speed=frozen[1],
        overshoot=beyond,
        cause=cause,
    )


def blocked_joint(name):
    """Stop a joint dead on its way up; then let it go, and activate it again."""
    bench = Bench(name, **KINDS[name].sines)
    bench.run(5)
    before = bench.run(4).rmse
    while np.diff(bench.run(2 * bench.dt).state[:, 0]) < 0.8 * bench.dt:
        pass
    bench.body.wall = bench.body.state[0]
    blocked = bench.run(6)
    cause, bench.body.wall = bench.loop.stopped, math.inf
    bench.loop.engage()
    bench.run(3)
    push = blocked.command[-1, 0] - (blocked.state[-1, 0] if name in POSITIONS else 0.0)
    return Figures(cause=cause, push=push, after=bench.run(4).rmse / before)


def hindered_base(grip, seed=3):
    """From 8 s to 12 s the base has this grip on each side, or with None is held.

    If that stops the loop, it is activated again afterwards. Figures are beside a healthy run's.
    """
    (run, causes), (healthy, _) = _base_run(grip, seed), _base_run((1, 1), seed)
    asked = servos.twists(seed, 20)(np.arange(len(run.errors)) / run.rate)
    return Figures(
        cause=", ".join(causes),
        correction=np.abs(run.commands - asked)[500:600].mean(axis=0),
        overspeed=(run.errors * np.sign(asked))[615:].max(axis=0),
        after=run.rmse(15) / healthy.rmse(15),
    )


@cache
def _base_run(grip, seed):
    base, causes = servos.SkidSteer(), set()
    controller = servos.ours(base)

    def change(t, base):
        is_on = 8 <= t < 12
        base.is_held, base.grip = is_on and not grip, np.array(grip if is_on and grip else (1, 1))
        if controller.stopped and not is_on:
            causes.add(controller.stopped)
            controller.loop.engage()

    task = servos.Task(servos.twists(seed, 20), True, 50, 4, 20, change)
    return servos.follow(base, task, controller), causes


def wrapping_reference(name, **settings):
    """Swing the first joint's streamed reference, and its sensor, to and fro through ±π."""
    size = len(KINDS[name].far)
    signals = [f"/goal/{i}/position" for i in range(size)]
    start = np.zeros(size)
    start[0] = 3.0
    free = {"position_min": (), "position_max": ()}
    bench = Bench(name, start=start, references=signals, **free, **settings)
    bench.body.scale = 1.0

    def wrapped(state):
        state[0] = short_way(state[0])
        return state

    def publish(t):
        values = np.zeros(size)
        values[size // 2], values[0] = 0.2 * math.sin(t), 3 + 0.2 * (1 - math.cos(t))
        bench.loop.motion.hear(signals, wrapped(values).tolist())

    bench.sensor = wrapped
    bench.run(0.5, publish)
    run = bench.run(7, publish)
    return Figures(
        largest_jump=np.abs(np.diff(run.command[:, 0])).max(),
        furthest=run.state[:, 0].max(),
        cause=bench.loop.stopped,
    )


def healthy(name, seconds, seed=0):
    """Moves, standstills and payload changes, on a coarse encoder and a link that loses 10%."""
    kind, random = KINDS[name], np.random.default_rng(seed)
    is_joints = name in JOINTS
    bench = Bench(name, seed=seed, **({"trajectory_topic": "trajectory"} if is_joints else {}))
    bench.use_encoder(loss=0.1)
    bench.run(0.5)
    size = bench.loop.robot.command_size if is_joints else len(kind.far)
    errors, problems = [], set()
    while bench.t < seconds and not bench.loop.stopped:
        goal = random.uniform(-1, 1, size) * kind.far[:size] * (random.random() < 0.8)
        if is_joints:
            bench.loop.motion.follow(None, [random.uniform(1.2, 3)], [goal])
        else:
            bench.loop.set_reference(tuple(goal))
        errors.append(bench.run(3).error)
        bench.body.scale = random.uniform(0.8, 1.6)
        bench.body.payload = random.choice([0.0, 0.4])  # in the arm's grip
        errors.append(bench.run(random.choice([0.5, 2.0, 2.0, 15.0])).error)
        problems.add(bench.loop.motion.problem)
    error = np.concatenate(errors)
    return Figures(
        cause=bench.loop.stopped,
        problems=problems - {""},
        rmse=math.sqrt(np.mean(error**2)),
        worst=np.abs(error).max(),
    )
