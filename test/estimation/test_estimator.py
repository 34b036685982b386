"""The estimator against closed forms, SciPy and a textbook filter, and under robots' faults."""

import numpy as np
import pytest
from scipy.signal import lfilter, savgol_coeffs

from ct_adapt import InputError
from ct_adapt.estimation.estimator import Estimator
from ct_adapt.estimation.settings import METHODS, EstimatorSettings
from rigs import differentiators as peers
from rigs import known_derivatives as cases

T = np.arange(1500) / 100
NOISE = np.random.default_rng(0).standard_normal(len(T))
SINE, RATE = np.sin(3 * T) + 0.003 * NOISE, 3 * np.cos(3 * T)

each_method = pytest.mark.parametrize("method", METHODS)


def estimator(method="kalman", size=1, angles=None, **settings):
    return Estimator(size, EstimatorSettings(method=method, **settings), angles)


def rms(error):
    return np.sqrt(np.mean(np.square(error)))


def test_fixed_bandwidth_is_the_textbook_kalman_filter():
    expected = peers.kalman(T, SINE, 3, 2 * np.pi * 4.0 * 0.01)
    assert estimator(bandwidth=4.0).run(T, SINE)[1][99:] == pytest.approx(expected[99:], abs=1e-6)


def test_fixed_window_is_scipys_savitzky_golay():
    taps = savgol_coeffs(21, 2, deriv=1, delta=0.01, pos=20)
    found = estimator("savitzky_golay", window=0.2).run(T, SINE)[1]
    assert found[21:] == pytest.approx(lfilter(taps, 1, SINE)[21:], abs=1e-8)


def test_levant_is_exact_on_a_parabola_and_does_not_chatter():
    smoothed, rate = estimator("levant", lipschitz=50.0).run(T, T**2)
    assert smoothed[200:] == pytest.approx(T[200:] ** 2, abs=1e-9)
    assert rate[200:] == pytest.approx(2 * T[200:], abs=1e-7)


@pytest.mark.parametrize("share", ["0.1%", "1.0%", "5.0%"])
@pytest.mark.parametrize("signal", ["Van der Pol", "Lorenz"])
def test_untuned_is_close_to_the_best_kalman_filter_in_hindsight(signal, share):
    runs = cases.runs((cases.SEEN | cases.UNSEEN)[f"{signal}, {share}"], [7])
    best = min(cases.rmse(peer, runs) for peer in peers.PEERS["Kalman"][50::2])
    assert cases.rmse(peers.untuned("kalman"), runs) < 1.1 * best


def test_each_signal_gets_its_own_noise_and_bandwidth():
    x = np.sin(3 * T)[:, None] + np.outer(NOISE, [0.001, 0.1])
    together = estimator(size=2)
    rates = together.run(T, x)[1]
    assert together.noise == pytest.approx([0.001, 0.1], rel=0.2)
    assert together.bandwidth[0] > 2 * together.bandwidth[1]
    assert rates[:, 1] == pytest.approx(estimator().run(T, x[:, 1])[1])


@each_method
def test_step_and_run_agree_and_are_causal(method):
    stepper = estimator(method)
    stepped = np.array([stepper.step(t, [x]) for t, x in zip(T[:300], SINE, strict=False)])
    assert pytest.approx(np.array(estimator(method).run(T, SINE))[:, :300]) == stepped[:, :, 0].T
    stepper.reset()
    assert stepper.run(T[:300], SINE[:300])[1] == pytest.approx(stepped[:, 1, 0])


@pytest.mark.parametrize(("unit", "second"), [(1e-6, 1.0), (1e6, 1.0), (1.0, 0.125), (1.0, 64.0)])
def test_units_do_not_matter(unit, second):
    found = estimator().run(T * second, SINE * unit)[1] * second / unit
    assert found == pytest.approx(estimator().run(T, SINE)[1], abs=1e-4)


@each_method
@pytest.mark.parametrize("low", [-np.pi, 0.0])
def test_a_wrap_leaves_no_spike(method, low):
    angle = 4 * T + np.sin(T) + 0.003 * NOISE
    rate = estimator(method).run(T, (angle - low) % (2 * np.pi) + low)[1]
    assert np.abs(rate - 4 - np.cos(T))[30:].max() < 0.5


def test_a_noisy_angle_can_be_declared():
    angle = (T + 0.4 * NOISE) % (2 * np.pi)
    assert np.abs(estimator(angles=[True]).run(T, angle)[1][500:] - 1).max() < 0.5


@each_method
@pytest.mark.parametrize(
    ("value", "reason"), [(np.nan, "not finite"), (1e300, "not finite"), (7.0, "outlier")]
)
def test_bad_values_are_counted_and_leave_no_trace(method, value, reason):
    x, tested = SINE.copy(), estimator(method)
    x[[300, 600, 601]] = value
    smoothed, rate = tested.run(T, x)
    assert tested.dropped == {reason: 3}
    assert np.abs(smoothed - SINE)[100:].max() < 0.05
    assert np.abs(rate - RATE)[100:].max() < 1.0


@pytest.mark.parametrize("place", range(6))
@pytest.mark.parametrize("value", [50.0, -1e14])
def test_an_outlier_among_the_first_samples_is_forgotten(place, value):
    x = SINE.copy()
    x[place] = value
    assert rms((estimator().run(T, x)[1] - RATE)[40:200]) < 0.15


@pytest.mark.parametrize("hold", range(2, 9))
def test_a_signal_that_is_held_between_updates_gives_its_slope(hold):
    rate = estimator().run(T, (np.arange(1500) + hold - 1) // hold * hold / 100)[1]
    assert rate[500:] == pytest.approx(1.0, abs=0.05)


@each_method
def test_a_jump_is_followed_without_a_spike(method):
    smoothed, rate = estimator(method).run(T, (T > 5) + 0.001 * NOISE)
    assert smoothed[510:] == pytest.approx(1.0, abs=0.01)
    assert np.abs(rate[100:]).max() < 0.1


@each_method
def test_equal_late_and_missing_stamps_change_nothing(method):
    t = np.insert(T, [400, 500, 600, 700], [T[399], T[495], 0.0, np.nan])
    tested = estimator(method)
    rate = tested.run(t, np.insert(SINE, [400, 500, 600, 700], 9.0))[1]
    assert np.array_equal(np.delete(rate, [400, 501, 602, 703]), estimator(method).run(T, SINE)[1])
    assert tested.dropped == {"repeated stamp": 1, "late message": 2, "not finite": 1}


STAMPS = {
    "restart": np.r_[T[:750], T[:750]],
    "gap": np.r_[T[:750], T[750:] + 100],
    "gap first": np.r_[-5.0, T[1:]],
    "bursts": np.arange(1500) // 5 * 0.05 + np.arange(1500) % 5 * 2e-5,
    "faster": np.r_[np.arange(100) / 10, 10 + np.arange(1400) / 1000],
    "slower": np.r_[np.arange(750) / 1000, 0.75 + np.arange(750) / 20],
    "epoch": T + 1.7e9,
}


@each_method
@pytest.mark.parametrize("t", STAMPS.values(), ids=STAMPS)
def test_follows_any_clock(method, t):
    rate = estimator(method).run(t, np.sin(t) + 1e-4 * NOISE)[1]
    assert np.abs(rate).max() < 3
    assert rms((rate - np.cos(t))[-500:]) < 0.03


@each_method
def test_wakes_from_a_long_exact_standstill(method):
    t = np.arange(100_000) / 100
    moving = np.maximum(t - 995, 0)
    rate = estimator(method).run(t, 2 - np.cos(4 * moving))[1]
    assert not rate[:99_500].any()
    assert np.abs(rate - 4 * np.sin(4 * moving))[-400:].max() < 0.05


@each_method
@pytest.mark.parametrize("seed", range(10))
def test_stays_finite_whatever_arrives(method, seed):
    random = np.random.default_rng(seed)
    steps = random.choice([0.01, 0, 1e-9, 1e-6, -0.02, -50, 3, 1e6], 3000, p=[0.79] + [0.03] * 7)
    x = np.repeat(10.0 ** random.uniform(-30, 14, 60), 50) * random.standard_normal(3000)
    x[1:][random.random(2999) < 0.05] = random.choice([np.nan, np.inf, 1e99, 0.0])
    assert np.isfinite(estimator(method).run(np.cumsum(steps), x)).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Estimator(0), "1 to 1024 signals"),
        (lambda: Estimator(2, angles=[True]), "each of the 2 signals"),
        (lambda: estimator("kalmann"), "did you mean 'kalman'"),
        (lambda: estimator(window=0.1), "setting of the method savitzky_golay"),
        (lambda: Estimator(2).step(0.0, [1.0]), r"expected \(2,\)"),
        (lambda: Estimator(1).step("now", [1.0]), "must be a number"),
        (lambda: Estimator(2).run(T, SINE), r"expected \(n,\) and \(n, 2\)"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
