"""Parameters, as rcl and `ros2 param set` hand them to a node."""

import sys

import pytest

from ct_adapt.scenarios.paths import config_folder
from ct_adapt.scenarios.processes import REFUSED


@pytest.fixture
def estimator(ros, tmp_path):
    def start(text):
        (tmp_path / "estimator.yaml").write_text(text)
        arguments = ("-r", f"__ns:={ros.namespace}", "--params-file", tmp_path / "estimator.yaml")
        return ros.spawn(
            sys.executable, "-m", "ct_adapt.nodes", "estimator", "--ros-args", *arguments
        )

    return start


def test_an_empty_list_and_other_nodes_shared_parameters_do_no_harm(ros, estimator):
    shared = "{signals: [s/a/position], names: [], frame_id: base, law: sta, wheels: []}"
    process = estimator(f"/**:\n  ros__parameters: {shared}")
    estimates, signal = ros.listen("estimator/estimate"), ros.publisher("s")
    signal.publish(ros.joints(1, ["a"], position=[2]))
    ros.wait(lambda: estimates)
    assert estimates[0].name == ["s/a/position"]
    assert "ignoring frame_id, law, wheels" in process.output


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("/**/estimator:\n  ros__parameters: {frame_id: base}", "unknown setting 'frame_id'"),
        ("/**:\n  ros__parameters: {gains: [0, 0.25]}", "write 0.0 for 0"),
    ],
)
def test_a_parameter_that_cannot_be_taken_is_named(estimator, text, cause):
    process = estimator(text)
    assert process.wait(60) == REFUSED
    assert cause in process.output


def test_a_list_of_mixed_numbers_can_be_set(ros):
    """`ros2 param set /controller reference [0,0.25]` sends this text."""
    posterior, states = str(config_folder() / "lti.npz"), ["s/x/position", "s/v/position"]
    ros.start("controller", posterior=posterior, states=states, state_timeout=60.0)
    assert ros.set("controller", "reference", "[0,0.25]").successful
    assert "finite number" in ros.set("controller", "reference", "[0,a]").reason
    errors, state = ros.listen("controller/error"), ros.publisher("s")
    state.publish(ros.joints(1, ["x", "v"], position=[0, 0]))
    ros.wait(lambda: errors)
    assert list(errors[0].position) == [0, -0.25]
