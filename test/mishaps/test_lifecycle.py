"""Lifecycle transitions at awkward moments, on real nodes."""

import itertools
import signal

import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState

from ct_adapt import Network, Predictor
from ct_adapt.plants.van_der_pol import VanDerPolSettings, simulate
from ct_adapt.scenarios.paths import config_folder

MODEL = str(config_folder() / "van_der_pol.npz")
T, X, RATES = simulate(VanDerPolSettings(epsilon=1.5), 3.0)


def test_cleanup_while_states_stream(ros):
    """The node is held up, so that it finds the request in a queue ahead of some states."""
    node = ros.start(
        "controller",
        posterior=str(config_folder() / "lti.npz"),
        states=["state/x0/position", "state/x1/position"],
        state_timeout=60.0,
    )
    state, intended = ros.publisher("state"), ros.listen("controller/intended_command")
    client, stamps = ros.client("controller/change_state", ChangeState), itertools.count(1, 0.1)

    def stream():
        state.publish(ros.joints(next(stamps), ["x0", "x1"], position=[0.1, 0]))
        ros.spin(0.02)

    for _ in range(3):
        intended.clear()
        ros.wait(lambda: stream() or intended)
        node.send_signal(signal.SIGSTOP)
        answer = client.call_async(ChangeState.Request(transition=Transition(label="cleanup")))
        for _ in range(5):
            stream()
        node.send_signal(signal.SIGCONT)
        ros.wait(answer.done)
        assert answer.result().success
        assert ros.transition("controller", "configure")
    assert node.stop() == 0
    assert "ERROR" not in node.output


@pytest.fixture
def learned(ros, tmp_path):
    """A predictor that has learned something, and whose `save_path` can no longer be written."""
    ros.environment["TMPDIR"] = str(tmp_path)
    node = ros.start("predictor", model=MODEL, save_path=str(tmp_path / "disk/adapted.npz"))
    (tmp_path / "disk").touch()
    state, predictions = ros.publisher("state"), ros.listen("predictor/prediction")
    for t, x, rates in zip(T, X, RATES, strict=True):
        state.publish(ros.joints(1 + t, ["z", "theta"], position=x, velocity=rates))
    ros.wait(lambda: len(predictions) == len(T))
    return node


def is_adapted(path):
    adapted = Predictor(Network.load(path)).predict(0.0, X[-1])
    return abs(adapted - Network.load(MODEL)(X[-1])) > 0.01


def test_a_failed_save_is_said_and_what_was_learned_can_be_saved_elsewhere(ros, learned, tmp_path):
    assert ros.transition("predictor", "deactivate")
    assert ros.state("predictor") == "inactive"
    message, values = ros.status("predictor", "deactivation failed")
    assert str(tmp_path / "disk") in message
    assert message in learned.output
    assert values["active"] == "False"
    assert ros.statuses("predictor")[-1].level == DiagnosticStatus.ERROR

    assert not ros.transition("predictor", "cleanup")  # it would throw away what was learned
    assert ros.state("predictor") == "inactive"
    assert ros.set("predictor", "save_path", str(tmp_path / "elsewhere.npz")).successful
    assert ros.transition("predictor", "cleanup")
    assert is_adapted(tmp_path / "elsewhere.npz")
    assert ros.status("predictor", "unconfigured")[0] == "unconfigured"
    assert learned.stop() == 0


def test_a_node_that_was_shut_down_can_still_save_and_its_exit_tells(ros, learned, tmp_path):
    assert not ros.transition("predictor", "shutdown")
    assert ros.state("predictor") == "finalized"
    assert ros.set("predictor", "save_path", str(tmp_path / "elsewhere.npz")).successful
    assert ros.call("predictor/save").success
    assert is_adapted(tmp_path / "elsewhere.npz")
    assert ros.set("predictor", "save_path", str(tmp_path / "disk/adapted.npz")).successful
    assert learned.stop() == 1
    assert str(tmp_path / "disk") in learned.output.splitlines()[-1]
    assert is_adapted(learned.output.split()[-1])
