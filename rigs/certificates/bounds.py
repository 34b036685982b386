"""How often the bounds on the cost are false, and what learning from data saves over LQR."""

import numpy as np

from ct_adapt import InputError, certify
from ct_adapt.reports.certificate import lqr_posterior
from ct_adapt.sls.concentration import Loss
from ct_adapt.sls.paper import complexity_factor
from ct_adapt.sls.parametrisation import Parametrisation
from ct_adapt.sls.synthesis import Synthesis
from rigs.certificates import chains as plants

SIZE, EPISODES, TRIALS = (4, 2, 20), 128, 200


def certified(problem, rows):
    posterior = certify(problem, rows, "structured")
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


def savings(rng, draw, size, trials=10):
    """The mean share of LQR's cost that is saved, in one episode and back to back."""
    problem = plants.declared(draw, plants.reference(*size, rho=0.0))
    fresh, ratios = draw(rng, problem, 5000), []
    for _ in range(trials):
        learned = certify(problem, draw(rng, problem, 256), "structured")
        pair = (learned.gains, lqr_posterior(learned).gains)
        costs = (plants.worst_case, plants.running_worst_case)
        ratios.append(
            [np.divide(*[cost(problem, gains, fresh) for gains in pair]) for cost in costs]
        )
    return 1 - np.mean(ratios, axis=0)
