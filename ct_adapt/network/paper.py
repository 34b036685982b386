"""The network of Elkins and Fahimi: ż of the Van der Pol oscillator from z and θ.

`python -m ct_adapt.network.paper config/van_der_pol.npz` regenerates the shipped model.
"""

import argparse

from ct_adapt.network.model import Network
from ct_adapt.network.training import train
from ct_adapt.plants.van_der_pol import VanDerPolSettings, simulate


def paper_network(gamma: float | None = 32.0, seed: int = 0) -> Network:
    """Train the 2-8-16-8-1 ReLU network on 30 s of the oscillator at ε = 1, from (1, 0)."""
    t, states, rates = simulate(VanDerPolSettings(epsilon=1.0), 30.0)
    return train(
        states,
        rates[:, :1],
        inputs=("state/z/position", "state/theta/position"),
        targets=("state/z/velocity",),
        t=t,
        hidden=(8, 16, 8),
        gamma=gamma,
        seed=seed,
    ).network


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train the paper's Van der Pol network.")
    parser.add_argument("out", metavar="MODEL.npz")
    paper_network().save(parser.parse_args().out)
