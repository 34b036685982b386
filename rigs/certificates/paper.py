"""The PAC-Bayes paper's fit, scored on fresh disturbances."""

import numpy as np

from ct_adapt import certify
from ct_adapt.sls.linalg import row_norms
from ct_adapt.sls.paper import unit_weights
from ct_adapt.sls.parametrisation import Parametrisation
from rigs.certificates import chains as plants

SHIFT = 0.08


def measure(episodes, rho, seed, draw=plants.gaussian):
    """Fit the paper's posterior, and score it on fresh disturbances, as drawn and shifted."""
    rng = np.random.default_rng([seed, episodes])
    problem = plants.declared(draw, plants.reference(rho=rho))
    posterior = certify(problem, draw(rng, problem, episodes), method="paper")
    controllers = Parametrisation(problem, unit_weights(problem))
    thetas = rng.normal(size=(100, *controllers.causal.shape)) * controllers.causal
    mean = plants.cost_matrix(problem, posterior.gains)
    drawn = mean + posterior.certificate.std * controllers.directions @ thetas
    fresh = draw(rng, problem, 1000)

    def risk(costs, shift):
        moved = fresh + shift * plants.worst_direction(costs.reshape(-1, problem.width))
        return row_norms(moved @ costs.swapaxes(-1, -2)).mean()

    return {
        "bound": posterior.bound,
        **posterior.parts._asdict(),
        "kl": posterior.certificate.kl,
        "risk": risk(drawn, 0.0),
        "shifted": risk(drawn, SHIFT),
        "mean shifted": risk(mean, SHIFT),
    }
