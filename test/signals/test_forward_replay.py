"""A forward model on recordings: its labels, its commands, and the MPC guide."""

import json
import re

import numpy as np
import pytest

from ct_adapt import Network, Predictor
from ct_adapt.adaptation.prediction import Prediction, PredictionStream
from ct_adapt.cli import main
from ct_adapt.signals.messages import Reading
from ct_adapt.signals.units import unit_of
from rigs import pages

MS = 1_000_000
MODEL = Network([[[0.9, 0.1]]], [[0.0]], inputs=["/x/v", "/u/v"], targets=["/x/v"])
MODEL = MODEL.replace(sample_period=0.1, is_forward=True)


def events(readings, label_delay=0):
    stream = PredictionStream(
        Predictor(MODEL, "frozen"), MODEL.inputs, MODEL.targets, (), label_delay
    )
    return stream, [event for reading in readings for event in stream.push(reading)]


@pytest.mark.parametrize("label_delay", [0, 2])
def test_the_label_is_the_next_sample_unless_one_was_lost(label_delay):
    ticks = [0, 1, 2, 4, 5, 6, 7, 8]
    rows = [Reading(100 * MS * k, MODEL.inputs, [k, 0.0], True) for k in ticks]
    stream, seen = events(rows, label_delay)
    scores = {e.stamp_ns // (100 * MS): e.label[0] for e in seen if not isinstance(e, Prediction)}
    assert scores == {k: k + 1 for k in [0, 1, 4, 5, 6, 7][: 6 - label_delay]}
    assert [isinstance(e, Prediction) for e in seen].index(False) == 1 + label_delay
    assert list(stream.dropped.values()) == [1]


def test_a_model_at_another_rate_says_so():
    stream, _ = events(Reading(20 * MS * k, MODEL.inputs, [0.0, 0.0], True) for k in range(30))
    assert "steps by 0.1 s" in stream.notices[0]


@pytest.mark.parametrize("has_header", [False, True])
@pytest.mark.parametrize("offset_ms", [-30, 0, 1, 30])
def test_a_state_takes_the_command_that_answers_it(offset_ms, has_header):
    readings = []
    for k in range(1, 30):
        now, sent = 100 * MS * k, (100 * k + offset_ms) * MS
        readings += [Reading(now, ("/x/v",), [0.0], True, now)]
        readings += [Reading(sent, ("/u/v",), [float(k)], has_header, sent)]
    _, seen = events(sorted(readings, key=lambda reading: reading.received_ns))
    taken = {
        e.stamp_ns // (100 * MS): 10 * e.predicted[0] for e in seen if isinstance(e, Prediction)
    }
    assert [taken[k] for k in range(3, 30)] == pytest.approx(range(3, 30))


@pytest.mark.parametrize(
    ("signal", "unit"),
    [
        ("speed [m/s]", "m/s"),
        ("Torque (N·m)", "N·m"),
        ("/imu/angular_velocity/z", "rad/s"),
        ("/odom.twist.twist.linear.x", "m/s"),
        ("/a/accel/linear/x", "m/s²"),
        ("/a/data[3]", ""),
        ("/joint_states/elbow/position", ""),
    ],
)
def test_units_are_stated_or_fixed_by_ros_and_never_guessed(signal, unit):
    assert unit_of(signal) == unit


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--states a", "takes --states and --commands"),
        ("--states a --commands b --inputs a", "no --inputs"),
        ("--inputs a --targets b --horizon 3", "need --states"),
        ("--states a --commands b --horizon 0", "horizon"),
    ],
)
def test_train_refuses_a_muddle_of_options(options, cause, tmp_path, capsys):
    assert main(["train", "absent.csv", "--out", str(tmp_path / "m.npz"), *options.split()]) == 1
    assert cause in capsys.readouterr().err


def test_the_mpc_guide_halves_the_error_after_a_loss_of_grip(tmp_path):
    pytest.importorskip("torch"), pytest.importorskip("onnx")
    output = pages.run_commands("guides/mpc.md", tmp_path)
    assert "throttle 2, steering 2" in output
    frozen, adapted = np.array(re.findall(r"([\d.]+) m, and then ([\d.]+) m", output), float)
    assert adapted[0] < 1.2 * frozen[0] < 0.05
    assert adapted[1] < 0.5 * frozen[1]
    assert (tmp_path / "slippery.onnx").exists()

    horizon = json.loads((tmp_path / "replay/summary.json").read_text())["horizon"]
    speed, errors = (
        np.loadtxt(tmp_path / "dry.csv", delimiter=",", skiprows=1)[:, 1],
        horizon["rmse"],
    )
    assert (horizon["steps"], horizon["forecasts"]) == (20, len(speed) - 20)
    assert errors["speed"]["no_change"][-1] == pytest.approx(np.std(speed[20:] - speed[:-20]), 0.01)
    assert errors["speed"]["adapted"][-1] < 0.3 * errors["speed"]["frozen"][-1]
    page = (tmp_path / "replay/report.html").read_text(encoding="utf-8")
    assert re.search(r'"answer">speed: error [\d.]+ mm/s at 1 s \(20 steps\) ahead', page)


def test_replay_is_still_where_the_first_release_had_it():
    from ct_adapt.adaptation import replay
    from ct_adapt.signals.replay import Replay

    assert Replay is replay.Replay
