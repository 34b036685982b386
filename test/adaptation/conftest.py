from pathlib import Path

import pytest

from ct_adapt import Network
from rigs.adaptation.runs import Run, random_network, shifted_samples
from rigs.adaptation.simulated import van_der_pol_run


@pytest.fixture(scope="session")
def van_der_pol():
    """The shipped network, trained at ε = 1."""
    return Network.load(Path(__file__).parents[2] / "config" / "van_der_pol.npz")


@pytest.fixture(scope="session")
def shifted(van_der_pol):
    """30 s at ε = 1.5, with 1% of noise on the labels."""
    return van_der_pol_run(van_der_pol, 0)


@pytest.fixture(scope="session")
def three_targets():
    """10 s of a random network whose labels are 1.3 times its outputs."""
    network = random_network((4, 16, 16, 3))
    t, x, _, y = shifted_samples(network, 1000)
    network = network.with_samples(x)
    return Run(network, t, x, y, 1.3 * network(x))


@pytest.fixture(params=["ensemble", "sta"])
def law(request):
    return request.param
