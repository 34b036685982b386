"""The predictor's interface, whichever law it holds."""

import copy
import pickle
import re
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from numba.core import event

from ct_adapt import InputError, Network, Predictor
from rigs.adaptation.runs import random_network

ROOT = Path(__file__).parents[2]


def test_single_calls_and_run_agree(law, three_targets):
    run, predictor = three_targets, Predictor(three_targets.network, law=law)
    expected = run.replay(Predictor(run.network, law=law), 3)
    for k, t in enumerate(run.t):
        found = predictor.predict(t, run.x[k]), predictor.frozen_prediction, predictor.band
        assert np.array_equal(found, [part[k] for part in expected[:3]])
        assert predictor.out_of_range == expected.out_of_range[k]
        if k >= 3:
            predictor.update(run.t[k - 3], run.labels[k - 3])


def test_frozen_is_the_network(shifted):
    assert shifted.predict(0, law="frozen") == pytest.approx(shifted.network(shifted.x))


def test_any_kind_of_array_is_taken_and_nothing_is_compiled(law, three_targets):
    predictor, plain = (Predictor(three_targets.network, law=law) for _ in range(2))
    kinds = [
        list,
        tuple,
        lambda a: a.astype(np.float32),
        lambda a: a.astype(np.int16),
        lambda a: a.astype(">f8"),
        lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
        lambda a: np.broadcast_to(a, a.shape),
        np.asfortranarray,
    ]
    x, y = np.array([1.0, 0.0, -1.0, 1.0]), np.array([1.0, 0.0, 2.0])
    with event.install_recorder("numba:compile") as compilations:
        for k, kind in enumerate(kinds):
            t = [int, np.int64, np.float32, np.array][k % 4](3 * k)
            assert np.array_equal(
                predictor.predict(t, kind(x), kind(x)), plain.predict(3.0 * k, x, x)
            )
            predictor.update(t, kind(y)), plain.update(3.0 * k, y)
            block = 3.0 * k + np.array([1, 2]), np.tile(x, (2, 1))
            block += block[0], np.tile(y, (2, 1)), np.arange(2)
            assert np.array_equal(predictor.run(*map(kind, block))[0], plain.run(*block)[0])
        assert predictor.adapted_network()(x).shape == (3,)
        assert predictor.lipschitz_bound > 0
        predictor.restart(), predictor.reset()
    assert not compilations.buffer


MISTAKES = {
    r"x has shape \(3,\); expected \(4,\)": lambda p: p.predict(20.0, [1, 2, 3]),
    r"x has shape \(1, 4\)": lambda p: p.predict(20.0, np.ones((1, 4))),
    r"x has shape \(\)": lambda p: p.predict(20.0, 1.0),
    "x must hold only real numbers": lambda p: p.predict(20.0, ["a", 1, 2, 3]),
    "x must hold only real": lambda p: p.predict(20.0, np.ones(4) * 1j),
    "x must hold only": lambda p: p.predict(20.0, [1, 2, None, 4]),
    "x_dot has shape": lambda p: p.predict(20.0, np.ones(4), np.ones(5)),
    "t must be one number": lambda p: p.predict(None, np.ones(4)),
    "t must be one number of": lambda p: p.predict(np.datetime64(1, "ns"), np.ones(4)),
    "label_after must be row": lambda p: p.run([20, 21], np.ones((2, 4)), [20], [[1, 1, 1]], [0.5]),
    "t must be one": lambda p: p.predict(np.ones(4), 20.0),
    r"y has shape \(4,\); expected \(3,\)": lambda p: p.update(9.99, np.ones(4)),
    r"x has shape \(2, 4\); expected \(1, 4\)": lambda p: p.run([20], np.ones((2, 4)), [], [], []),
    "t must hold only": lambda p: p.run([[1], []], np.ones((2, 4)), [], [], []),
    "label_after must": lambda p: p.run([20], np.ones((1, 4)), [20], np.ones((1, 3)), [1]),
    "learning must be True or False": lambda p: setattr(p, "learning", "false"),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named_and_changes_nothing(law, three_targets, message):
    predictor = Predictor(three_targets.network, law=law, history=10)
    three_targets.replay(predictor, 0)
    before = pickle.dumps(predictor)
    with pytest.raises(InputError, match=message):
        MISTAKES[message](predictor)
    assert pickle.dumps(predictor) == before


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"law": "ensembel"}, "did you mean 'ensemble'"),
        ({"law": "sta", "k_1": 5}, "did you mean 'k1'"),
        ({"law": "sta", "k1": -1}, "k1 must be > 0"),
        ({"k1": 50, "k2": 1}, "k1 is a setting of the law sta, not ensemble"),
        ({"law": "frozen", "step": "explicit"}, "step is a setting of the law sta"),
        ({"history": 1}, "history must be"),
    ],
)
def test_wrong_settings_are_named(van_der_pol, settings, message):
    with pytest.raises(InputError, match=message):
        Predictor(van_der_pol, **settings)


def test_a_masked_label_is_no_label(van_der_pol):
    predictor = Predictor(van_der_pol)
    predictor.update(0.0, np.ma.masked_all_like(predictor.predict(0.0, [1.0, 0.0])))
    assert predictor.dropped == {"label not finite": 1}


def test_a_path_is_not_a_network():
    with pytest.raises(InputError, match=r"Network\.load"):
        Predictor("model.npz")


def test_a_history_over_the_memory_limit_is_refused():
    with pytest.raises(InputError, match="history must be at most"):
        Predictor(random_network((2, 4096)))


def test_labels_older_than_the_history_are_counted(law, shifted):
    predictor = Predictor(shifted.network, law=law, history=10)
    shifted.replay(predictor, 9)
    assert not predictor.dropped
    predictor.reset()
    assert shifted.replay(predictor, 10).predicted == pytest.approx(shifted.frozen)
    assert predictor.dropped == {"label without input": len(shifted.t) - 10}


def test_memory_is_flat_when_no_label_comes(law, van_der_pol):
    predictor = Predictor(van_der_pol, law=law)
    tracemalloc.start()
    for k in range(20000):
        predictor.predict(0.01 * k, [1.0, 0.0])
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 10_000


def test_while_not_learning_it_is_the_saved_model(law, shifted):
    predictor, later = Predictor(shifted.network, law=law), shifted.between(20.0, 25.0)
    shifted.between(0.0, 20.0).replay(predictor, 0)
    predictor.learning = False
    saved = predictor.adapted_network()
    assert later.replay(predictor, 0).predicted == pytest.approx(saved(later.x))
    assert predictor.lipschitz_bound == pytest.approx(saved.lipschitz_bound())
    assert Predictor(saved, law=law).predict(0.0, later.x[0]) == pytest.approx(saved(later.x[0]))

    predictor.learning, last = True, shifted.between(25.0)
    assert np.abs(last.replay(predictor, 0).predicted - last.truth)[50:].max() < 0.1


def test_each_law_takes_the_model_that_another_saved(shifted):
    network = shifted.network
    for law in ("ensemble", "sta", "frozen", "ensemble", "ensemble", "sta"):
        predictor = Predictor(network, law=law)
        issued = shifted.replay(predictor, 0)
        assert issued.frozen == pytest.approx(network(shifted.x))
        assert law == "frozen" or np.abs(issued.predicted - shifted.truth)[100:].max() < 0.15
        network = predictor.adapted_network()


def test_reset_goes_back_to_the_model(law, shifted):
    predictor = Predictor(shifted.network, law=law)
    first = shifted.replay(predictor, 0).predicted
    predictor.reset()
    assert np.array_equal(shifted.replay(predictor, 0).predicted, first)


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda p: pickle.loads(pickle.dumps(p))]
)
def test_a_copy_goes_its_own_way(law, shifted, clone):
    predictor, later = Predictor(shifted.network, law=law), shifted.between(10.0)
    shifted.between(0.0, 10.0).replay(predictor, 0)
    other = clone(predictor)
    assert np.array_equal(later.replay(other, 0).predicted, later.replay(predictor, 0).predicted)


def test_inputs_outside_the_training_range_are_flagged(van_der_pol):
    predictor = Predictor(van_der_pol)
    flags = []
    for k, x in enumerate([*van_der_pol.training_inputs, [4.0, 0.0], [0.0, -3.0], [1.0, 0.0]]):
        predictor.predict(0.01 * k, x)
        flags.append(predictor.out_of_range)
    assert flags == [False] * len(van_der_pol.training_inputs) + [True, True, False]


def test_inputs_that_break_a_correlation_are_flagged():
    line = np.linspace(-1, 1, 50)
    predictor = Predictor(random_network((2, 4, 1)).with_samples(np.column_stack([line, line])))
    flags = predictor.run([0, 1], [[0.5, 0.5], [0.5, -0.5]], [], [], []).out_of_range
    assert flags.tolist() == [False, True]


def test_a_second_process_compiles_nothing(van_der_pol):
    Predictor(van_der_pol)
    program = """
from numba.core import event
from ct_adapt import Network, Predictor
with event.install_recorder("numba:compile") as compilations:
    Predictor(Network.load("config/van_der_pol.npz")).predict(0.0, [1.0, 0.0])
assert not compilations.buffer
"""
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True)


def test_the_manual_s_examples_run(van_der_pol, shifted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    van_der_pol.save("model.npz")
    page = (ROOT / "docs" / "adaptation.md").read_text(encoding="utf-8")
    names = {"stamps": shifted.t, "inputs": shifted.x, "labels": shifted.labels}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert np.abs(names["result"].predicted - shifted.truth)[-1000:].max() < 0.05
    assert Network.load("adapted.npz").readout is not None
