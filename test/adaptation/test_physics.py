"""Models trained with a URDF, on the logs of an arm in MuJoCo."""

import copy
import json

import numpy as np
import pytest

from ct_adapt import InputError, Network, Predictor
from ct_adapt.cli import main
from ct_adapt.network.physics.model import OWN, ROW, SHARED, Physics, effort
from ct_adapt.robot.urdf import read_urdf
from rigs.adaptation.runs import Run
from rigs.arm_logs import Faults, arm_log
from rigs.arms import SIX_JOINTS

PAYLOAD = 2.0  # kg
FAULTS = Faults(friction=0.02, speed_lag=0.01, jitter=0.4, lost=0.01)
INPUTS = [f"{kind}{j}" for kind in "qv" for j in range(6)]
TARGETS = [f"current{j}" for j in range(6)]
SIGNALS = ["--inputs", ",".join(INPUTS), "--targets", ",".join(TARGETS)]


def log(seed, duration, payload=0.0, faults=FAULTS):
    for module in ("mujoco", "pinocchio", "torch"):
        pytest.importorskip(module)
    return arm_log(SIX_JOINTS.read_text("utf-8"), seed, duration, payload, faults, motion="sines")


def write(path, t, x, y):
    header = ",".join(["t", *INPUTS, *TARGETS])
    np.savetxt(path, np.column_stack([t, x, y]), delimiter=",", header=header, comments="")
    return str(path)


def train_arm(*arguments, **settings):
    from ct_adapt.network.physics import training

    return training.train_arm(
        read_urdf(SIX_JOINTS), *arguments, **{"steps": 100, "features": "none"} | settings
    )


def error(run, predicted, start=100):
    return np.sqrt(np.mean(((predicted - run.truth) / run.network.target_std)[start:] ** 2))


@pytest.fixture(scope="module")
def free():
    return log(0, 15.0)


@pytest.fixture(scope="module")
def model(free):
    return train_arm(*free, inputs=INPUTS, targets=TARGETS)[0].network


@pytest.fixture(scope="module")
def loaded(model):
    t, x, y = log(1, 12.0, PAYLOAD)
    return Run(model, t, x, y, y)


def test_the_gradient_is_that_of_finite_differences():
    from numba import njit

    of = njit(lambda *arguments: effort(*arguments))
    random, gradient = np.random.default_rng(0), np.zeros(SHARED + OWN)
    row, theta = random.normal(size=ROW), random.normal(size=SHARED + 2 * OWN)
    steps = 1e-6 * np.delete(np.eye(len(theta)), range(SHARED, SHARED + OWN), axis=0)
    slopes = [of(row, theta + s, 1, gradient) - of(row, theta - s, 1, gradient) for s in steps]
    of(row, theta, 1, gradient)
    assert gradient == pytest.approx(np.array(slopes) / 2e-6, abs=1e-6)


def test_torques_show_gains_of_one_and_the_tool_s_mass():
    _, found = train_arm(*log(2, 15.0, 1.0, Faults(mass_error=0.0, currents=False)))
    assert found.gains == pytest.approx(1.0, abs=0.05)
    assert found.extra_mass == pytest.approx(1.0, abs=0.3)
    limits = read_urdf(SIX_JOINTS).effort
    assert found.dry_friction == pytest.approx(0.04 * limits, rel=0.6)


def test_with_late_labels_it_has_far_less_error_than_a_black_box(free, loaded):
    from ct_adapt.network.training import train

    t, x, y = free
    black_box = Run(train(x, y, t=t, steps=500).network, loaded.t, loaded.x, loaded.labels, None)
    assert error(loaded, loaded.predict(50)) < 0.4 * error(loaded, black_box.predict(50))
    assert error(loaded, loaded.predict(0)) < error(loaded, black_box.predict(0))


def test_physics_that_explains_nothing_is_left_out(free):
    t, x, _ = free
    y = np.roll(x[:, 6:], 1, axis=1)  # each "effort" is another joint's velocity
    result, _ = train_arm(t, x, y)
    assert result.network.physics is None
    assert (result.held_out["network"] < result.held_out["with URDF"]).all()


def test_the_stream_and_the_series_agree(loaded):
    frozen = loaded.network.predict_series(loaded.t, loaded.x)
    assert loaded.predict(0, law="frozen") == pytest.approx(frozen, abs=1e-9)


def test_the_payload_is_found_saved_and_resumed(model, loaded, tmp_path):
    first, second = loaded.between(0.0, 9.0), loaded.between(9.0)
    predictor = Predictor(model)
    first.replay(predictor, 0)
    predictor.adapted_network().save(tmp_path / "adapted.npz")
    saved = Network.load(tmp_path / "adapted.npz")
    assert saved.physics.payload_mass == pytest.approx(PAYLOAD, rel=0.3)
    assert saved.came_from(model)

    kept = saved.predict_series(second.t, second.x)
    assert error(second, kept, 0) < 0.3 * error(second, model.predict_series(second.t, second.x), 0)
    resumed = second.replay(Predictor(saved), 50).predicted
    assert error(second, resumed, 0) < 0.5 * error(second, second.predict(50), 0)
    stopped = copy.copy(predictor)
    stopped.learning = False
    stopped.restart()
    assert second.replay(stopped, 0).predicted == pytest.approx(kept, abs=1e-8)


def test_a_payload_that_is_put_down_is_noticed(model):
    t, x, y = log(3, 10.0, lambda t: PAYLOAD * (t < 6.0))
    predictor = Predictor(model)
    Run(model, t, x, y, y).replay(predictor, 10)
    assert abs(predictor.adapted_network().physics.payload_mass) < 0.3 * PAYLOAD


@pytest.mark.parametrize("wild", [np.nan, 3.0, 1e4, 1e12])
@pytest.mark.parametrize("length", [1, 30])
def test_wild_samples_leave_no_lasting_harm(loaded, wild, length):
    x, labels = loaded.x.copy(), loaded.labels.copy()
    x[300 : 300 + length, 1] += wild
    x[400 : 400 + length, 8] += 10 * wild
    labels[500, 2] += wild
    predicted = Run(loaded.network, loaded.t, x, labels, None).predict(10)
    assert np.isfinite(predicted).all()
    assert error(loaded, predicted, 800) < 1.5 * error(loaded, loaded.predict(10), 800)


def test_the_commands_say_what_they_found(free, loaded, tmp_path, capsys):
    out, arm = str(tmp_path / "model.npz"), ["--urdf", str(SIX_JOINTS), "--steps", "50"]
    assert not main(["train", write(tmp_path / "free.csv", *free), *SIGNALS, *arm, "--out", out])
    printed = capsys.readouterr().out
    assert "physics of 6 joint(s)" in printed
    assert "Mass at the tip" in printed
    recording = write(tmp_path / "loaded.csv", loaded.t, loaded.x, loaded.labels)
    assert not main(["replay", recording, "--model", out, "--out", str(tmp_path)])
    summary = json.loads((tmp_path / "summary.json").read_text("utf-8"))
    assert summary["payload_kg"] == pytest.approx(PAYLOAD, rel=0.3)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t, x, y: (t, x[:, :6], y), "Give their positions"),
        (lambda t, x, y: (t, x, y[:, :5]), "5 targets"),
        (lambda t, x, y: (t, np.degrees(x), y), "must be in rad"),
        (lambda t, x, y: (t, x[:, np.arange(12).reshape(2, 6).T.ravel()], y), "not the rate of"),
        (lambda t, x, y: (1e3 * t, x, y), "stamps in seconds"),
        (lambda t, x, y: (t[:50], x[:50], y[:50]), "needs 100 samples"),
    ],
)
def test_signals_that_are_not_the_arm_s_are_refused(free, spoil, message):
    with pytest.raises(InputError, match=message):
        train_arm(*spoil(*free))


def test_what_would_leave_out_the_physics_is_refused(model, free):
    with pytest.raises(InputError, match="physics"):
        model(np.zeros(model.sizes[0]))
    with pytest.raises(InputError, match="URDF"):
        Predictor(model, law="sta")
    with pytest.raises(InputError, match="gamma"):
        train_arm(*free, gamma=1.0)


def test_damaged_physics_is_refused(model):
    arrays = model.physics.arrays
    for name, part in arrays.items():
        for spoiled in (part[1:], np.nan * part):
            with pytest.raises(InputError):
                Physics({**arrays, name: spoiled})
    for parents in ([-1, 0, 1, 2, 3, 9], [1, 0, 1, 2, 3, 4], [-1, 0, 1, 2, 3, 0.5]):
        with pytest.raises(InputError, match="tree"):
            Physics({**arrays, "parents": parents})
