"""The predictor as a process, under both laws, on what real robots bring."""

import csv
import signal

import numpy as np
import pytest
from rclpy.qos import qos_profile_sensor_data
from rclpy.subscription import Subscription
from std_msgs.msg import Float64, Float64MultiArray

from ct_adapt import Network, Predictor
from ct_adapt.cli import main
from ct_adapt.plants.van_der_pol import VanDerPolSettings, simulate
from ct_adapt.scenarios.paths import config_folder

MODEL = str(config_folder() / "van_der_pol.npz")
LAWS = ("ensemble", "sta")
NAMES = ["z", "theta"]
T, X, RATES = simulate(VanDerPolSettings(epsilon=1.5), 3.0)
T = T + 1000  # decades away from the receive clock


class Bench:
    """One predictor per law, and a publisher of `state`."""

    def __init__(self, ros, qos=400, publish=True, **parameters):
        self.ros = ros
        self.processes = [
            ros.start("predictor", law, wait=False, law=law, model=MODEL, **parameters)
            for law in LAWS
        ]
        self.outputs = {law: ros.listen(f"{law}/prediction") for law in LAWS}
        if publish:
            self.state = ros.publisher("state", qos=qos, subscribers=len(LAWS))

    def sample(self, k, t=None):
        return self.ros.joints(T[k] if t is None else t, NAMES, position=X[k], velocity=RATES[k])

    def feed(self, messages, expected, publisher=None):
        """Publish, and return each law's predictions once `expected` have come in all."""
        for message in messages:
            (publisher or self.state).publish(message)
            self.ros.spin(0.002)
        self.ros.wait(lambda: all(len(output) >= expected for output in self.outputs.values()))
        return {law: np.array([m.position[0] for m in out]) for law, out in self.outputs.items()}


def through_the_api(law, samples, times=T):
    predictor, predictions = Predictor(Network.load(MODEL), law=law), []
    for k in samples:
        predictions.append(predictor.predict(times[k] - times[0], X[k])[0])
        predictor.update(times[k] - times[0], RATES[k, :1])
    return predictions


def assert_as_through_the_api(predictions, samples, times=T):
    for law in LAWS:
        np.testing.assert_allclose(
            predictions[law], through_the_api(law, samples, times), atol=1e-7
        )


@pytest.mark.parametrize("rate", [0, 7])  # an integer for a float, too
@pytest.mark.slow
def test_the_node_and_replay_agree_at_any_pace(ros, tmp_path, rate):
    bench = Bench(ros, rate=rate, label_delay=3)
    live = bench.feed(map(bench.sample, range(300)), 300)
    header = "t,state/z/position,state/theta/position,state/z/velocity"
    recording = tmp_path / "recording.csv"
    np.savetxt(recording, np.c_[T, X, RATES[:, 0]], "%.17g", ",", header=header, comments="")
    for law in LAWS:
        out = tmp_path / law
        options = ["--model", MODEL, "--out", str(out), "--law", law, "--label-delay", "3"]
        assert main(["replay", str(recording), *options]) == 0
        with (out / "predictions.csv").open() as file:
            offline = [float(row["state/z/velocity_predicted"]) for row in csv.DictReader(file)]
        np.testing.assert_allclose(live[law], offline, atol=1e-6)
        assert [ros.seconds(m) for m in bench.outputs[law]] == pytest.approx(T, abs=1e-9)


def test_joints_are_found_by_name_and_bad_messages_are_counted(ros):
    bench, nan = Bench(ros), float("nan")
    messages = []
    for k in range(100):
        (z, theta), z_rate = X[k], RATES[k, 0]
        if k < 40:  # another order, and NaN where nobody looks
            fields = {"position": [theta, nan, z], "velocity": [nan, nan, z_rate]}
            messages.append(ros.joints(T[k], ["theta", "other", "z"], **fields))
        elif k < 80:
            messages.append(bench.sample(k))
        else:  # split, with an empty array
            messages.append(ros.joints(T[k], ["theta"], position=[theta]))
            messages.append(ros.joints(T[k], ["z"], position=[z], velocity=[z_rate]))
        if k == 50:
            messages += [bench.sample(0, T[k]), bench.sample(45)]  # an equal stamp, a late one
        if k in (60, 70):
            bad = [nan if k == 60 else float("inf"), 0]
            messages.append(ros.joints(T[k] + 0.005, NAMES, position=bad, velocity=bad))
    assert_as_through_the_api(bench.feed(messages, 100), range(100))
    for law in LAWS:
        _, values = ros.status(law, "samples=100;")
        assert sum(int(n) for key, n in values.items() if key.startswith("dropped")) >= 4


def test_uneven_stamps_outliers_and_a_standstill_leave_it_accurate(ros):
    bench = Bench(ros)
    messages = [bench.sample(k) for k in range(150)]
    messages[100].velocity[0] = 1e9
    messages[120].position[0] = -1e9
    messages += [bench.sample(149, T[149] + i * 2e-6) for i in range(1, 31)]
    messages += [bench.sample(149, T[149] + i * 0.01) for i in range(1, 501)]
    messages += [bench.sample(k, T[k] + 5) for k in range(150, 300)]
    for predictions in bench.feed(messages, len(messages)).values():
        assert np.abs(predictions).max() < 10
        assert np.abs(predictions[125:150] - RATES[125:150, 0]).max() < 0.1
        assert np.abs(predictions[-50:] - RATES[-50:, 0]).max() < 0.1


def test_a_clock_that_jumps_back_keeps_what_was_learned(ros):
    bench = Bench(ros)
    messages = [bench.sample(k) for k in range(200)]
    messages += [bench.sample(k, T[k] - 500) for k in range(200, 300)]
    frozen_error = abs(Network.load(MODEL)(X[200])[0] - RATES[200, 0])
    for law, predictions in bench.feed(messages, 300).items():
        assert abs(predictions[200] - RATES[200, 0]) < frozen_error / 2, law
        assert np.abs(predictions[250:] - RATES[250:, 0]).max() < 0.1


def test_zero_stamps_from_a_best_effort_publisher_use_the_receive_time(ros):
    bench = Bench(ros, qos=qos_profile_sensor_data)
    for k in range(100):
        bench.state.publish(bench.sample(k, 0))
        ros.spin(0.01)
    bench.feed([], 20)
    for law, process in zip(LAWS, bench.processes, strict=True):
        assert ros.seconds(bench.outputs[law][-1]) > 1e9
        ros.wait(lambda p=process: "receive time" in p.output)
        assert process.output.count("state/z/position has no stamps") == 1


def test_a_silent_topic_is_named_and_a_headerless_one_is_read(ros):
    bench = Bench(ros, publish=False, inputs=["raw/data[0]", "raw/data[1]"], targets=["label/data"])
    raw = ros.publisher("raw", Float64MultiArray, subscribers=len(LAWS))
    predictions = bench.feed([Float64MultiArray(data=[1.0, 0.0])], 1, raw)
    for law in LAWS:
        assert predictions[law][0] == pytest.approx(Network.load(MODEL)([1.0, 0.0])[0])
        ros.status(law, "no topic carries label/data")


def test_a_misspelt_field_gets_the_nearest_name(ros):
    ros.start("predictor", model=MODEL, targets=["state/z/velocty"])
    ros.publisher("state").publish(ros.joints(1, NAMES, position=[0, 0], velocity=[0, 0]))
    ros.status("predictor", "did you mean 'state/z/velocity'")


def test_freeze_reset_and_the_other_outputs(ros):
    bench = Bench(ros)
    errors, frozen = ros.listen("sta/error"), ros.listen("sta/frozen")
    bounds = ros.listen("sta/lipschitz_bound", Float64)
    adapted = bench.feed(map(bench.sample, range(100)), 100)
    ros.wait(lambda: len(errors) == len(frozen) == 100 and bounds)
    network = Network.load(MODEL)
    np.testing.assert_allclose([m.position for m in frozen], network(X[:100]), atol=1e-9)
    np.testing.assert_allclose([m.position[0] for m in errors], adapted["sta"] - RATES[:100, 0])
    assert 0 < bounds[-1].data <= network.gamma * (1 + 1e-9)

    assert not ros.call("sta/save").success  # no path is set
    assert all(ros.call(f"{law}/{verb}").success for law in LAWS for verb in ("reset", "freeze"))
    for predictions in bench.feed(map(bench.sample, range(100, 150)), 150).values():
        np.testing.assert_allclose(predictions[100:], network(X[100:150])[:, 0], atol=1e-9)
    assert all(ros.call(f"{law}/unfreeze").success for law in LAWS)
    for predictions in bench.feed(map(bench.sample, range(150, 300)), 300).values():
        assert abs(predictions[-1] - RATES[-1, 0]) < 0.05


@pytest.mark.slow
def test_it_saves_on_request_and_on_shutdown_and_resumes(ros, tmp_path):
    path = tmp_path / "adapted.npz"
    process = ros.start("predictor", model=MODEL, save_path=str(path))
    outputs, state = ros.listen("predictor/prediction"), ros.publisher("state")
    for k in range(300):
        state.publish(ros.joints(T[k], NAMES, position=X[k], velocity=RATES[k]))
    ros.wait(lambda: len(outputs) == 300)
    assert ros.call("predictor/save").success
    path.unlink()
    assert not ros.set("predictor", "save_path", MODEL).successful
    assert process.stop(signal.SIGTERM) == 0

    expected = Predictor(Network.load(path)).predict(0.0, X[-1])
    assert abs(expected - Network.load(MODEL)(X[-1])) > 0.01
    ros.start("predictor", "resumed", model=MODEL, save_path=str(path))
    outputs = ros.listen("resumed/prediction")
    ros.wait(lambda: state.publish(ros.joints(5, NAMES, position=X[-1])) or outputs)
    np.testing.assert_allclose(outputs[0].position, expected)


def test_under_overload_it_drops_the_oldest_and_counts_them(ros):
    process = ros.start("predictor", model=MODEL, queue_size=10)
    outputs, state = ros.listen("predictor/prediction"), ros.publisher("state")
    samples = [ros.joints(T[k], NAMES, position=X[k], velocity=RATES[k]) for k in range(300)]
    state.publish(samples[0])
    ros.wait(lambda: outputs)
    process.send_signal(signal.SIGSTOP)
    for sample in samples[1:]:
        state.publish(sample)
    process.send_signal(signal.SIGCONT)
    ros.wait(lambda: ros.seconds(outputs[-1]) == pytest.approx(T[-1], abs=1e-6))
    if hasattr(Subscription, "CallbackType"):  # Humble has no sequence numbers to count by
        ros.status("predictor", f"dropped: lost or overrun={300 - len(outputs)};")
