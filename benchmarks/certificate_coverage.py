"""How often the bounds are below the truth, over resampled training sets at (4, 2, 20)."""

import numpy as np

from benchmarks import certificate_plants as plants
from ct_adapt import InputError, certify
from ct_adapt.sls.concentration import Loss
from ct_adapt.sls.paper import complexity_factor
from ct_adapt.sls.parametrisation import Parametrisation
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


def settings():
    for draw in (plants.gaussian, plants.bounded, plants.gusty, plants.wind):
        problem = plants.declared(draw, plants.reference(*SIZE, rho=0.0))
        kind = problem.noise.kind
        yield draw.__name__, kind, 0, *violations(draw, problem)
        yield draw.__name__, kind, 0.08, *violations(draw, problem.replace(rho=0.08))
        estimated = problem.replace(noise={"kind": kind})
        yield draw.__name__, f"{kind}, size estimated", 0, *violations(draw, estimated)
    wrong = violations(plants.gaussian, plants.reference(*SIZE, rho=0.0), prior_centred_on_the_data)
    yield "gaussian", "the mistake: a prior centred on the data", 0, wrong[0], "", ""


if __name__ == "__main__":
    plants.print_table(
        ["Disturbances", "`noise`", "ρ", "`bound` false", "`running_bound` false", "Refused"],
        settings(),
    )
