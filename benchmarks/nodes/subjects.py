"""The nodes under measurement, on robots of one or of six joints sampled at 1 kHz."""

import sys
from itertools import pairwise

import numpy as np

from ct_adapt import Network, certify
from rigs.certificates import chains

DT = 0.001
HIDDEN = {1: (8, 16, 8), 6: (64, 64, 64)}
PROBLEM = {1: (2, 1, 10), 6: (12, 4, 50)}


def joint_names(joints):
    return [f"joint{i}" for i in range(joints)]


def signals(joints, *fields):
    return [f"state/{name}/{field}" for field in fields for name in joint_names(joints)]


def samples(joints, count):
    """Return position, velocity and effort, of shape (count, 3, joints): small and noisy sines."""
    random = np.random.default_rng(joints)
    phase = DT * np.arange(count)[:, None] * random.uniform(2, 9, joints)
    clean = np.stack([np.sin(phase), np.cos(phase), np.sin(2 * phase)], axis=1)
    return 0.02 * random.normal(clean, 0.01)


def estimator(folder, joints):
    return {"signals": signals(joints, "position")}


def predictor(folder, joints):
    sizes, random = (2 * joints, *HIDDEN[joints], joints), np.random.default_rng(0)
    network = Network(
        [random.normal(size=(rows, columns)) / columns**0.5 for columns, rows in pairwise(sizes)],
        [random.normal(0, 0.01, rows) for rows in sizes[1:]],
        inputs=signals(joints, "position", "velocity"),
        targets=signals(joints, "effort"),
        training_inputs=samples(joints, 5000)[:, :2].reshape(5000, -1),
    )
    network.save(folder / f"model{joints}.npz")
    return {"model": str(folder / f"model{joints}.npz")}


def controller(folder, joints):
    problem = chains.reference(*PROBLEM[joints], dt=DT)
    disturbances = chains.gaussian(np.random.default_rng(0), problem, 256)
    certify(problem, disturbances).save(folder / f"posterior{joints}.npz")
    return {
        "posterior": str(folder / f"posterior{joints}.npz"),
        "states": signals(joints, "position", "velocity"),
        "command_min": -100,
        "command_max": 100,
        "safe_command": 0,
        "autostart": True,
    }


# kind: (its settings, its output)
SUBJECTS = {
    "estimator": (estimator, "estimator/estimate"),
    "predictor": (predictor, "predictor/prediction"),
    "controller": (controller, "command"),
}


def start_echo(ros, *remaps, first="pass"):
    """Start the bare node, after the statement `first`."""
    program = f"{first}; import benchmarks.nodes.echo"
    rules = [word for rule in (f"__ns:={ros.namespace}", *remaps) for word in ("-r", rule)]
    return ros.spawn(sys.executable, "-c", program, "--ros-args", *rules)
