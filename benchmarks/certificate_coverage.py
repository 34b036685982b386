"""How often the bounds are below the truth, over resampled training sets at (4, 2, 20)."""

import numpy as np
from scipy.signal import dimpulse, lfilter, oaconvolve

from benchmarks import certificate_plants as plants
from ct_adapt import InputError, certify
from ct_adapt.sls.certifier import certify_split, leaving_out
from ct_adapt.sls.concentration import Loss
from ct_adapt.sls.paper import complexity_factor
from ct_adapt.sls.parametrisation import Parametrisation
from ct_adapt.sls.recorded import Segment, split_recording
from ct_adapt.sls.synthesis import Synthesis

SIZE, EPISODES, TRIALS = (4, 2, 20), 128, 200


def certified(problem, rows):
    posterior = certify(problem, rows)
    return posterior.gains, posterior.bound, posterior.running_bound


def prior_centred_on_the_data(problem, rows):
    """The mistake: a PAC-Bayes prior about the controller fitted to these rows makes KL zero."""
    controllers = Parametrisation(problem)
    gains = controllers.gains(Synthesis(controllers).fit(rows.T @ rows / len(rows)).theta)
    loss = Loss(plants.cost_matrix(problem, gains))
    margin = loss.spread(problem.noise) * complexity_factor(0.0, len(rows), problem.delta)
    return gains, loss.mean(rows) + margin + problem.rho * loss.lipschitz, np.inf


def violations(draw, problem, method=certified, trials=TRIALS, episodes=EPISODES, fresh=10_000):
    """Count the sets whose `bound` is false, whose `running_bound` is, and that are refused."""
    rng, counts = np.random.default_rng(1), np.zeros(3, int)
    truth = draw(rng, problem, fresh)
    for _ in range(trials):
        try:
            gains, bound, running_bound = method(problem, draw(rng, problem, episodes))
        except InputError:
            counts[2] += 1
            continue
        counts[0] += bound < plants.worst_case(problem, gains, truth)
        counts[1] += running_bound < plants.running_worst_case(problem, gains, truth)
    return counts.tolist()


def recording_violations(numerator, denominator, samples=20_000, trials=TRIALS):
    """Do as `violations` for unbroken recordings of filtered white noise, of undeclared size."""
    rng, counts = np.random.default_rng(1), np.zeros(3, int)
    problem = leaving_out(plants.reference(*SIZE, rho=0.0, noise="gaussian"))
    nx, _, horizon = SIZE

    def disturbances(count):
        return lfilter(numerator, denominator, plants.STD * rng.normal(size=(count, nx)), axis=0)

    truth = np.pad(disturbances(5000 * horizon).reshape(5000, -1), ((0, 0), (nx, 0)))
    feedback = Parametrisation(problem).gains().feedback[0]
    loop = (problem.A - problem.B @ feedback, np.eye(nx), np.eye(nx), np.zeros((nx, nx)))
    responses = np.array(dimpulse((*loop, 1), n=400)[1])  # (disturbance, lag, state)
    for _ in range(trials):
        pushes = disturbances(samples).T[..., None]
        x = oaconvolve(pushes, responses, axes=1).sum(axis=0)[:samples]
        try:
            spent, rows, _ = split_recording(problem, [Segment(x, -x @ feedback.T)])
            posterior = certify_split(problem, spent, rows, "structured")
        except InputError:
            counts[2] += 1
            continue
        counts[0] += posterior.bound < plants.worst_case(problem, posterior.gains, truth)
        counts[1] += posterior.running_bound < plants.running_worst_case(
            problem, posterior.gains, truth
        )
    return counts.tolist()


def settings():
    for draw in (plants.gaussian, plants.bounded, plants.gusty, plants.wind):
        problem = plants.declared(draw, plants.reference(*SIZE, rho=0.0))
        kind = problem.noise.kind
        yield draw.__name__, kind, 0, *violations(draw, problem)
        yield draw.__name__, kind, 0.08, *violations(draw, problem.replace(rho=0.08))
        estimated = problem.replace(noise={"kind": kind})
        yield draw.__name__, f"{kind}, size estimated", 0, *violations(draw, estimated)
    for name, *shape in (
        ("recording, sensor noise", [1, -1], [1]),
        ("recording, AR(1) at 0.9", [0.4], [1, -0.9]),
        ("recording, AR(1) at 0.99", [0.15], [1, -0.99]),
    ):
        yield name, "gaussian, size estimated", 0, *recording_violations(*shape)
    wrong = violations(plants.gaussian, plants.reference(*SIZE, rho=0.0), prior_centred_on_the_data)
    yield "gaussian", "the mistake: a prior centred on the data", 0, wrong[0], "", ""


if __name__ == "__main__":
    plants.print_table(
        ["Disturbances", "`noise`", "ρ", "`bound` false", "`running_bound` false", "Refused"],
        settings(),
    )
