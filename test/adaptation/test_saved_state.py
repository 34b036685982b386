"""Models saved with a law's learned state give the numbers they gave. They are never made again."""

import pickle
from pathlib import Path

import numpy as np
import pytest

from ct_adapt import InputError, Network, Predictor
from ct_adapt.adaptation.inverse_model import InverseModel
from ct_adapt.adaptation.laws.closed_loop import Learner, Sample
from ct_adapt.adaptation.settings import LearnerSettings
from ct_adapt.sls.problem import Problem
from rigs.adaptation.runs import Run
from rigs.adaptation.swing import swing

T = np.arange(300) / 100
PENDULUM = {
    "A": [[0.9986, 0.009982], [-0.2345, 0.9967]],
    "B": [[0.0002872], [0.04784]],
    "Q": [[1.0, 0.0], [0.0, 0.01]],
    "R": [[0.002289]],
}


def saved(name, version=1):
    return Network.load(Path(__file__).with_name(f"{name}_v{version}.npz"))


def predictions(predictor):
    x = np.column_stack([1.5 * np.cos(2 * T), np.sin(2 * T)])
    y = 40 * (x[:, :1] - x[:, :1] ** 3 / 3 - x[:, 1:]) + 0.01 * np.sin(1e4 * T**2)[:, None]
    y /= 1 if predictor.settings.law == "sta" else 25  # large enough to reach the cap
    return predictor.run(T, x, T[:-2], y[:-2], np.arange(2, len(T))).predicted[[0, 20, 150, -1], 0]


def learner_of(network, **settings):
    problem = Problem(**PENDULUM, horizon=20, dt=0.01)
    return Learner(InverseModel(network, problem), LearnerSettings(**settings))


def corrections(learner, mass=1.4):
    found = []
    for t in T.tolist():
        state, following = (np.array([np.sin(3 * s), 3 * np.cos(3 * s)]) / 2 for s in (t, t + 0.01))
        angle = np.sin(3 * (t + 0.035)) / 2
        command = mass * np.array([4.905 * np.sin(angle) - 0.2086 * 9 * angle])
        weights = learner.update(Sample(t, state, np.full(2, np.sin(1e4 * t**2) / 1e3), command))[2]
        found.append(np.sum(weights * learner.model.evaluate(state, following)[1]))
    return np.array(found)[[0, 20, 150, -1]]


@pytest.mark.parametrize(
    ("name", "law", "expected"),
    [
        ("adapted", "ensemble", [0.131617749, 0.188122096, -0.855147292, 1.20185006]),
        ("adapted", "frozen", [0.131617749, 0.180141858, -0.937268366, 0.505304305]),
        ("sta", "sta", [31.767322, 5.30684045, -23.42437, 32.4734169]),
    ],
)
def test_a_predictor_resumes_with_the_same_numbers(name, law, expected):
    assert predictions(Predictor(saved(name), law=law)) == pytest.approx(expected, rel=1e-6)


def test_format_2_resumes_with_the_same_numbers():
    expected = [0.241176148, 0.197225155, -0.854549335, 1.20220049]
    assert predictions(Predictor(saved("adapted", 2))) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("law", "expected"),
    [
        ("ensemble", [0.116386516, 0.849711219, 0.383987449, -0.904566075]),
        ("frozen", [0.116386516, 0.72170332, 0.276881331, -0.752013016]),
    ],
)
def test_an_arm_s_physics_resumes_with_the_same_numbers(law, expected):
    t, x, y = swing(1.5, 300)
    predicted = Run(saved("arm", 2), t, x, y, y).predict(2, law=law)
    assert predicted[[0, 20, 150, -1], 0] == pytest.approx(expected, rel=1e-6)


def test_a_predictor_that_was_pickled_can_stop_learning(shifted):
    predictor = pickle.loads(pickle.dumps(Predictor(shifted.network)))
    predictor.learning = False
    assert shifted.replay(predictor, 0).predicted == pytest.approx(shifted.frozen)


def test_sta_keeps_the_cap_that_it_saved():
    network = saved("sta")
    assert Predictor(network, law="sta").adapted_network().adaptation == network.adaptation


@pytest.mark.parametrize("max_delay", [5, 8, 12])
def test_the_closed_loop_s_learner_resumes_with_the_same_numbers(max_delay):
    learner = learner_of(saved("tracking"), max_delay=max_delay)
    assert learner.delay == 2
    expected = {
        5: [0.00757720315, 0.383019463, -0.557219487, 0.271236022],
        8: [0.00757720315, 0.394115266, -0.557130162, 0.271201184],
        12: [0.00757720315, 0.433246284, -0.557066071, 0.271158602],
    }
    assert corrections(learner) == pytest.approx(expected[max_delay], rel=1e-6)


@pytest.mark.parametrize(("name", "resume"), [("adapted", Predictor), ("tracking", learner_of)])
@pytest.mark.parametrize("spoil", [lambda a: a[..., 1:], lambda a: a * np.nan, None])
def test_state_that_is_damaged_or_incomplete_is_named(name, resume, spoil):
    state = dict(saved(name).adaptation)
    (key,) = (key for key in state if key.endswith("covariance"))
    covariance = state.pop(key)
    if spoil:
        state[key] = spoil(covariance)
    with pytest.raises(InputError, match="covariance"):
        resume(saved(name).replace(adaptation=state))
