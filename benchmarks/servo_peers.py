"""Lead and PI for servos and bases, run on a whole grid of gains at once so as to tune it well.

It is the law of `ct_adapt.trial.servo_peers`, without the loop about it.
"""

import itertools

import numpy as np

from ct_adapt.control.servo.law import PULL
from rigs import servos

ROUNDS, POINTS = 3, 9
# The largest lead in s, proportional gain and integral gain of the first round.
WIDEST = {
    "position_joints": (0.2, 4.0, 40.0),
    "velocity_joints": (0.06, 24.0, 100.0),
    "base": (0.4, 4.0, 20.0),
}


def run(robot, task, gains, is_told=True):
    """Return the run for gains (3, ...), whose other dimensions broadcast with the state."""
    (lead, proportional, integral), dt, times = gains, 1 / task.rate, task.times
    lead, total = lead + task.delay * dt * is_told, 0.0 * lead
    references = task.motion(times)
    series = [references]
    for _ in range(2):
        series.append(np.diff(series[-1], axis=0, prepend=series[-1][:1]) / dt)
    highest = np.array(servos.DECLARED[robot.robot_type]["command_max"])
    takes_rate = robot.robot_type == "velocity_joints"

    def step(k, measured):
        nonlocal total
        if task.is_streamed:
            ahead = series[takes_rate][k] + lead * series[takes_rate + 1][k]
        else:
            ahead = task.motion(times[k] + lead + takes_rate * dt / 2, int(takes_rate))[..., 0]
        error = references[k] - measured
        wanted = ahead + (proportional + takes_rate * PULL) * error + total
        total = total + integral * dt * error * ((np.abs(wanted) < highest) | (wanted * error < 0))
        return np.clip(wanted, -highest, highest)

    return servos.run(robot, task, step)


def direct(robot, task):
    """Return the run with no gains."""
    return run(robot, task, np.zeros((3, 1)), is_told=False)


def tuned(make_robot, task, knobs=(True, True, True), roughest=np.inf, is_told=True, axis=0):
    """Return the best gains (3,) for an axis, no rougher than this. A knob that is False stays 0.

    The grid moves and shrinks about its best point, so the best is at no edge but zero.
    """
    kind = make_robot().robot_type
    widest = np.array(WIDEST[kind]) * knobs
    centre, reach, rounds = widest / 2, widest / 2, 0
    while rounds < ROUNDS:
        ranges = np.maximum(np.linspace(centre - reach, centre + reach, POINTS).T, 0.0)
        grid = np.array(list(itertools.product(*map(np.unique, ranges)))).T
        found = run(make_robot(), task, grid[..., None] if kind == "base" else grid, is_told)
        errors, roughness = (
            each.reshape(grid.shape[1], -1)[:, axis] for each in (found.rmse(2), found.roughness(2))
        )
        centre = grid[:, np.lexsort([errors, np.maximum(roughness / roughest, 1.0)])[0]]
        if (centre < ranges[:, -1])[list(knobs)].all():
            reach, rounds = reach / 3, rounds + 1
    return centre
