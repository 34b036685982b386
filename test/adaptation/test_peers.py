"""The benchmark's compiled peers are the libraries' algorithms."""

from dataclasses import replace

import numpy as np
import pytest

from rigs.adaptation import peers

RANDOM = np.random.default_rng(0)
FEATURES, TARGETS = RANDOM.standard_normal((60, 4)), RANDOM.standard_normal((60, 1))


def test_rls_and_nlms_are_padasip_s():
    filters = pytest.importorskip("padasip").filters
    rls = filters.FilterRLS(4, mu=0.95, eps=0.1, w="zeros").run(TARGETS[:, 0], FEATURES)[0]
    nlms = filters.FilterNLMS(4, mu=0.3, eps=1e-3, w="zeros").run(TARGETS[:, 0], FEATURES)[0]
    assert peers.linear_filter(FEATURES, TARGETS, 0, 10.0, 0.95, 0.0, 1.0)[:, 0] == pytest.approx(
        rls
    )
    assert peers.gradient_filter(FEATURES, TARGETS, 0, 0.3, True)[:, 0] == pytest.approx(nlms)


def test_the_kalman_filter_is_filterpy_s():
    kalman = pytest.importorskip("filterpy.kalman").KalmanFilter(4, 1)
    kalman.P, kalman.Q, kalman.F = 3.0 * np.eye(4), 0.01 * np.eye(4), 0.99 * np.eye(4)
    expected = []
    for k, g in enumerate(FEATURES):
        expected.append(g @ kalman.x)
        if k >= 5:
            kalman.predict()
            kalman.update(TARGETS[k - 5], H=FEATURES[k - 5][None])
    found = peers.linear_filter(FEATURES, TARGETS, 5, 3.0, 1.0, 0.01, 0.99)
    assert found == pytest.approx(np.array(expected))


@pytest.mark.parametrize("name", ["SGD", "Adam"])
@pytest.mark.slow
def test_backpropagation_is_torch_s(name):
    torch = pytest.importorskip("torch")
    layers = tuple(np.random.default_rng(1).standard_normal(shape) for shape in ((6, 5), (1, 7)))
    first, last = (torch.tensor(layer, requires_grad=True) for layer in layers)
    optimiser, expected = getattr(torch.optim, name)([first, last], lr=0.01), []
    for x, y in zip(torch.tensor(FEATURES), torch.tensor(TARGETS), strict=True):
        output = last[:, :-1] @ torch.relu(first[:, :-1] @ x + first[:, -1]) + last[:, -1]
        expected.append(output.item())
        optimiser.zero_grad()
        (0.5 * (output - y) ** 2).sum().backward()
        optimiser.step()
    found = peers.backpropagation(layers, FEATURES, TARGETS, 0, 0.01, name == "Adam")
    assert found[:, 0] == pytest.approx(expected)


@pytest.mark.parametrize("name", peers.PEERS)
def test_no_peer_sees_a_label_early(shifted, name):
    run = shifted.between(0.0, 3.0)
    changed = replace(run, labels=run.labels + 0.02 * (np.arange(len(run.t)) >= 200)[:, None])
    peer, candidates = peers.PEERS[name]
    settings = candidates[len(candidates) // 2]
    before, after = (peer(peers.Signals(each), 7, **settings) for each in (run, changed))
    assert np.array_equal(before[:208], after[:208], equal_nan=True)
