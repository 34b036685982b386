"""`python -m benchmarks.forecasts accuracy|mpc|speed`: forward models, as a planner uses them."""

import contextlib
import importlib
import itertools
import re
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.mujoco_car import MujocoCar
from ct_adapt import Predictor
from ct_adapt.network.exchange import to_onnx, to_torch
from ct_adapt.network.forward_training import train_forward
from ct_adapt.signals.recording import read_runs
from rigs import car as cars
from rigs import pages
from rigs.adaptation.recorded import DATA

CAR = ["speed", "yaw_rate"], ["throttle", "steering"]
DRONE = ["vz", "az"], ["m1_pwm", "m2_pwm", "m3_pwm", "m4_pwm"]
PENDULUM = ["q1", "q2", "v1", "v2"], ["tau1", "tau2"]


def print_table(header, rows):
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|", flush=True)
    for row in rows:
        print("| " + " | ".join(c if isinstance(c, str) else f"{c:.3f}" for c in row) + " |")


def recorded(name, signals):
    """Return a file's runs, as rows of [t, states, commands]."""
    runs = read_runs(DATA / "recordings" / f"{name}.csv", [*signals[0], *signals[1]])
    return [np.column_stack(run) for run in runs]


def trained(runs, nx, **settings):
    rows = np.vstack(runs)
    return train_forward(rows[:, 1 : 1 + nx], rows[:, 1 + nx :], rows[:, 0], **settings).network


def losing_grip(car):
    """Return 40 s of driving, in the middle of which the grip falls to 0.45."""
    step, steps = car.step, itertools.count()

    def slipping(command):
        car.grip = 1.0 if next(steps) < 400 else 0.45
        return step(command)

    car.step = slipping
    return cars.drive(car, 40, seed=3)


def cases():
    """Yield the training runs, nx, and tests of (name, runs, horizon, samples left out)."""
    yield recorded("car_rubber", CAR), 2, [("Car, tiles", recorded("car_tiles", CAR), 10, 50)]
    drones = [("Crazyflie, weight", "weight"), ("Crazyflie, cut propeller", "cut3mm")]
    tests = [(name, recorded(f"crazypad_{file}", DRONE), 20, 100) for name, file in drones]
    yield recorded("crazypad_normal", DRONE), 2, tests
    for name, car in (("Single-track car", cars.Car), ("MuJoCo car (held out)", MujocoCar)):
        tests = [
            (f"{name}, no shift", [cars.drive(car(seed=1), 40, 1)], 20, 100),
            (f"{name}, less grip", [cars.drive(car(0.45, seed=2), 40, 2)], 20, 100),
            (f"{name}, grip lost midway", [losing_grip(car(seed=3))], 20, 100),
        ]
        yield [cars.drive(car(), 180)], 2, tests
    later = [run[:2500] for run in recorded("double_pendulum_2023", PENDULUM)]
    tests = [("Double pendulum (held out), a year later", later, 25, 250)]
    yield recorded("double_pendulum_2022", PENDULUM), 4, tests


def our_errors(network, law, runs, horizon, skip):
    """Return the errors (forecasts, horizon, nx), and the share of some of them in the band."""
    nx, errors, in_band = len(network.targets), [], []
    for run in runs:
        predictor, (t, x, u) = Predictor(network, law), np.split(run, [1, 1 + nx], axis=1)
        for k in range(len(run) - horizon):
            if k >= skip:
                errors.append(predictor.rollout(x[k], u[k : k + horizon]) - x[k + 1 :][:horizon])
                if k % 11 == 0 and law == "ensemble":
                    in_band.append(np.abs(errors[-1]) <= predictor.rollout_band(horizon))
            predictor.predict(t[k, 0], run[k, 1:])
            predictor.update(t[k, 0], x[k + 1])
    return np.array(errors), np.mean(in_band or 0.0)


def rls_errors(network, training, runs, horizon, skip, forgetting, prior):
    """Do likewise for RLS on a linear model that has our delays, and starts from its best fit."""
    nx, delays = len(network.targets), network.features.delays or [0] * len(network.inputs)
    mean, spread = np.vstack(training)[:, 1:].mean(axis=0), np.vstack(training)[:, 1:].std(axis=0)

    def regressors(run):
        sent = np.maximum(np.arange(len(run))[:, None] - delays, 0)
        rows = np.take_along_axis((run[:, 1:] - mean) / spread, sent, axis=0)
        return np.column_stack([rows, np.ones(len(run))])

    known = [regressors(run) for run in training]
    inputs, labels = np.vstack([g[:-1] for g in known]), np.vstack([g[1:, :nx] for g in known])
    errors = []
    for g in map(regressors, runs):
        weights, p = [np.linalg.lstsq(inputs, labels)[0]], prior * np.eye(g.shape[1])
        for row, label in zip(g[: -horizon - 1], g[1:, :nx], strict=False):
            gain = p @ row / (forgetting + row @ p @ row)
            weights.append(weights[-1] + np.outer(gain, label - row @ weights[-1]))
            p = (p - np.outer(gain, p @ row)) / forgetting
            p = (p + p.T) / 2 * min(1.0, prior * len(p) / p.trace())  # no wind-up
        starts, weights = np.arange(skip, len(weights)), np.array(weights[skip:])
        x, steps = g[starts, :nx], []
        for step in range(horizon):
            x = np.einsum("ki,kij->kj", np.column_stack([x, g[starts + step, nx:]]), weights)
            steps.append((x - g[starts + step + 1, :nx]) * spread[:nx])
        errors.append(np.stack(steps, axis=1))
    return np.concatenate(errors)


def accuracy_row(network, training, name, runs, horizon, skip):
    def rmse(errors):
        return np.sqrt(np.mean((errors / network.target_std) ** 2))

    nx, test = len(network.targets), (runs, horizon, skip)
    (adapted, in_band), (frozen, _) = (
        our_errors(network, a, *test) for a in ("ensemble", "frozen")
    )
    grid = itertools.product((0.98, 0.995, 1.0), (0.001, 0.01, 0.1, 1.0, 10.0))
    rls = min(rmse(rls_errors(network, training, *test, *setting)) for setting in grid)
    states = [run[skip:, 1 : 1 + nx] for run in runs]
    still = [
        x[h : len(x) - horizon + h] - x[:-horizon] for x in states for h in range(1, horizon + 1)
    ]
    errors = rmse(adapted), rmse(frozen), rls, rmse(np.vstack(still))
    return name, str(horizon), *errors, f"{in_band:.0%}"


def accuracy():
    def rows():
        for training, nx, tests in cases():
            network = trained(training, nx)
            yield from (accuracy_row(network, training, *test) for test in tests)

    print_table(["Case", "Steps", "Adapted", "Frozen", "Best RLS", "No change", "In band"], rows())


@contextlib.contextmanager
def guide():
    """Give the two modules that the guide writes, and a folder."""
    script = "".join(pages.blocks("guides/mpc.md", "bash"))
    with tempfile.TemporaryDirectory() as folder:
        for name, code in re.findall(r"cat > (\S+) <<'END'\n(.*?)^END", script, re.S | re.M):
            Path(folder, name).write_text(code, encoding="utf-8")
        sys.path.insert(0, folder)
        yield importlib.import_module("car"), importlib.import_module("mpc"), Path(folder)


def mpc():
    with guide() as (own, planner, folder):
        rows, path = [], folder / "dry.csv"
        kinds = {"The guide's": own.Car, "Single-track": cars.Car, "MuJoCo": MujocoCar}
        for name, car in kinds.items():
            own.record(car(), path)
            network = trained([np.loadtxt(path, delimiter=",", skiprows=1)], 2)
            frozen, adapted = (
                planner.drive(car(), Predictor(network, law)) for law in ("frozen", "ensemble")
            )
            rows.append(
                (name, frozen[0], adapted[0], frozen[1], adapted[1], adapted[1] / frozen[1])
            )
    header = ["Dry: frozen", "Dry: adapted", "Slippery: frozen", "Slippery: adapted", "Ratio"]
    print_table(["Car", *header], rows)


def speed_row(network, count):
    import onnxruntime
    import torch

    torch.set_num_threads(1)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(to_onnx(network).SerializeToString(), options)
    module, predictor = to_torch(network), Predictor(network)
    x0 = np.array([1.0, 0.5])
    commands = np.random.default_rng(0).uniform([0, -0.7], [0.5, 0.9], (count, 30, 2))
    single = commands.astype(np.float32)
    by_step, first = single.transpose(1, 0, 2).copy(), np.tile(x0, (count, 1)).astype(np.float32)

    def in_onnxruntime():
        states = [first]
        for u in by_step:
            states += session.run(None, {"x": np.concatenate([states[-1], u], axis=1)})
        return np.stack(states[1:], axis=1)

    @torch.inference_mode()
    def in_torch():
        states = [torch.from_numpy(first)]
        for u in torch.from_numpy(by_step):
            states.append(module(torch.cat([states[-1], u], dim=1)))
        return torch.stack(states[1:], dim=1).numpy()

    calls = [lambda kind=kind: predictor.rollout(x0, commands, kind) for kind in (None, float)]
    calls += [in_onnxruntime, in_torch]
    seconds = np.full(len(calls), np.inf)
    for _, (i, call) in itertools.product(range(15), enumerate(calls)):
        start = time.process_time()
        states = call()
        seconds[i] = min(seconds[i], time.process_time() - start)
        if i == 0:
            ours = states
        np.testing.assert_allclose(states, ours, atol=1e-2)
    shape = f"{'-'.join(map(str, network.sizes))} {network.activation}"
    ratios = (f"{seconds[2:].min() / own:.1f}" for own in seconds[:2])
    return shape, f"{count:,}", *(1e3 * seconds), *ratios


def speed():
    training = recorded("car_rubber", CAR)
    shapes = [{}, {"hidden": (128, 128), "steps": 200}, {"activation": "tanh"}]
    networks = [trained(training, 2, features="none", delays=(0,), **shape) for shape in shapes]
    rows = [speed_row(network, 1000) for network in networks] + [speed_row(networks[0], 1)]
    header = ["`rollout`", "In float64", "onnxruntime", "torch"]
    print_table(["Network", "Sequences", *header, "Speed-up", "In float64"], rows)


if __name__ == "__main__":
    {"accuracy": accuracy, "mpc": mpc, "speed": speed}[sys.argv[1]]()
