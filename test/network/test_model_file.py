"""The model's file in each format, and which model an adapted one came from."""

import errno
import pickle
from pathlib import Path

import numpy as np
import pytest

from ct_adapt import InputError, Network, Predictor
from ct_adapt.network.features import Features
from ct_adapt.robot import Robot
from ct_adapt.storage import load_archive, save_archive

DATA = Path(__file__).parent / "data"
STORED = DATA / "format_2.npz"
X = np.random.default_rng(1).standard_normal((200, 3))
ROBOT = Robot.from_mapping({"robot_type": "effort_joints", "command_max": [7.5]}, 2, 1)


@pytest.fixture
def model():
    return Network.load(DATA / "format_1.npz")


def variants(model):
    """Return models that each differ from `model` in one thing."""
    weights, biases = model.weights, model.biases
    changes = {
        "last weight": {"weights": [*weights[:-1], weights[-1] * (1 + 1e-6)]},
        "last bias": {"biases": [*biases[:-1], biases[-1] + 1e-5]},
        "first weight": {"weights": [-weights[0], *weights[1:]]},
        "first bias": {"biases": [biases[0] + 1, *biases[1:]]},
        "readout": {"readout": np.full((2, sum(model.sizes[:-1])), 1e-4)},
        "activation": {"activation": "silu"},
        "inputs": {"inputs": model.inputs[::-1]},
        "targets": {"targets": model.targets[::-1]},
        "features": {"features": Features(2, (7.0,), 0.01)},
        "training inputs": {"training_inputs": np.ones((3, 6))},
        "period": {"sample_period": 7.0},
    }
    return [model.replace(**change) for change in changes.values()]


@pytest.mark.parametrize("version", [1, 2])
def test_every_format_still_opens(version):
    network = Network.load(DATA / f"format_{version}.npz")
    assert network.inputs == ("/joint_states/elbow/position", "speed")
    assert (network.targets, network.gamma) == (("torque", "current"), 50.0)
    assert network.adaptation["example"].tolist() == [0.0, 1.0, 2.0]
    assert network.robot == (ROBOT if version == 2 else None)
    predicted = network.predict_series([0, 0.01, 0.03], [[0.1, 0.2], [0.15, 0.1], [0.3, -0.2]])
    expected = [[3.612695, 1.901189], [3.409525, 1.94559], [3.371119, 2.347676]]
    assert predicted == pytest.approx(np.array(expected), abs=1e-5)


@pytest.mark.parametrize("name", ["format_1", "format_1_ensemble", "format_1_sta", "format_2"])
def test_nothing_is_lost_in_saving_and_pickling(tmp_path, name):
    network = Network.load(DATA / f"{name}.npz")
    pickle.loads(pickle.dumps(network)).save(tmp_path / "copy.npz")
    (before, arrays), (after, copies) = (
        load_archive(path, "model", 2) for path in (DATA / f"{name}.npz", tmp_path / "copy.npz")
    )
    before["features"] = {"delays": []} | before["features"]
    unset = {"robot": None, "origin": None, "is_forward": False}
    assert after == unset | before | {"format_version": 2}
    np.testing.assert_equal(copies, arrays)
    assert Network.load(tmp_path / "copy.npz").fingerprint == network.fingerprint


@pytest.mark.parametrize(
    ("law", "expected"),
    [("ensemble", [4.294839544, -0.075302834]), ("sta", [4.298621155, -0.076620534])],
)
def test_a_format_1_model_resumes_with_the_first_releases_numbers(model, law, expected):
    predictor = Predictor(Network.load(DATA / f"format_1_{law}.npz"), law=law)
    for k in range(30):
        x = 0.3 * np.sin([k / 20, k / 7])
        predicted = predictor.predict(k / 100, x)
        predictor.update(k / 100, [4 + x[0], x[0] * x[1]])
    assert predicted == pytest.approx(expected, abs=1e-7)
    assert predictor.adapted_network().came_from(model) == (law == "ensemble")


def test_the_fingerprint_never_changes(model):
    assert (model.origin, Network.load(STORED).origin) == (None, model.fingerprint)
    assert Network.load(STORED).fingerprint.startswith("a2d8a6d98f35f117")


def test_the_fingerprint_covers_every_field_but_the_origin(model):
    changes = [{"gamma": 51}, {"target_std": [7, 7]}, {"robot": ROBOT}, {"adaptation": {}}]
    changes += [{"adaptation": {"example": np.arange(1.0, 4.0)}}]
    models = [model, *variants(model), *(model.replace(**change) for change in changes)]
    assert len({each.fingerprint for each in models}) == len(models)
    assert model.replace(origin="0" * 64).fingerprint == model.fingerprint


def test_a_stamped_model_came_only_from_its_origin(model):
    adapted = Network.load(DATA / "format_1_sta.npz").replace(origin=model.fingerprint)
    assert adapted.came_from(model)
    assert adapted.came_from(adapted)
    assert not any(adapted.came_from(other) for other in variants(model))
    assert not model.came_from(adapted)
    assert (
        not Network.load(DATA / "format_1_ensemble.npz").replace(origin="0" * 64).came_from(model)
    )


@pytest.mark.parametrize("law", ["ensemble", "tracking"])
def test_without_an_origin_the_contents_must_show_it(model, law):
    adapted = Network.load(DATA / "format_1_ensemble.npz")
    if law == "tracking":
        adapted = model.replace(adaptation={"tracking_0123456789ab_weights": np.ones((3, 2, 9))})
    assert adapted.came_from(model)
    assert adapted.came_from(model.replace(robot=ROBOT))  # format 1 could not store it
    assert not any(adapted.came_from(other) for other in variants(model))
    assert not adapted.came_from(Network([[[1.0]]], [[0.0]]))
    assert not model.came_from(adapted)
    sibling = adapted.replace(adaptation={k: 2 * v for k, v in adapted.adaptation.items()})
    assert not adapted.came_from(sibling)


def test_an_overwritten_last_layer_shows_no_origin(model):
    assert not Network.load(DATA / "format_1_sta.npz").came_from(model)


@pytest.mark.parametrize("name", ["ensemble_own", "ensemble_theta"])
@pytest.mark.parametrize("value", ["text", np.ones((2, 2)), np.ones((5, 1, 32)), np.ones((32, 3))])
def test_a_malformed_state_shows_no_origin(model, name, value):
    adapted = Network.load(DATA / "format_1_ensemble.npz")
    assert not adapted.replace(adaptation={**adapted.adaptation, name: value}).came_from(model)


def test_a_full_disk_leaves_the_previous_model(tmp_path, random_network, monkeypatch):
    def write_a_part(file, **arrays):
        file.write(b"PK")
        raise OSError(errno.ENOSPC, "No space left on device")

    random_network().save(tmp_path / "model.npz")
    monkeypatch.setattr(np, "savez", write_a_part)
    with pytest.raises(OSError, match="No space"):
        random_network(seed=1).save(tmp_path / "model.npz")
    assert [path.name for path in tmp_path.iterdir()] == ["model.npz"]
    assert Network.load(tmp_path / "model.npz")(X) == pytest.approx(random_network()(X))


def test_a_damaged_file_is_refused_or_unharmed(tmp_path):
    content, random, refused = STORED.read_bytes(), np.random.default_rng(0), 0
    x = np.ones(6)
    for place in random.integers(len(content), size=150):
        for damaged in (content[:place], content[:place] + b"\xff" + content[place + 1 :]):
            (tmp_path / "model.npz").write_bytes(damaged)
            try:
                assert np.array_equal(
                    Network.load(tmp_path / "model.npz")(x), Network.load(STORED)(x)
                )
            except InputError:
                refused += 1
    assert refused > 250


@pytest.mark.parametrize(
    "value", [None, "text", -1, 1e308, [], [[1.0]], ["a", "a"], {"size": 10**12}, {"size": "2"}]
)
def test_nonsense_under_a_valid_checksum_raises_only_input_errors(tmp_path, value):
    metadata, arrays = load_archive(STORED, "model", 2)
    refused = 0
    edits = [({name: value}, {}) for name in metadata if name not in ("kind", "format_version")]
    edits += [({}, {name: np.array(str(value))}) for name in arrays]
    for fields, members in edits:
        save_archive(tmp_path / "model.npz", "model", 2, metadata | fields, arrays | members)
        try:
            Network.load(tmp_path / "model.npz").describe()
        except InputError:
            refused += 1
    assert refused >= len(arrays)
