"""`predict` at future stamps must not harm learning silently, and sensors' faults must not warn."""

import warnings

import numpy as np
import pytest

from ct_adapt import Network, Predictor

DT, SAMPLES = 0.01, 400
X = np.sin(np.arange(SAMPLES + 40) / 9)[:, None]
Y = 1.5 * X
MODEL = Network([[[1.0]]], [[0.0]]).with_samples(X)


def misused(horizon, stamps, is_label_first, samples=SAMPLES):
    predictor = Predictor(MODEL)
    for k in range(samples):
        predictor.predict(stamps[k], X[k])
        if is_label_first:
            predictor.update(stamps[k], Y[k])
        for step in horizon if k >= 200 else ():
            predictor.predict(stamps[k] + step * DT, -X[k])
        if not is_label_first:
            predictor.update(stamps[k], Y[k])
    return predictor


@pytest.mark.parametrize("is_label_first", [False, True])
@pytest.mark.parametrize("jitter", [0.0, 0.2])
@pytest.mark.parametrize("horizon", [[1], [1, 2], [1, 2, 3, 4], range(1, 31), [30]])
def test_looking_ahead_warns_once(horizon, jitter, is_label_first):
    stamps = DT * (np.arange(SAMPLES) + np.random.default_rng(0).uniform(0, jitter, SAMPLES))
    with pytest.warns(RuntimeWarning, match="use rollout") as caught:
        predictor = misused(horizon, stamps, is_label_first)
    assert [warning.filename for warning in caught] == [__file__]
    if len(horizon) > 1 and not jitter:  # it is seen at once, so what was learned is intact
        before = misused([], stamps, is_label_first, 200)
        errors = [np.abs(p.adapted_network()(X) - Y).max() for p in (predictor, before)]
        assert errors[0] < 1.5 * errors[1]


@pytest.mark.parametrize("label_delay", [0, 20])
@pytest.mark.parametrize("fault", ["duplicate", "swap", "wild stamp", "new run"])
def test_a_sensors_faults_cost_no_label_and_no_warning(fault, label_delay):
    order, stamps = list(range(SAMPLES)), DT * np.arange(SAMPLES)
    for k in range(SAMPLES - 10, 10, -10):
        if fault == "duplicate":
            order.insert(k, k - 2)
        elif fault == "swap":
            order[k], order[k + 1] = order[k + 1], order[k]
    stamps[200] += 1e6 if fault == "wild stamp" else 0.0
    predictor = Predictor(MODEL)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for _ in range(3 if fault == "new run" else 1):
            for i, k in enumerate(order):
                predictor.predict(stamps[k], X[k])
                if i >= label_delay:
                    predictor.update(stamps[order[i - label_delay]], Y[order[i - label_delay]])
    assert "predicted ahead" not in predictor.dropped
