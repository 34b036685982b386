"""Promises and design to limits from recorded outputs alone, against the true plants."""

import time

import numpy as np
from scipy.linalg import toeplitz

from ct_adapt.sls.certifier import certify_recording
from ct_adapt.sls.design import steady_gains, with_weights_for_limits
from ct_adapt.sls.identification import identify
from ct_adapt.sls.promises import Evidence
from ct_adapt.sls.recorded import Segment
from rigs import output_plants as plants
from rigs.certificates.promises import GAUSSIAN_99, LOAD

LIMITS = {"joint": [0.008, 0.6], "two-mass": [0.01, 1.2], "cart-pole": [0.012, 0.012, 1.5]}

SAMPLES = {"joint": 70_000, "two-mass": 130_000, "cart-pole": 140_000}  # half is fitted


def identified(rng, plant, samples):
    """Return the fitted problem with the plant's own cost, and the recording."""
    rows, outputs = (
        plants.record(plant, rng, samples),
        [f"y{i}" for i in range(len(plant.C))],
    )
    recording = Segment(rows[:, :-1], rows[:, -1:])
    problem = identify([recording], None, horizon=10, dt=plant.dt, terminal="lqr", outputs=outputs)[
        0
    ]
    return problem.replace(Q=1.0, R=plant.R), recording


def certified(rng, plant, samples):
    problem, recording = identified(rng, plant, samples)
    return certify_recording(problem, *recording)


def regulator(posterior):
    return plants.on_stacked_state(posterior.gains.feedback[0], posterior.problem.measured_size)


def true_quantiles(plant, regulator, load=0.0):
    """Return each signal's 99% quantile, plus the most that a load of this many σ adds to it."""
    peaks = np.abs(impulses(plant, regulator)[..., 0]).sum(axis=0) if load else 0.0
    return GAUSSIAN_99 * plants.deviations(plant, regulator) + load * plant.force_noise * peaks


def impulses(plant, regulator, length=1000):
    """Return the response (length, signals, inputs) of (y, u) to the force and each sensor."""
    f, g, h, j = plants.closed_loop(plant, regulator)
    responses = [j]
    for _ in range(length - 1):
        responses.append(h @ g)
        g = f @ g
    return np.array(responses)


def designed(rng, name):
    """Return the largest true promise over its limit for our design, and its CPU seconds."""
    plant, samples = plants.PLANTS[name], SAMPLES[name]
    problem, recording = identified(rng, plant, samples)
    limits = dict(zip([*problem.outputs, "u0"], LIMITS[name], strict=True))
    problem = problem.replace(promise={"limits": limits, "load": LOAD * plant.force_noise})
    w = Evidence(problem, [recording]).disturbances(problem)[0][: samples // 2]
    start = time.process_time()
    gain = steady_gains(with_weights_for_limits(problem, w)).feedback[0]
    seconds = time.process_time() - start
    ours = plants.on_stacked_state(gain, len(plant.C))
    return max(true_quantiles(plant, ours, LOAD) / LIMITS[name]), seconds


def oracle(name, taps=80, length=300):
    """Return the least such ratio over a Youla filter around true LQG, and its CPU seconds."""
    import cvxpy as cp

    plant, start = plants.PLANTS[name], time.process_time()
    ny, sizes = len(plant.C), np.r_[plant.force_noise, plant.sensor_noise]
    lqg = plants.lqg(plant)
    base = impulses(plant, lqg, length) * sizes
    # The filter takes LQG's innovations, and adds to a command that its estimator is told of.
    f, g, h, j = plants.closed_loop(plant, lqg)
    predicted = np.hstack([plant.C, -plant.C])
    innovations, push = [j[:ny] * sizes], np.vstack([plant.B, plant.B])
    added, g = [np.eye(ny + 1)[-1]], g * sizes
    for _ in range(length - 1):
        innovations.append(predicted @ g)
        added.append((h @ push)[:, 0])
        g, push = f @ g, f @ push
    innovations, added = np.array(innovations) / plant.sensor_noise[:, None], np.array(added)
    youla, used = cp.Variable(ny * taps), []
    for i, limit in enumerate(LIMITS[name]):
        responses = []
        for source in range(ny + 1):
            paths = [np.convolve(added[:, i], each)[:length] for each in innovations[..., source].T]
            effect = np.hstack([toeplitz(path, np.zeros(taps)) for path in paths])
            responses.append((base[:, i, source] + 0.01 * effect @ youla) / limit)
        used.append(GAUSSIAN_99 * cp.norm2(cp.hstack(responses)) + LOAD * cp.norm1(responses[0]))
    least = cp.Problem(cp.Minimize(cp.maximum(*used))).solve(cp.CLARABEL)
    return float(least), time.process_time() - start


def cost_ratio(plant, seed, samples=30_000):
    """Return the RMS cost of LQR on a fitted model, over that of LQG on the true one."""
    problem = identified(np.random.default_rng(seed), plant, samples)[0]
    ours = plants.on_stacked_state(steady_gains(problem).feedback[0], len(plant.C))
    if not plants.is_stable(plant, ours):
        return np.inf
    return plants.rms_cost(plant, ours) / plants.rms_cost(plant, plants.lqg(plant))
