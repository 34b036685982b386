"""What real robots bring, for both laws that learn."""

from dataclasses import replace

import numpy as np
import pytest

from ct_adapt import Predictor
from ct_adapt.network.features import Features
from rigs.adaptation import endurance
from rigs.adaptation.runs import Run


def play(predictor, run, before=lambda k: None):
    """Return the predictions, calling `before(k)` ahead of each sample."""
    predictions = []
    for k, (t, x, y) in enumerate(zip(run.t, run.x, run.labels, strict=True)):
        before(k)
        predictions.append(predictor.predict(t, x))
        predictor.update(t, y)
    return np.array(predictions)


def share_of_frozen(run, predicted, start=100):
    return np.linalg.norm((predicted - run.truth)[start:]) / np.linalg.norm(
        (run.frozen - run.truth)[start:]
    )


@pytest.mark.parametrize(
    ("back", "reason"), [(1, "equal stamp"), (4, "late input"), (400, "late input")]
)
def test_a_stale_stamp_is_counted_and_changes_nothing(law, shifted, back, reason):
    predictor = Predictor(shifted.network, law=law)

    def stray(k):
        if k == 500:
            assert np.isfinite(predictor.predict(shifted.t[k - back], shifted.x[k - back])).all()
            predictor.update(shifted.t[k - back], shifted.labels[k - back])

    predicted = play(predictor, shifted, stray)
    assert predicted == pytest.approx(shifted.predict(0, law=law), abs=1e-12)
    assert predictor.dropped == {reason: 1, "repeated label": 1}


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e300, 1e9, -500.0])
@pytest.mark.parametrize("length", [1, 3])
@pytest.mark.parametrize("field", ["x", "labels"])
def test_wild_values_are_counted_and_do_no_harm(law, shifted, field, length, value):
    spoilt, skipped = getattr(shifted, field).copy(), getattr(shifted, field).copy()
    spoilt[700 : 700 + length, 0], skipped[700 : 700 + length] = value, np.nan
    predictor = Predictor(shifted.network, law=law)
    predicted = play(predictor, replace(shifted, **{field: spoilt}))

    assert np.array_equal(predicted, replace(shifted, **{field: skipped}).predict(0, law=law))
    assert share_of_frozen(shifted, predicted, 720) < 0.05
    kind = "input" if field == "x" else "label"
    assert predictor.dropped[f"{kind} outlier"] + predictor.dropped[f"{kind} not finite"] == length


@pytest.mark.parametrize("field", ["x", "labels"])
@pytest.mark.parametrize("at", [0, 1, 5])
def test_a_wild_value_among_the_first_does_no_harm(law, shifted, field, at):
    spoilt = getattr(shifted, field).copy()
    spoilt[at] = 1e7
    for network in (shifted.network, shifted.network.replace(training_inputs=None)):
        predicted = replace(shifted, network=network, **{field: spoilt}).predict(0, law=law)
        assert share_of_frozen(shifted, predicted) < 0.05


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e12, 3.0])
def test_a_bad_stamp_does_no_harm(law, shifted, value):
    t = shifted.t.copy()
    t[1000] = value
    assert share_of_frozen(shifted, replace(shifted, t=t).predict(0, law=law), 1020) < 0.05


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e9])
def test_a_wild_derivative_is_done_without(shifted, value):
    x_dot = np.column_stack([shifted.truth, shifted.x[:, 0]])
    x_dot[700, 1] = value
    rows = np.arange(len(shifted.t))
    predictor = Predictor(shifted.network, law="sta")
    issued = predictor.run(shifted.t, shifted.x, shifted.t, shifted.labels, rows, x_dot)
    assert share_of_frozen(shifted, issued.predicted) < 0.05


@pytest.mark.parametrize("jump", [2.0, -300.0])
def test_a_real_jump_of_the_labels_is_followed(law, shifted, jump):
    step = jump * (shifted.t >= 15.0)[:, None]
    run = replace(shifted, labels=shifted.labels + step, truth=shifted.truth + step)
    assert np.abs(run.predict(0, law=law) - run.truth)[1600:].max() < 0.15


def test_a_burst_of_wild_labels_that_passes_the_gate_leaves_no_trace(shifted):
    labels = shifted.labels.copy()
    labels[1500:1540] += 1e4
    assert share_of_frozen(shifted, replace(shifted, labels=labels).predict(10), 1600) < 0.05


def test_inputs_that_stay_far_away_are_taken_as_real(law, shifted):
    far = replace(shifted, x=shifted.x + 500.0 * (shifted.t >= 10.0)[:, None])
    assert np.abs(far.predict(0, law=law) - far.truth)[1500:].max() < 0.5


@pytest.mark.parametrize("gap", [1e-3, 1e-6, 1e-12])
def test_stamps_that_come_in_close_pairs(law, shifted, gap):
    rows = np.arange(len(shifted.t)) // 2 * 2
    t = shifted.t[rows] + gap * (np.arange(len(rows)) % 2)
    noise = shifted.labels - shifted.truth
    run = Run(shifted.network, t, shifted.x[rows], shifted.truth[rows] + noise, shifted.truth[rows])
    assert share_of_frozen(run, run.predict(0, law=law)) < 0.08


def test_uneven_periods(law, shifted):
    rows = np.random.default_rng(0).random(len(shifted.t)) < 0.5
    parts = (shifted.t, shifted.x, shifted.labels, shifted.truth)
    run = Run(shifted.network, *(part[rows] for part in parts))
    assert share_of_frozen(run, run.predict(0, law=law)) < 0.08


@pytest.mark.parametrize(("origin", "factor"), [(1e3, 1.0), (0.0, 1e-3), (-7.0, 30.0)])
@pytest.mark.parametrize("delay", [0, 1, 9])
def test_the_clock_s_origin_and_rate_do_not_matter(law, shifted, origin, factor, delay):
    run = shifted.between(0.0, 3.0)
    other = replace(run, t=origin + factor * run.t)
    assert other.predict(delay, law=law) == pytest.approx(run.predict(delay, law=law), abs=1e-5)


def test_a_clock_that_jumps_back_keeps_what_was_learned(law, shifted):
    predictor = Predictor(shifted.network, law=law)
    play(predictor, shifted)
    learned = predictor.adapted_network()
    for t, x in zip(shifted.t[:3], shifted.x[:3], strict=True):
        last = predictor.predict(t, x)
    assert last == pytest.approx(learned(x), abs=0.1)
    assert abs(last - shifted.network(x)) > 0.1

    again = shifted.between(0.03)
    assert share_of_frozen(again, play(predictor, again), 20) < 0.05
    assert predictor.dropped == {"late input": 1}


def test_a_restart_clears_the_features(three_targets):
    network = three_targets.network.replace(features=Features(2, difference=0.01), inputs=())
    t, x = three_targets.t, three_targets.x[:, :2]
    predictor = Predictor(network, law="frozen")
    first = predictor.run(t, x, [], [], []).predicted
    predictor.restart()
    assert first == pytest.approx(network.predict_series(t, x))
    assert predictor.run(t + 10, x, [], [], []).predicted == pytest.approx(first)


def test_an_angle_that_wraps_leaves_no_spike(law, van_der_pol):
    t = np.arange(3000) * 0.01
    angle = (1.1 * t + np.pi) % (2 * np.pi) - np.pi
    x = np.column_stack([angle, np.sin(t)])
    y = 1.5 * van_der_pol(x)
    error = Run(van_der_pol, t, x, y, y).predict(0, law=law) - y
    steps = np.abs(np.diff(y, axis=0, prepend=y[:1]))
    assert np.abs(error[100:]).max() < 1.1 * steps.max()
    assert np.median(np.abs(error)) < 0.01


@pytest.mark.parametrize("noise", [0.0, 0.01])
def test_nothing_grows_in_a_long_standstill(law, shifted, noise):
    predictor, count = Predictor(shifted.network, law=law), 200_000
    y = shifted.truth[0] + noise * np.random.default_rng(0).standard_normal((count, 1))
    still = Run(
        shifted.network, np.arange(-count, 0) * 0.01, np.tile(shifted.x[0], (count, 1)), y, y
    )
    assert np.abs(still.replay(predictor, 0).predicted - shifted.truth[0])[100:].max() < 0.06
    assert predictor.lipschitz_bound < 2 * shifted.network.gamma
    assert share_of_frozen(shifted, shifted.replay(predictor, 0).predicted) < 0.06


def test_an_hour_of_troubles(law, van_der_pol):
    ((rmse, is_finite),) = endurance.hours(Predictor(van_der_pol, law=law), 1)
    assert is_finite
    assert rmse < {"ensemble": 0.03, "sta": 0.3}[law]


@pytest.mark.parametrize("seed", range(20))
def test_any_mix_of_calls_stays_finite(law, three_targets, seed):
    random = np.random.default_rng(seed)
    odd = [np.nan, np.inf, -np.inf, 0.0, 1e-300, 1e14, -1e14, 1e300, 50.0]
    network = three_targets.network
    network = network.replace(training_inputs=None, target_std=None) if seed % 2 else network
    predictor, t = Predictor(network, law=law, history=int(random.choice([2, 7, 100]))), 0.0

    def values(size):
        scale = (
            random.choice([1.0, 1e-9, 1e6], p=[0.9, 0.05, 0.05]) if seed % 3 else 10.0 ** (seed - 6)
        )
        chosen = np.where(random.random(size) < 0.03, random.choice(odd, size), scale)
        return chosen * random.uniform(0.5, 1.0, size)

    for _ in range(600):
        t += random.choice([0.01, 0.0, 1e-9, -0.03, -5.0, 1e4], p=[0.9] + [0.02] * 5)
        assert np.isfinite(predictor.predict(t, values(4), values(4))).all()
        assert np.isfinite(predictor.band).all()
        predictor.update(t - random.choice([0.0, 0.01, 0.05], p=[0.8, 0.1, 0.1]), values(3))
        predictor.learning = random.random() > 0.02
    assert np.isfinite(predictor.adapted_network().lipschitz_bound())
