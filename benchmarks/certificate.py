"""How tight the default certificate is, and what learning from the data saves over LQR."""

import numpy as np

from benchmarks.markdown import print_table
from ct_adapt import certify
from rigs.certificates import chains as plants
from rigs.certificates.bounds import savings
from rigs.certificates.optimum import floor

EPISODES, FRESH = 256, 20_000


def bound_and_worst_case(rng, problem):
    posterior = certify(problem, plants.gaussian(rng, problem, EPISODES), "structured")
    fresh = plants.gaussian(rng, problem, FRESH // 4)
    return posterior.bound, plants.worst_case(problem, posterior.gains, fresh)


def reference_plants(rng):
    for size in plants.REFERENCE_SIZES:
        problem = plants.reference(*size)
        results = np.array([bound_and_worst_case(rng, problem) for _ in range(10)])
        least = floor(problem)
        yield size, *results.mean(axis=0), least, f"{results[:, 0].max() / least:.3f}"


def random_plants(rng):
    for radius in (0.8, 1.0, 1.2, 1.5):
        results = [bound_and_worst_case(rng, plants.random_plant(rng, radius)) for _ in range(50)]
        ratios = np.divide(*np.transpose(results))
        yield radius, *(f"{ratio:.3f}" for ratio in np.percentile(ratios, [0, 50, 100]))


def back_to_back(rng):
    for size, rho, terminal in (
        ((2, 1, 10), 0.0, None),
        ((2, 1, 10), 0.08, None),
        ((2, 1, 10), 0.08, "lqr"),
        ((4, 2, 20), 0.0, None),
        ((12, 4, 50), 0.0, None),
        ((12, 4, 50), 0.0, "lqr"),
    ):
        problem = plants.reference(*size, rho=rho, terminal=terminal)
        posterior = certify(problem, plants.gaussian(rng, problem, 4096), "structured")
        fresh = plants.gaussian(rng, problem, FRESH)
        cost, bound = (
            plants.running_worst_case(problem, posterior.gains, fresh),
            posterior.running_bound,
        )
        yield size, rho, terminal or "Q", bound, cost, f"{bound / cost:.2f}"


def main():
    rng = np.random.default_rng(0)
    print_table(
        ["(nx, nu, T)", "Bound", "True worst case", "Floor", "Largest bound / floor"],
        reference_plants(rng),
    )
    print_table(["Spectral radius of A", "Least", "Median", "Largest"], random_plants(rng))
    print_table(
        ["(nx, nu, T)", "ρ", "`terminal`", "`running_bound`", "Simulated", "Ratio"],
        back_to_back(rng),
    )
    print_table(
        ["Disturbances", "(nx, nu, T)", "Saved in one episode", "Saved back to back"],
        (
            (draw.__name__, size, *(f"{share:.0%}" for share in savings(rng, draw, size)))
            for draw in (plants.correlated, plants.wind, plants.biased)
            for size in plants.REFERENCE_SIZES[:2]
        ),
    )


if __name__ == "__main__":
    main()
